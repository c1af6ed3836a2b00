from typing import Any, Literal

from pydantic import Field

from tfattnrec import layers
from tfattnrec.backend import tf
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.models.review.deepconn import DeepCoNN
from tfattnrec.schema import Schema
from tfattnrec.tasks.text import Document


@register("aconn")
class ACoNN(DeepCoNN):
    """DeepCoNN with attention that scales each word before the convolution.

    After Huang et al. (2019), of which we had a description and no equations. For the n words M of
    a document and a query c:

        a = softmax(cosine(M, c) / temperature)
        the convolution reads n * a * M

    With `attention=none` it is [`deepconn`](deepconn.md).

    When to use:
        To see which words of a user's and an item's reviews a rating rests on.

    Weights:
        - `words` [B, 2R, W]: a, which adds up to 1 in each document.

    Departures:
        - We chose the cosine, the learned query and the temperature. At a temperature of 1, no
          weight is more than 7.4 times another.
        - We chose the factor n. Without it, a long document would reach the convolution as zeros.
    """

    class Options(DeepCoNN.Options):
        attention: Literal["cosine", "none"] = opt.attention("cosine")
        temperature: float = Field(1.0, gt=0, description="A lower one gives sharper weights.")
        query: Literal["learned", "own", "opposite"] = Field(
            "learned", description="A learned vector, or the mean word of one of the documents."
        )
        sides: Literal["both", "user", "item"] = Field("both", description="Which have attention.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.reweightings = [
            layers.Reweighting(layers.CosineAttention(scale=1 / options.temperature))
            if options.attention != "none" and options.sides in ("both", side)
            else layers.Reweighting(layers.UniformAttention(), trainable=False)
            for side in ("user", "item")
        ]

    def rate(self, user: Document, item: Document) -> tuple[tf.Tensor, dict[str, Any]]:
        documents, weights = [], []
        for own, other, reweight in zip((user, item), (item, user), self.reweightings, strict=True):
            source = {"own": own, "opposite": other}.get(self.options.query)
            query = source.words.mean() if source else None
            words, attention = reweight(own.words, return_weights=True, query=query)
            documents.append(own._replace(words=words))
            weights.append(attention)
        return super().rate(*documents)[0], {"words": weights}
