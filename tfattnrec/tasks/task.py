"""What a task gives to the estimator, the export and the pipeline."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.config import DataConfig
from tfattnrec.data.blocks import Arrays
from tfattnrec.data.chunks import sort_events
from tfattnrec.data.encoding import Encoder
from tfattnrec.data.fitting import Statistics, fit_schema
from tfattnrec.data.links import find_interactions
from tfattnrec.data.people import with_clicks_of_groups
from tfattnrec.data.samples import Samples, Stream
from tfattnrec.data.survey import Survey
from tfattnrec.data.text_roles import Target
from tfattnrec.errors import InputError
from tfattnrec.metrics.resampling import Resampled
from tfattnrec.schema import EVENT_SCOPES, Columns, Protocol, Schema

Metrics = dict[str, float | None]
TEXT_KEYS = ("text", "reviews", "text_encoder", "target_domain")


@dataclass(frozen=True)
class Signature:
    """One entry point of an export."""

    function: Callable[[dict[str, tf.Tensor]], dict[str, tf.Tensor]]
    inputs: Mapping[str, tf.TensorSpec]
    defaults: Mapping[str, tf.Tensor]
    """For the inputs that a request may leave out."""
    example: Mapping[str, Any]
    """A valid request, which warms the server up."""
    variables: Sequence[tf.Variable] = ()
    """Those that it reads beside the model's weights."""


class Description(NamedTuple):
    """A task's part of the manifest."""

    own: dict[str, Any]
    inputs: Mapping[str, dict[str, Any]]
    """For those that come from the log, their column."""


class Study(NamedTuple):
    faithfulness: Metrics | None
    """None if the model weighs nothing that could be deleted."""
    examples: dict[str, Any]
    """The content of `examples.json`."""


@dataclass(frozen=True)
class Task:
    name: str
    samples: type[Samples]
    learns_from_labels: bool
    """Whether non-clicks are samples too. If not, or without labels, negatives are drawn."""
    excludes_seen: bool
    """The default of `exclude_seen`."""
    check: Callable[[Columns, DataConfig], None]
    """Refuses a log or a setting that the task cannot work with."""
    predict: Callable[[Any, Any], pd.DataFrame]
    """From a model and samples, one row for each prediction, with its user as `group`."""
    baselines: Callable[[pd.DataFrame, Any, Any], dict[str, pd.DataFrame]]
    """From those rows, the training samples and the rows' own: the same rows without a model."""
    measure: Callable[[pd.DataFrame, Schema], Metrics]
    headline: Callable[[Schema], str]
    """The metric that reports lead with, and that decides comparisons."""
    resampled: Callable[[np.ndarray, pd.DataFrame, Schema], dict[str, Resampled]]
    """The metrics for a bootstrap, from each prediction's user as a number from 0."""
    slices: Callable[[pd.DataFrame, Schema], dict[str, pd.Categorical]]
    study: Callable[[Any, Any], Study]
    """From a model and its test samples."""
    details: Callable[[pd.DataFrame, Schema], dict[str, Any]]
    """What else `metrics.json` says of the test part."""
    beside_log_rows: Callable[[pd.DataFrame, pd.DataFrame, Schema], pd.DataFrame]
    """From predictions and their rows in the log, the content of `predictions.csv`."""
    request_encoder: Callable[[Schema], Encoder]
    """Holds the vocabularies that an export needs."""
    signatures: Callable[[Any, Encoder], dict[str, Signature]]
    description: Callable[[Any], Description]
    typical_call: Callable[[Any], Callable[[], Any]]
    """From a model, a call that answers one typical request, for its latency."""
    raw_samples: Callable[..., Iterator[tuple[int, Arrays]]]
    """For TFX's Evaluator: each test sample's place among some chunks, and its raw values.

    It is given the task, the chunks, the survey, the config and the items' training events.
    """
    default_k: tuple[int, ...] = (10, 20)
    target: Target | None = None
    """Of a task that reads text, and so has no clicks, histories or negatives."""
    with_training_part: Callable[[Schema, Stream, DataConfig], Schema] | None = None
    """Adds to a schema what statistics cannot give."""

    def protocol(self, config: DataConfig) -> Protocol:
        given = config.exclude_seen
        return Protocol(
            k=tuple(sorted(set(config.k or self.default_k))),
            exclude_seen=self.excludes_seen if given is None else given,
            test_negatives=config.test_negatives,
        )

    def in_order(self, events: pd.DataFrame, survey: Survey) -> pd.DataFrame:
        """All the `grouped` events of some users, placed in their parts and sorted."""
        events = survey.place(events)
        if self._is_timeless(survey.columns):
            events["time"] = events["part"].astype(np.int64)
        return sort_events(events, survey.features, survey.columns)

    def _is_timeless(self, columns: Columns) -> bool:
        return not (columns.time or columns.history or self.learns_from_labels)

    def history_length(self, config: DataConfig, part: int) -> int:
        """How many earlier clicks the chunks of a part hold for each sample."""
        if self.target or config.history_column:
            return 0
        return self.protocol(config).history_length(config.history_length, training=part == 0)

    def parts(self, schema: Schema, streams: Sequence[Stream], seed: int) -> list[Samples]:
        """The samples of the training, validation and test parts, from their chunks."""
        encoder = Encoder(schema, schema.of(*EVENT_SCOPES))
        return [
            self.samples(schema, stream, training=part == 0, seed=seed, encoder=encoder)
            for part, stream in enumerate(streams)
        ]

    def fit_schema(
        self, survey: Survey, statistics: Statistics, training: Stream, config: DataConfig
    ) -> Schema:
        has_negatives = self.target or (self.learns_from_labels and survey.columns.label)
        timeless = {"timeless": self._is_timeless(survey.columns)}
        own = {
            "task": self.name,
            "protocol": self.protocol(config).model_copy(update=timeless),
            "negatives": 0 if has_negatives else config.negatives,
        }
        schema = fit_schema(survey, statistics, config).model_copy(update=own)
        if survey.left_out.kept_of_members:
            schema = with_clicks_of_groups(schema, training(None))
        if schema.friends:
            interactions = find_interactions(schema, training(None))
            schema = schema.model_copy(update={"interactions": interactions})
        return (
            self.with_training_part(schema, training, config) if self.with_training_part else schema
        )


def refuse_unused(config: DataConfig, keys: Iterable[str], by: str) -> None:
    for key in (key for key in keys if getattr(config, key) != getattr(DataConfig(), key)):
        raise InputError(f"{by} has no use for `{key}`. Leave it out.")


def binned(values: Any, names: Mapping[int, str]) -> pd.Categorical:
    """For slices. `names` has the lowest value of each."""
    codes = np.searchsorted(list(names), values, "right") - 1
    return pd.Categorical.from_codes(codes, list(names.values()))
