"""The signatures of a model of candidates, run in this process."""

from collections.abc import Callable

import numpy as np

from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.candidates.raw_inputs import requests_for
from tfattnrec.tasks.candidates.reading import request_encoder
from tfattnrec.tasks.candidates.signatures import signatures_of
from tfattnrec.tasks.live import Caller
from tfattnrec.tasks.rules import Tensors

TYPICAL_CANDIDATES = 100


class Live(Caller):
    def __init__(self, model: CandidateModel) -> None:
        super().__init__(signatures_of(Graphs(model, request_encoder(model.schema), frozen=False)))
        self.requests = requests_for(model.schema, model.label())


def typical_call(model: CandidateModel) -> Callable[[], Tensors]:
    """Ranks `TYPICAL_CANDIDATES` for a user with as many clicks as the model reads."""
    live, ids = Live(model), model.shelf.ids
    request = live.requests.rank(
        np.resize(ids, TYPICAL_CANDIDATES), history=np.resize(ids, model.schema.history_length)
    )
    return lambda: live("rank", request)
