from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import SelfAttention
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.field_model import FieldModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.embeddings import Fields


@register("autoint")
class AutoInt(FieldModel):
    """AutoInt: layers of self-attention over the fields.

    Song et al., "AutoInt: Automatic Feature Interaction Learning via Self-Attentive Neural
    Networks" (CIKM 2019). With the fields' vectors as the rows of X, each block computes:

        X = relu([head_1(X), ..., head_H(X)] + X W)
        logit = w . flatten(X)

    When to use:
        On a table in which three or more fields act together, and you want weights between fields.

    Weights:
        - `fields` [B, N, F, H, F]: the first block's, from each field over all of
          `model.field_names`. They add up to 1 along the last axis. In an explanation, a pair has
          the sum of its two directions, as a mean over the heads and divided by F.
    """

    class Options(FieldModel.Options):
        attention: Literal["dot", "scaled-dot", "none"] = opt.attention("dot")
        heads: int = opt.heads(2)
        head_units: int = Field(16, gt=0, le=1024, description="The width of a head.")
        blocks: int = opt.blocks(2)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        heads, units = self.options.heads, self.options.head_units
        self.attentions = [
            SelfAttention(
                heads,
                head_units=units,
                scale=1.0 if self.options.attention == "dot" else None,
                project_output=False,
                uniform=self.options.attention == "none",
            )
            for _ in range(self.options.blocks)
        ]
        self.residuals = [
            keras.layers.Dense(heads * units, use_bias=False) for _ in self.attentions
        ]
        self.to_logit = keras.layers.Dense(1, use_bias=False)

    def score(self, context: Fields, candidates: Fields) -> Scores:
        fields = self.stack(context, candidates)
        samples = tf.shape(fields)[:2]
        x, weights = tf.reshape(fields, [-1, *fields.shape[2:]]), []
        for attention, residual in zip(self.attentions, self.residuals, strict=True):
            attended, block_weights = attention(x, return_weights=True)
            x = tf.nn.relu(attended + residual(x))
            weights.append(block_weights)
        logits = self.to_logit(tf.reshape(x, [-1, x.shape[1] * x.shape[2]]))
        first = tf.reshape(weights[0], tf.concat([samples, tf.shape(weights[0])[1:]], axis=0))

        def details() -> Fields:
            shares = tf.reduce_mean(first, axis=3) / len(self.field_names)
            both_ways = tf.transpose(shares + tf.linalg.matrix_transpose(shares), [2, 3, 0, 1])
            pairs = tf.gather_nd(both_ways, self.field_pairs)
            return self.explained(field_pairs=tf.transpose(pairs, [1, 2, 0]))

        return Scores(tf.reshape(logits, samples), {"fields": first}, details)
