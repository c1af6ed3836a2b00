"""What a task gives to the estimator, the export and the pipeline."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.blocks import Arrays, Block
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.negatives import NegativeSampler
from tfattnrec.data.samples import Samples
from tfattnrec.schema import Catalogue, Schema

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Signature:
    """One entry point of an export."""

    function: Callable[[dict[str, tf.Tensor]], dict[str, tf.Tensor]]
    inputs: Mapping[str, tf.TensorSpec]
    defaults: Mapping[str, tf.Tensor]
    """For the inputs that a request may leave out."""
    example: Mapping[str, Any]
    """A valid request, which warms the server up."""


@dataclass(frozen=True)
class Task:
    name: str
    samples: type[Samples]
    raw_samples: Callable[[Block, NegativeSampler | None, Catalogue], Iterator[tuple[int, Arrays]]]
    """A block's samples as the `examples` signature takes them, each beside its event."""
    monitor: str
    """The validation metric that decides which epoch is best. Lower is better."""
    predict: Callable[[Any, Any], pd.DataFrame]
    """From a model and samples, one row for each prediction."""
    baselines: Callable[[pd.DataFrame, Schema], dict[str, pd.DataFrame]]
    """The same rows, as predicted without a model."""
    measure: Callable[[pd.DataFrame], Metrics]
    signatures: Callable[[Any, Encoder], dict[str, Signature]]
