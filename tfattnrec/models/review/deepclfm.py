import itertools
from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import MLP
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.text import Document, ReviewModel


@register("deepclfm")
class DeepCLFM(ReviewModel):
    """Attention over whole reviews from a pretrained encoder, crossed with the ids' vectors.

    After Feng et al. (2020), of which we had a description and no equations. With each document's
    review vectors r, and the four fields t_user, t_item, p_user and q_item:

        t = W (additive pooling of a Bi-GRU over r) + b
        rating = MLP([the four fields, the sum of f * g over their six pairs])

    When to use:
        With `--text-encoder`, on logs too small to learn the words from.

    Inputs:
        `--text-encoder sentence-transformers/all-MiniLM-L6-v2` encodes each training review once,
        and the run keeps the vectors. The encoder needs the `text` extra, and is no part of the
        export.

    Weights:
        - `reviews` [B, 2R]: they add up to 1 in each document.

    Departures:
        - We chose all sizes and the loss. The paper's encoder is BERT; any of that kind will do.
        - r also has the mean of the review's own word vectors. So the model works without an
          encoder, and on reviews that a request brings as text. Training hides the encoder's part
          of some reviews for that.
    """

    reads_encoded_text = True

    class Options(ReviewModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(16)
        state_dim: int = opt.state_dim(32)
        latent_dim: int = opt.latent_dim(16)
        hidden_units: opt.Units = opt.hidden_units(64, 32)
        fields: Literal["both", "text", "ids"] = Field("both", description="Which are used.")
        second_order: bool = Field(True, description="Add the products of the pairs of fields.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.grus = [opt.new_bi_gru(options.state_dim) for _ in "ui"]
        self.pools = [opt.new_pooling(options) for _ in "ui"]
        self.to_latent = [keras.layers.Dense(options.latent_dim) for _ in "ui"]
        self.hide = keras.layers.Dropout(options.id_dropout, noise_shape=[None, 1])
        self.drop = keras.layers.Dropout(options.dropout)
        self.profiles = self.new_profiles(options.latent_dim)
        self.embeddings.trainable = options.fields != "ids"
        self.network = MLP(options.hidden_units)

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        fields: list[tf.Tensor] = []
        attention = {}
        if self.options.fields != "ids":
            texts, attention["reviews"] = zip(self._text(0, user), self._text(1, item), strict=True)
            fields += texts
        if self.options.fields != "text":
            fields += [self.profiles.joined(each.rows, each.scope) for each in (user, item)]
        if self.options.second_order:
            fields.append(tf.add_n([f * g for f, g in itertools.combinations(fields, 2)]))
        return self.network(fields), attention

    def _text(self, side: int, document: Document) -> tuple[tf.Tensor, tf.Tensor]:
        reviews = document.reviews()
        if document.vectors is not None:
            encoded = self.hide(tf.gather_nd(document.vectors, reviews.positions))
            reviews = reviews.with_values(tf.concat([encoded, reviews.values], axis=1))
        text, weights = self.pools[side](self.grus[side](reviews), return_weights=True)
        return self.to_latent[side](self.drop(text)), weights
