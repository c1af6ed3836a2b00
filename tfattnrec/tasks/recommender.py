"""The base of every model: options, building, saving and the Keras training steps."""

import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from tfattnrec.backend import keras, precision, tf, tfrs, tie_gradients_to_graph
from tfattnrec.config import Settings
from tfattnrec.data.samples import Samples
from tfattnrec.data.vectors import Vectors
from tfattnrec.errors import InputError
from tfattnrec.layers import replicas
from tfattnrec.optimizers import RowSparseAdam
from tfattnrec.schema import TEXT, Columns, Feature, Schema
from tfattnrec.tasks.embeddings import Embeddings
from tfattnrec.tasks.pretrained import assign_vectors, tables_of
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES
from tfattnrec.tasks.warm_start import copy_weights

M = TypeVar("M", bound="Recommender")

NOT_FINITE = "Training stopped because the loss is not finite"


class Scores(NamedTuple):
    logits: tf.Tensor
    """[B, N]"""
    attention: dict[str, tf.Tensor]
    """Named weights [B, N, ...], or [B, 1, ...] where they are the same for all candidates.

    Those whose name starts with `history` end in the axis T, lined up with that input.
    """
    details: Callable[[], dict[str, tf.Tensor]] = dict
    """Gives whatever else explains a score, in the same forms. Only explanations call it."""
    further_loss: Callable[[tf.Tensor], tf.Tensor] | None = None
    """From the labels, what training adds to each sample's loss [B] in a ranking model."""


Need = Literal["friends", "members", "reviews", "clock", "item features"]


class Validation(NamedTuple):
    """How each epoch is judged."""

    metric: str
    best: Literal["min", "max"]
    batch_size: int
    samples: int = sys.maxsize
    """The most that it is worth taking the time for."""


