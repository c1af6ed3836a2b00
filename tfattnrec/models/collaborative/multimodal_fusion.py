from typing import Annotated, Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.config import COMMA_SEPARATED
from tfattnrec.layers import Steps
from tfattnrec.layers.mlp import run_stack
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import PADDING, Feature, Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES, numbered
from tfattnrec.tasks.top_k import PairwiseModel, Request


@register("multimodal-fusion")
class MultimodalFusion(PairwiseModel):
    """Attention over an item's modalities, such as its picture, its title and its sound.

    After work on attentive fusion of audio and video for recognising emotions. Its use for
    recommending is ours. Each item feature is a modality x_m. With the user's embedding u and the
    embedding v of the item's id:

        z_m = tanh(W_m x_m + b_m)
        f = sum of softmax(w . tanh(Wu u + Wz z_m + b)) * z_m, over the modalities that it has
        score = u . (v + f)

    When to use:
        For items with several vectors or texts, above all when many are rare or new. An item that
        lacks a modality is scored by its others, and one that lacks all by its id.

    Weights:
        - `modalities` [B, N, M]: they add up to 1, and are 0 for one that the item lacks.

    What we chose:
        - The user is the query, and the loss is BPR.
        - Numbers are standardised by the training part. A text is the mean of its words, and
          components such as image regions are averaged first.
        - It reads no history, so a user whom training never saw gets the popular items.
    """

    needs = ("item features",)
    needs_history = False
    source_kind = "modalities"
    clicks_read = 0
    pairs_at_once = 2**15

    class Options(PairwiseModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)
        fusion: Literal["attention", "concat"] = Field(
            "attention", description="`concat` maps all z_m, side by side, to f."
        )
        modalities: Annotated[tuple[str, ...], COMMA_SEPARATED] = Field(
            (), description="The item features to use. By default it is all."
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        width = self.options.embedding_dim
        self._id, *self._modalities = self.embeddings.of("item")
        self.of_id = keras.layers.Dense(width, use_bias=False) if self._id.width else None
        self.encoders = [keras.layers.Dense(width, "tanh") for _ in self._modalities]
        self.attention = opt.new_attention(self.options)
        self.of_all = keras.layers.Dense(width, use_bias=False)

    @property
    def features(self) -> list[Feature]:
        known, names = self.schema.of("item")[1:], self.options.modalities
        wanted = [opt.named_feature("modalities", name, known, "item feature") for name in names]
        unused = [feature for feature in known if wanted and feature not in wanted]
        return [feature for feature in super().features if feature not in unused]

    def choose_sources(self, inputs: Tensors) -> tf.Tensor:
        return numbered([True] * len(self._modalities), inputs)

    def names(self, inputs: Tensors) -> Tensors:
        has = self._present(inputs)[:, 0]
        return {"modalities": tf.where(has, [feature.column for feature in self._modalities], "")}

    def score(self, context: Request, candidates: Request) -> Scores:
        width, present = self.options.embedding_dim, self._present(candidates.inputs)
        user, own, gain = (
            self.user_vector(context, width),
            candidates.items[self._id.key],
            width**0.5,
        )
        encoded = [
            run_stack([encoder], candidates.items[feature.key])
            for feature, encoder in zip(self._modalities, self.encoders, strict=True)
        ]
        shape, count, attention = tf.shape(present)[:2], len(encoded), {}
        modalities = Steps.pack(
            tf.reshape(tf.stack(encoded, axis=2), [-1, count, width]),
            tf.reshape(present, [-1, count]),
        )
        if self.options.fusion == "concat":
            fused = self.of_all(tf.reshape(modalities.pad(modalities.values), [-1, count * width]))
        else:
            queries = tf.repeat(user * gain, shape[1], axis=0)
            keys = modalities.with_values(modalities.values * gain)
            fused, weights = self.attention(queries, keys, return_weights=True, values=modalities)
            attention["modalities"] = tf.reshape(weights, [shape[0], shape[1], count])
        items = tf.reshape(fused, [shape[0], shape[1], width])
        items += self.of_id(own) if self.of_id else own
        return Scores(tf.linalg.matvec(items, user), attention)

    def _present(self, inputs: Tensors) -> tf.Tensor:
        """[B, N, M]"""
        has = [self.embeddings.has(feature, inputs["candidates"]) for feature in self._modalities]
        return tf.stack(has, axis=-1) & (inputs[SOURCES] != PADDING)[:, None]
