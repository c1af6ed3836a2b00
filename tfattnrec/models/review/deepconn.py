from typing import Any

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import Convolution, FactorizationMachine, Steps
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.text import Document, ReviewModel


class ConvolutionalModel(ReviewModel):
    """A tower for each document: a convolution over its words, pooling, and a dense layer."""

    class Options(ReviewModel.Options):
        filters: int = opt.filters(32)
        window: int = opt.window(3)
        latent_dim: int = opt.latent_dim(16)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.convolutions = [Convolution(self.options.filters, self.options.window) for _ in "ui"]
        self.to_latent = [keras.layers.Dense(self.options.latent_dim) for _ in "ui"]
        self.drop = keras.layers.Dropout(self.options.dropout)

    def pooled(self, side: int, words: Steps) -> tf.Tensor:
        """The ReLU comes after the maximum, where it gives the same for less work."""
        return tf.nn.relu(self.convolutions[side](words).max())

    def latent(self, side: int, pooled: tf.Tensor) -> tf.Tensor:
        return self.to_latent[side](self.drop(pooled))


@register("deepconn")
class DeepCoNN(ConvolutionalModel):
    """Convolutions over the user's reviews and the item's, and a factorisation machine.

    From Zheng et al., "Joint Deep Modeling of Users and Items Using Reviews for Recommendation"
    (WSDM 2017). With the words' vectors M of each document:

        out = W max over positions of relu(convolution(M)) + b
        rating = FM(relu([out_user, out_item]))

    When to use:
        As the base that the other review models are held against. It has no attention.

    Departures:
        - The published code leaves a training pair's own review in its documents. Here it is in
          neither.
        - The paper has 300 numbers a word, 100 filters and 32 latent numbers. The defaults are
          smaller, for logs of thousands of reviews.
    """

    class Options(ConvolutionalModel.Options):
        factors: int = Field(8, gt=0, le=1024, description="Of the factorisation machine.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.machine = FactorizationMachine(self.options.factors)

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        outs = [self.latent(n, self.pooled(n, each.words)) for n, each in enumerate((user, item))]
        return self.machine(tf.nn.relu(tf.concat(outs, axis=1))), {}
