from typing import Any, Literal

from tfattnrec.backend import keras, tf
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.field_model import FactorizationModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.embeddings import Fields


@register("afm")
class AFM(FactorizationModel):
    """Attentional factorization machine: FM with a weight for each pair of fields.

    Xiao et al., "Attentional Factorization Machines: Learning the Weight of Feature Interactions
    via Attention Networks" (IJCAI 2017). Over the P pairs whose fields both have a value:

        r_ij = v_i * v_j
        a = softmax of h . relu(W r_ij + b)
        logit = sum of w_i + P * p . dropout(sum of a_ij * r_ij)

    When to use:
        On a table in which the pairs that matter differ from row to row, and you want to see
        which they are. Its cost grows with the square of the number of fields.

    Weights:
        - `field_pairs` [B, N, P]: a, in the order of `model.field_pairs`. They add up to 1.

    Departures:
        - The factor P is ours, and p starts as ones. So with uniform weights it starts as exactly
          FM, and needs no pre-training by one.
        - W has no penalty of its own.
    """

    class Options(FactorizationModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)
        dropout: float = opt.dropout(0.0, "the sum of the pairs")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.attention = opt.new_pooling(self.options, "relu")
        self.drop = keras.layers.Dropout(self.options.dropout)
        self.to_logit = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")

    def score(self, context: Fields, candidates: Fields) -> Scores:
        linear, vectors = self.factors(context, candidates)
        vectors = tf.reshape(vectors, [-1, *vectors.shape[2:]])  # [B x N, F, D]
        present = tf.reduce_any(tf.not_equal(vectors, 0), axis=-1)
        pairs = tf.multiply(*self.in_pairs(vectors, axis=1))
        real = tf.logical_and(*self.in_pairs(present, axis=1))

        mean, weights = self.attention(pairs, real, return_weights=True)
        count = tf.reduce_sum(tf.cast(real, mean.dtype), axis=1, keepdims=True)
        samples = tf.shape(linear)[:2]
        of_pairs = tf.reshape(self.to_logit(self.drop(count * mean)), samples)
        shape = tf.concat([samples, [len(self.field_pairs)]], axis=0)

        def details() -> Fields:
            terms = count * weights * tf.squeeze(self.to_logit(pairs), -1)
            return self.terms(candidates, linear, tf.reshape(terms, shape))

        attention = {"field_pairs": tf.reshape(weights, shape)}
        return Scores(tf.reduce_sum(linear, 2) + of_pairs, attention, details)