class Recommender(tfrs.Model):
    """A model of any task. It takes a schema, and the options that its `Options` declare."""

    task_name: ClassVar[str]
    registered_name: ClassVar[str | None] = None
    needs_history: ClassVar[bool] = False
    needs: ClassVar[tuple[Need, ...]] = ()
    """What else a log must come with."""
    source_kind: ClassVar[str | None] = None
    """Such as "friends", for a model with `tasks.sources`. Its weights of that name are theirs."""
    reads_encoded_text: ClassVar[bool] = False
    learning_rate: ClassVar[float] = 0.003
    batch_size: ClassVar[int] = 1024
    """What the estimator trains with, unless the log is small."""
    built: bool

    class Options(Settings):
        embedding_dim: int = Field(32, gt=0, le=4096, description="The width of an embedding.")
        id_dropout: float = Field(
            0.1,
            ge=0,
            lt=1,
            description="The share of ids and feature values that training treats as unknown.",
        )
        regularization: float = Field(
            0.1, ge=0, description="The strength of the mini-batch-aware penalty on embeddings."
        )

    def __init__(
        self, schema: Schema, *, name: str | None = None, trainable: bool = True, **options: Any
    ) -> None:
        super().__init__(name=name, trainable=trainable)
        if not isinstance(schema, Schema):
            raise TypeError(
                f"Expected a Schema, such as train.schema, not {type(schema).__name__}."
            )
        self.check_log(schema.columns, schema.features)
        if schema.task != self.task_name:
            raise InputError(
                f"{self.label()} is a {self.task_name} model, but these samples are for "
                f"{schema.task}. Make them with Events(..., task={self.task_name!r})."
            )
        self.schema = schema
        # A step's logs are of all replicas already. Keras would add up the workers' copies.
        self.distribute_reduction_method = "first"
        self.options: Any = self.Options.parse(options)
        self.embeddings = self.new_embeddings(self.features)
        # Hidden from Keras' tracking, so that weights do not depend on how a model is compiled.
        self.trackers = SimpleNamespace(losses=[], whole_set=[])

    @property
    def features(self) -> list[Feature]:
        """Those of the schema that this model embeds."""
        raise NotImplementedError

    @property
    def embedding_width(self) -> int:
        """Of each feature that has no width of its own."""
        return self.options.embedding_dim

    def new_embeddings(self, features: Sequence[Feature]) -> Embeddings:
        options = self.options
        return Embeddings(
            self.schema, features, self.embedding_width, options.id_dropout, options.regularization
        )

    @classmethod
    def label(cls) -> str:
        return cls.registered_name or cls.__name__

    @classmethod
    def check_log(cls, columns: Columns, features: Sequence[Feature]) -> None:
        needs: dict[Need, tuple[Any, str]] = {
            "friends": (columns.friend, "a table of who follows whom. Give it with --friends"),
            "members": (columns.member, "a table of who is in which group. Give it with --members"),
            "reviews": (
                any(feature.role == TEXT for feature in features),
                "reviews, but the log has no column 'text'. Name it with --text",
            ),
            "clock": (columns.has_clock, "the time of each event. Name its column with --time"),
            "item features": (
                sum(feature.scope == "item" for feature in features) > 1,
                "features of the items. Give them with --items, or as in --item-feature title:text",
            ),
        }
        for is_met, lacking in map(needs.__getitem__, cls.needs):
            if not is_met:
                raise InputError(f"{cls.label()} needs {lacking}.")
        if cls.needs_history and not columns.has_history:
            role, default = ("time", "timestamp") if columns.user else ("user", "user_id")
            raise InputError(
                f"{cls.label()} needs each user's history, but the log "
                f"has no column {default!r}. Name its {role} column with --{role}."
            )

    @property
    def item_width(self) -> int:
        """D, the width of a candidate and of a history step."""
        return sum(feature.width or self.embedding_width for feature in self.embeddings.of("item"))

    @property
    def attends(self) -> bool:
        """Whether `attention="none"` would give another model. An ablation may weigh nothing."""
        if getattr(self.options, "attention", "none") == "none":
            return False
        return bool(self(self.example_inputs(), training=False, return_attention=True)[1])

    # For a model with a `source_kind`.

    def choose_sources(self, inputs: Tensors) -> tf.Tensor:
        """[B, K] as int32, with a fixed K."""
        raise NotImplementedError

    def names(self, inputs: Tensors) -> Tensors:
        """For rows with one item each: what the places of some named weights stand for, as text."""
        return {}

    def completed(self, inputs: Tensors) -> Tensors:
        """With what the model looks up itself, unless that is there already."""
        if self.source_kind is None or SOURCES in inputs:
            return inputs
        return inputs | {SOURCES: self.choose_sources(inputs)}

    # What a task provides, beside `call` and `compute_loss`.

    @property
    def validation(self) -> Validation:
        raise NotImplementedError

    def example_inputs(self) -> dict[str, tf.Tensor]:
        raise NotImplementedError

    def default_metrics(self) -> list[keras.metrics.Metric]:
        raise NotImplementedError

    # Building and saving.

    def build(self, input_shape: Any = None) -> None:
        """Create the weights. The schema says all there is to know, so no shape is needed."""
        if not self.built:
            self.built = True
            with tf.init_scope(), self.distribute_strategy.scope():
                self(self.example_inputs(), training=False)

    def with_schema(self: M, schema: Schema) -> M:
        """An uncompiled float32 copy, for a schema that differs at most by more users or items."""
        self.build()
        with precision("float32"):
            copy = type(self)(schema, **self.options.model_dump())
            copy.build()
        copy._freeze(self._frozen_rows())
        copy.set_weights(self.get_weights())
        return copy

    def warm_start(self: M, earlier: M) -> M:
        """Take over the weights of a model of this class that has another schema.

        An id that both know keeps its vector, and a new one starts from the unknown id's.
        """
        self.build()
        earlier.build()
        copy_weights(earlier, self)
        return self

    def use_vectors(self: M, column: str, vectors: Vectors, freeze: bool = False) -> M:
        """Start the table of a column, or of `text`, from pretrained vectors.

        Args:
            vectors: A dict by id; a table with ids in its first column; or a text file of GloVe,
                word2vec or fastText. An id without one keeps its vector, and goes on learning.
            freeze: Keep them as they are in training.
        """
        self.build()
        assign_vectors(self, column, vectors, freeze)
        self.train_function = None  # It was traced for the rows that were frozen before.
        return self

    def _frozen_rows(self) -> list[list[int]]:
        return [table.frozen_rows.tolist() for table in tables_of(self)]

    def _freeze(self, frozen_rows: Sequence[Sequence[int]]) -> None:
        for table, rows in zip(tables_of(self), frozen_rows, strict=False):
            table.frozen_rows = np.array(rows, int)

    def summary(self, *args: Any, **kwargs: Any) -> None:
        self.build()
        super().summary(*args, **kwargs)

    def save(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """As in Keras, to go on training later. For serving, use `publish`."""
        self.build()
        if not str(filepath).endswith(".keras") and kwargs.get("save_format") != "keras":
            # Loading needs only the config, and Keras cannot trace a penalty added in training.
            kwargs.setdefault("save_traces", False)
        super().save(filepath, *args, **kwargs)

    def load_weights(self, *args: Any, **kwargs: Any) -> Any:
        self.build()
        return super().load_weights(*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        options = self.options.model_dump(mode="json")
        frozen = {"frozen_rows": rows} if any(rows := self._frozen_rows()) else {}
        return {"name": self.name, "schema": self.schema.model_dump_json(), **options, **frozen}

    @classmethod
    def from_config(cls: type[M], config: dict[str, Any]) -> M:
        config = {**config, "schema": Schema.model_validate_json(config["schema"])}
        frozen_rows = config.pop("frozen_rows", ())
        model = cls(**config)
        model.build()
        model._freeze(frozen_rows)
        return model

    def get_build_config(self) -> None:
        return None

    # Training and evaluation.

    def stages(self, training: Samples) -> Iterator[Samples]:
        """What the estimator trains on, one after the other, each until it stops improving."""
        yield training

    def compile(
        self,
        optimizer: Any = None,
        loss: Any = None,
        metrics: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        """Every argument is optional. `metrics` are added to the task's own."""
        if kwargs.get("jit_compile"):
            raise InputError(
                "XLA needs fixed shapes, but these models skip padding. Leave jit_compile off."
            )
        with self.distribute_strategy.scope():
            self.build()
            plain, weighted = (
                [_as_metric(each) for each in tf.nest.flatten(given) if each is not None]
                for given in (metrics, kwargs.pop("weighted_metrics", None))
            )
            names = {getattr(metric, "name", None) for metric in plain + weighted}
            own = [metric for metric in self.default_metrics() if metric.name not in names]
            (weighted if self.schema.columns.weight else plain)[:0] = own
            self.trackers.losses = list(map(keras.metrics.Mean, ("loss", "regularization_loss")))
            optimizer = RowSparseAdam(self.learning_rate) if optimizer is None else optimizer
        super().compile(optimizer, loss, plain, weighted_metrics=weighted or None, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Keras restores an overridden `compile` only if this is overridden too."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [*self.trackers.losses, *super().metrics]

    def make_train_function(self, force: bool = False) -> Any:
        """A step that creates the optimiser's variables would be traced twice."""
        if isinstance(self.optimizer, RowSparseAdam):
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_variables)
        return super().make_train_function(force)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            losses = self.compute_loss(data, training=True)
            penalty = tf.add_n([0.0, *(tf.cast(tf.reduce_sum(x), tf.float32) for x in self.losses)])
            # Gradients are summed over replicas, so each replica takes its share.
            total = replicas.share_of_mean(losses) + penalty / replicas.count()
            total = tf.debugging.check_numerics(total, NOT_FINITE)
        self.optimizer.minimize(total, self.trainable_variables, tape=tape)
        tie_gradients_to_graph()  # The optimizer's sum over the replicas has one.
        return self._logs(losses, penalty)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self._logs(self.compute_loss(data, training=False), 0.0)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras. With `return_dict=True` it adds the metrics that need all rows at once."""
        for metric in self.trackers.whole_set:
            metric.reset_state()
        logs = super().evaluate(*args, **kwargs)
        if isinstance(logs, dict):
            logs |= {metric.name: float(metric.result()) for metric in self.trackers.whole_set}
        return logs

    def _logs(self, losses: tf.Tensor, penalty: tf.Tensor | float) -> dict[str, tf.Tensor]:
        for tracker, value in zip(self.trackers.losses, (losses, penalty), strict=True):
            tracker.update_state(value)
        return self.get_metrics_result()


def _as_metric(metric: Any) -> Any:
    """Keras would take our [B, N] outputs for N classes, and name a second AUC like the first."""
    if not isinstance(metric, str):
        return metric
    if metric in ("accuracy", "acc"):
        return keras.metrics.BinaryAccuracy(metric)
    resolved = keras.metrics.get(metric)
    return (
        type(resolved)(name=metric.lower())
        if isinstance(resolved, keras.metrics.Metric)
        else resolved
    )


class PerSampleLoss(keras.losses.Loss):
    """Any Keras loss, unreduced, since the training step averages over all replicas' samples."""

    def __init__(self, loss: Any) -> None:
        super().__init__(reduction=keras.losses.Reduction.NONE)
        loss = keras.losses.get(loss)
        self._function: Callable[..., tf.Tensor] = getattr(loss, "call", loss)

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return self._function(y_true, y_pred)
