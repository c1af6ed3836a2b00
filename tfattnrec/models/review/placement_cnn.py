from typing import Any, Literal

from pydantic import Field, model_validator

from tfattnrec.backend import keras, tf
from tfattnrec.layers import MLP, AdditiveAttention, AttentionPooling, Reweighting
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.models.review.deepconn import ConvolutionalModel
from tfattnrec.schema import Schema
from tfattnrec.tasks.text import Document


@register("placement-cnn")
class PlacementCNN(ConvolutionalModel):
    """DeepCoNN's towers with attention at one of four places, to learn where it belongs.

    The equations are our own. The rating is `MLP([out_user, out_item])`, and `where` is one of:

        conv        additive attention a scales the n words by n * a, before the convolution
        pool        additive attention over the convolution's outputs replaces their maximum
        latent      the gate m * softmax(W x + b) scales the m numbers of x = out_item
        mlp-input   that gate scales x = [out_user, out_item]
        none        there is none, which is also what `attention=none` gives

    When to use:
        With `compare`, as in `--models placement-cnn:where=conv,placement-cnn:where=pool`.

    Weights:
        - `words` [B, 2R, W], at `conv` and `pool`. At `pool`, a word stands for its window.
        - `dimensions` [B, m], at the other two. They explain little to a person.

    Departures:
        - We chose all sizes, the loss, the additive scorer and the form of the gate.
    """

    class Options(ConvolutionalModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        where: Literal["conv", "pool", "latent", "mlp-input", "none"] = Field(
            "pool", description="The place of the attention."
        )
        attention_units: opt.Units = opt.attention_units(16)
        hidden_units: opt.Units = opt.hidden_units(64, 32)

        @model_validator(mode="before")
        @classmethod
        def _one_twin(cls, given: dict[str, Any]) -> dict[str, Any]:
            """So that a comparison of the places trains their twin once."""
            off = {"attention": "none", "where": "none"}
            return given | off if "none" in map(given.get, off) else given

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        on_words = {"conv": Reweighting, "pool": AttentionPooling}.get(options.where)
        units = opt.additive_units(options)
        self.on_words = [on_words(AdditiveAttention(units)) for _ in "ui"] if on_words else []
        gated = {"latent": 1, "mlp-input": 2}.get(options.where)
        self.gate = keras.layers.Dense(gated * options.latent_dim, "softmax") if gated else None
        self.network = MLP(options.hidden_units)

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        (of_user, first), (of_item, second) = self._tower(0, user), self._tower(1, item)
        outs = tf.concat([of_user, of_item], axis=1)
        if self.gate is None:
            return self.network(outs), {"words": [first, second]} if self.on_words else {}
        kept, gated = tf.split(outs, [-1, self.gate.units], axis=1)
        weights = self.gate(gated)
        outs = tf.concat([kept, gated * weights * self.gate.units], axis=1)
        return self.network(outs), {"dimensions": weights}

    def _tower(self, side: int, document: Document) -> tuple[tf.Tensor, tf.Tensor | None]:
        words, weights = document.words, None
        if self.options.where == "conv":
            words, weights = self.on_words[side](words, return_weights=True)
        if self.options.where != "pool":
            return self.latent(side, self.pooled(side, words)), weights
        windows = self.convolutions[side](words)
        windows = windows.with_values(tf.nn.relu(windows.values))
        pooled, weights = self.on_words[side](windows, return_weights=True)
        return self.latent(side, pooled), weights
