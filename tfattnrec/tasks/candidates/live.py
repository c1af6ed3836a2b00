"""The signatures of an export, run in this process with nothing written or served."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.errors import InputError
from tfattnrec.protocol import broken_rule
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.candidates.raw_inputs import requests_for
from tfattnrec.tasks.candidates.reading import request_encoder
from tfattnrec.tasks.candidates.signatures import signatures_of
from tfattnrec.tasks.candidates.slices import Tensors

TYPICAL_CANDIDATES = 100


class Live:
    """Follows the model's weights as they change. A signature is traced when first called."""

    def __init__(self, model: CandidateModel) -> None:
        self.requests = requests_for(model.schema, model.label())
        self._signatures = signatures_of(Graphs(model, request_encoder(model.schema), frozen=False))
        self._functions = {
            name: tf.function(each.function, [each.inputs], autograph=False)
            for name, each in self._signatures.items()
        }

    def __call__(self, signature: str, request: Mapping[str, Any]) -> Tensors:
        try:
            return self._functions[signature]({**self._signatures[signature].defaults, **request})
        except tf.errors.InvalidArgumentError as error:
            raise InputError(broken_rule(error.message)) from None


def typical_call(model: CandidateModel) -> Callable[[], Tensors]:
    """Ranks `TYPICAL_CANDIDATES` for a user with as many clicks as the model reads."""
    live, ids = Live(model), model.shelf.ids
    request = live.requests.rank(
        np.resize(ids, TYPICAL_CANDIDATES), history=np.resize(ids, model.schema.history_length)
    )
    return lambda: live("rank", request)
