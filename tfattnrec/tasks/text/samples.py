"""The samples of the text tasks: one for each row."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.data.blocks import Arrays, Block
from tfattnrec.data.log import is_of_domain
from tfattnrec.data.samples import Batch, Samples
from tfattnrec.data.survey import Survey
from tfattnrec.data.times import SECOND
from tfattnrec.errors import InputError
from tfattnrec.schema import TARGET, TEXT


class TextSamples(Samples):
    """Targets are ratings [B, 1], or rows [B, L] of the table of labels."""

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The samples as they were read, in the order of their batches."""
        texts = ["user", "item", *([TEXT] if self.schema.text else [])]
        names = ["row", "group", "sample_weight", *texts, TARGET]
        frames = [
            block.chunks[names]
            .iloc[block.targets]
            .astype(dict.fromkeys(texts, object))
            .assign(**{f"{s}_row": block.values[s][block.targets] for s in ("user", "item")})
            for block in self.blocks()
        ]
        return pd.concat(frames, ignore_index=True)


class RatingSamples(TextSamples):
    """A sample holds no text, as the model gathers what it may read.

    Only training needs a `time` for that. Any later sample may read all of the training part.
    """

    def cut(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        inputs = {name: block.values[name][targets] for name in ("user", "item")}
        if self.training:
            inputs["time"] = block.column("time", targets).astype(np.int64) // SECOND
        return inputs, block.column(TARGET, targets).astype(np.float32)[:, None]


class PostSamples(TextSamples):
    requirement = "they are of another domain"

    def cut(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        inputs = {
            "words": block.values[TEXT][targets],
            "item": block.values["item"][targets],
            "time": block.column("time", targets).astype(np.int64) // SECOND,
        }
        return inputs, block.values[TARGET][targets].reshape(len(targets), -1)

    def source(self) -> "PostSamples":
        """Those of all domains but the target."""
        return self._of_target_domain(False)

    def target(self) -> "PostSamples":
        """Those of the target domain."""
        return self._of_target_domain(True)

    def _of_target_domain(self, wanted: bool) -> "PostSamples":
        if not (domain := self.schema.columns.target_domain):
            raise InputError("These texts have one domain. Name a `domain` and a `target_domain`.")
        return self.where(lambda events: is_of_domain(events, domain) == wanted)


def raw_samples(
    task: Any, chunks: pd.DataFrame, survey: Survey, *_: Any
) -> Iterator[tuple[int, Arrays]]:
    """Each as a request with its `target`. A review's own text is no part of that."""
    names = ["user", "item", *(f.key for f in survey.features if f.scope == "context"), TARGET]
    columns = {name: np.asarray(chunks[name]) for name in names}
    columns |= {"label": chunks["label"].to_numpy(int)}  # TFMA asks for one.
    columns |= {"sample_weight": chunks["sample_weight"].to_numpy(np.float32)}
    for event in np.flatnonzero(chunks["is_target"]):
        yield event, {name: values[event, None] for name, values in columns.items()}
