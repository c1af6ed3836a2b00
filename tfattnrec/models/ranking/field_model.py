"""What feature-interaction models share: a sample is F fields, each one vector."""

import itertools
from typing import Any

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers.steps import with_rank
from tfattnrec.models import options as opt
from tfattnrec.schema import Feature, Schema
from tfattnrec.tasks.embeddings import Fields
from tfattnrec.tasks.ranking import RankingModel, Request

_DERIVED_FIELDS = {
    "history_clicks": "(clicks)",
    "history_non_clicks": "(non-clicks)",
    "history_activity": "(activity)",
    "item_counts": "(item counts)",
}


class FieldModel(RankingModel):
    """A subclass scores `self.stack(context, candidates)`, whose fields `field_names` lists.

    Beside the features there is a field for the item's counts and, if the log has histories, one
    each for the mean click, the mean non-click and the user's click rates.
    """

    class Options(RankingModel.Options):
        embedding_dim: int = opt.embedding_dim(16)
        history: bool = Field(True, description="Add fields that sum up the history, if any.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        widths = {feature.key: feature.width or self.embedding_width for feature in self.features}
        self.projections = {
            name: keras.layers.Dense(
                self.embedding_width,
                use_bias=False,
                kernel_initializer=keras.initializers.VarianceScaling(
                    0.01 if name in ("history_activity", "item_counts") else 1.0
                ),
            )
            for name in self.field_names
            if widths.get(name) != self.embedding_width
        }

    @property
    def reads_history(self) -> bool:
        return self.options.history and self.schema.columns.has_history

    @property
    def features(self) -> list[Feature]:
        return [f for f in super().features if self.reads_history or f.scope != "history"]

    @property
    def field_names(self) -> list[str]:
        names = [feature.key for feature in self.features if feature.scope != "history"]
        if self.reads_history:
            names += ["history_clicks", "history_activity"]
            names += [] if self.schema.negatives else ["history_non_clicks"]
        return [*names, "item_counts"]

    @property
    def field_pairs(self) -> list[tuple[int, int]]:
        """The P pairs of indices into `field_names`."""
        return list(itertools.combinations(range(len(self.field_names)), 2))

    def explained(self, **details: tf.Tensor) -> dict[str, tf.Tensor]:
        """The details of a score, with the fields under the names of the log's columns."""
        names = _DERIVED_FIELDS | {feature.key: feature.column for feature in self.features}
        row = tf.constant([[[names[name] for name in self.field_names]]])
        return {"field_names": row, **details}

    def encode_context(self, request: Request) -> Fields:
        gain = request.clicks.values.shape[-1] ** 0.5  # A mean of small vectors is smaller still.
        history = {
            "history_clicks": gain * request.clicks.mean(),
            "history_non_clicks": gain * request.skips.mean(),
            "history_activity": request.activity,
        }
        return self._equally_wide(request.context | history)

    def encode_candidates(self, request: Request) -> Fields:
        return self._equally_wide(
            request.items | request.impressions | {"item_counts": request.prior}
        )

    def stack(self, context: Fields, candidates: Fields) -> tf.Tensor:
        """[B, N, F, embedding_width]. A field without a value, such as an empty list, is zero."""
        like, fields = candidates["item_counts"], context | candidates
        parts = [with_rank(fields[name], 3, axis=1) for name in self.field_names]
        stacked = tf.stack([tf.broadcast_to(part, tf.shape(like)) for part in parts], axis=2)
        return tf.ensure_shape(stacked, [None, None, len(parts), self.embedding_width])

    def _equally_wide(self, fields: Fields) -> Fields:
        return {
            name: self.projections[name](field) if name in self.projections else field
            for name, field in fields.items()
            if name in self.field_names
        }


class FactorizationModel(FieldModel):
    """For models with a linear term. A feature's weight is one more column of its embedding."""

    @property
    def embedding_width(self) -> int:
        return self.options.embedding_dim + 1

    def encode_candidates(self, request: Request) -> Fields:
        return super().encode_candidates(request) | {"_prior": request.prior}

    def factors(self, context: Fields, candidates: Fields) -> tuple[tf.Tensor, tf.Tensor]:
        """The fields' weights [B, N, F], and their vectors [B, N, F, embedding_width - 1]."""
        vectors, weights = tf.split(self.stack(context, candidates), [-1, 1], axis=-1)
        return tf.squeeze(weights, -1), vectors

    def in_pairs(self, per_field: tf.Tensor, axis: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The values of each pair's first field, and of its second."""
        first, second = zip(*self.field_pairs, strict=True)
        return tf.gather(per_field, first, axis=axis), tf.gather(per_field, second, axis=axis)

    def terms(self, candidates: Fields, fields: tf.Tensor, pairs: tf.Tensor) -> Fields:
        """The details of a score: terms that add up to its logit."""
        base = self.counted(candidates["_prior"])
        return self.explained(base_term=base, field_terms=fields, pair_terms=pairs)
