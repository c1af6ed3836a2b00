from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.text import Document, ReviewModel


@register("haup")
class HAUP(ReviewModel):
    """Attention over each sentence's words and then over the sentences, beside vectors for the ids.

    After Xing et al. (2019), of which we had a description and no equations. In each document:

        s = additive pooling of a Bi-GRU over a sentence's words
        t = additive pooling of a Bi-GRU over all s
        rating = (p_user + W t_user) . (q_item + V t_item)

    When to use:
        To see which sentences a rating rests on. It is the slowest of the review models.

    Weights:
        - `sentences` [B, 2R, W]: at each word, the weight of its sentence.
        - `words` [B, 2R, W]: that, times the word's weight within the sentence.

    Departures:
        - We chose all sizes, the loss, and the way that text and ids are joined.
        - It is reported to do best where it may read the rating's own review. Here it never does.
    """

    class Options(ReviewModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        sentence_attention: Literal["additive", "none"] = Field(
            "additive", description="The same for sentences, as `attention` is for words."
        )
        attention_units: opt.Units = opt.attention_units(16)
        state_dim: int = opt.state_dim(16)
        latent_dim: int = opt.latent_dim(16)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        of_sentences = options.model_copy(update={"attention": options.sentence_attention})
        self.word_grus, self.sentence_grus = (
            [opt.new_bi_gru(options.state_dim) for _ in "ui"] for _ in range(2)
        )
        self.word_pools, self.sentence_pools = (
            [opt.new_pooling(each) for _ in "ui"] for each in (options, of_sentences)
        )
        self.to_latent = [keras.layers.Dense(options.latent_dim) for _ in "ui"]
        self.drop = keras.layers.Dropout(options.dropout)
        self.profiles = self.new_profiles(options.latent_dim)

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        (p, q), words, sentences = zip(self._tower(0, user), self._tower(1, item), strict=True)
        return tf.reduce_sum(p * q, axis=1, keepdims=True), {"words": words, "sentences": sentences}

    def _tower(self, side: int, document: Document) -> tuple[tf.Tensor, ...]:
        words, sentences = document.sentences()
        sums, within = self.word_pools[side](self.word_grus[side](words), return_weights=True)
        states = self.sentence_grus[side](sentences.with_values(sums))
        text, across = self.sentence_pools[side](states, return_weights=True)
        vector = self.profiles.joined(document.rows, document.scope)
        of_sentence = words.spread(sentences.pick(across))
        shares = (of_sentence * words.pick(within), of_sentence)
        return vector + self.to_latent[side](self.drop(text)), *map(document.words.lay_out, shares)
