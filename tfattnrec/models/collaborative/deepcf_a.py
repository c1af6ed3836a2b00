from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import MLP
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.top_k import PairwiseModel, Request


@register("deepcf-a")
class DeepCFA(PairwiseModel):
    """Two branches of collaborative filtering, one linear and one a network behind a gate.

    DeepCF-A adds the gate to the branches of He et al., "Neural Collaborative Filtering"
    (WWW 2017). It is not the DeepCF of Deng et al. With the user's embeddings p and p', and the
    candidate's q and q':

        X = [p', q'], which has m numbers
        A = softmax(X), or with `learned` softmax(W X + b)
        score = h . (p * q) + MLP(m * A * X)

    With `attention=none` it is NeuMF.

    When to use:
        To learn whether a network finds more in users and items than `bpr-mf` does. Like that
        model, it reads no history.

    Weights:
        - `dimensions` [B, N, m]: A. It weighs latent dimensions, so it explains little to a person.

    Departures:
        - The factor m keeps the gate from shrinking its input m-fold. `rescale=false` drops it.
    """

    needs_history = False
    clicks_read = 0

    class Options(PairwiseModel.Options):
        loss: Literal["bpr", "bce"] = PairwiseModel.Options.option("loss", "bce")
        attention: Literal["softmax", "learned", "none"] = opt.attention("softmax")
        rescale: bool = Field(True, description="Multiply the gate's weights by m.")
        branches: Literal["both", "linear", "mlp"] = Field("both", description="Which are used.")
        hidden_units: opt.Units = opt.hidden_units(64, 32, 16)
        dropout: float = opt.dropout(0.0)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.linear = self.network = self.second = self.gate = None
        if options.branches != "mlp":
            self.linear = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        if options.branches != "linear":
            self.network = MLP(options.hidden_units, 1, "relu", options.dropout)
            if options.attention == "learned":
                self.gate = keras.layers.Dense(2 * self.item_width)
        if options.branches == "both":
            self.second = self.new_embeddings([schema.of("user")[0], *self.embeddings.of("item")])
            self.of_second_user = keras.layers.Dense(self.item_width, use_bias=False)

    def score(self, context: Request, candidates: Request) -> Scores:
        user = self.user_vector(context)
        items = candidates.item_vectors
        logits, attention = [], {}
        if self.linear:
            logits.append(self.linear(user[:, None] * items))
        if self.second:
            user = self.of_second_user(self.second.joined(context.inputs["user"], "user"))
            items = self.second.joined(candidates.inputs["candidates"], "item")
        if self.network:
            pairs = tf.concat([user[:, None] + tf.zeros_like(items), items], axis=-1)
            attention["dimensions"] = weights = self._weights(pairs)
            logits.append(
                self.network(pairs * weights * (pairs.shape[-1] if self.options.rescale else 1))
            )
        return Scores(tf.add_n(logits)[..., 0], attention)

    def _weights(self, pairs: tf.Tensor) -> tf.Tensor:
        if self.options.attention == "none":
            return tf.ones_like(pairs) / pairs.shape[-1]
        return tf.nn.softmax(self.gate(pairs) if self.gate else pairs)
