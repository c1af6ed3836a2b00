from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import Convolution, Steps
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import Encoded, TaggingModel

WINDOWS = (1, 2, 3)


@register("global-local-cnn")
class GlobalLocalCNN(TaggingModel):
    """Convolutions over the whole post, beside a gate that lets only its trigger words through.

    From Gong and Zhang, "Hashtag Recommendation Using Attention-Based Convolutional Neural
    Network" (IJCAI 2016). With the words' vectors e:

        global = tanh of the maximum over positions and the windows 1, 2 and 3 of convolution(e)
        s = tanh(a convolution of e with one filter)
        gate = relu(s - (threshold * min s + (1 - threshold) * max s))
        local = tanh(the sum of gate * e)
        post = tanh(W [global, local] + b)

    When to use:
        First: it has no recurrence, so it is the fastest of the tagging models.

    Weights:
        - `words` [B, W]: the gates. They do not add up to 1, and a word that is no trigger has 0.

    Departures:
        - We checked it against another implementation, not the paper. That takes the minimum and
          the maximum over a whole batch. Here they are of one post.
        - The gate is soft, since one that keeps or drops a word gives its scorer no gradient.
        - With `attention=none`, the local channel takes the mean of the words.
    """

    class Options(TaggingModel.Options):
        embedding_dim: int = opt.embedding_dim(64)
        filters: int = opt.filters(100)
        window: int = opt.window(5)
        attention: Literal["gate", "none"] = opt.attention("gate")
        threshold: float = Field(
            0.8, gt=0, le=1, description="A higher one lets more words through."
        )
        channels: Literal["both", "global", "local"] = Field("both", description="Which are used.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.convolutions = [Convolution(self.options.filters, window) for window in WINDOWS]
        self.scorer = Convolution(1, self.options.window, "tanh")
        self.combine = keras.layers.Dense(self.post_width, "tanh")

    @property
    def post_width(self) -> int:
        return self.options.filters

    def encode(self, inputs: Tensors) -> Encoded:
        words, channels, attention = self.embedded(inputs["words"]), [], {}
        if self.options.channels != "local":
            channels.append(
                tf.reduce_max([each(words).max() for each in self.convolutions], axis=0)
            )
        if self.options.channels != "global":
            gates = self._gates(words)
            channels.append(words.sum(gates * words.values))
            attention["words"] = words.lay_out(gates[:, 0])
        return self.combine(tf.tanh(tf.concat(channels, axis=1))), attention

    def _gates(self, words: Steps) -> tf.Tensor:
        if self.options.attention == "none":
            return words.softmax(tf.zeros_like(words.values[:, :1]))
        scores, share = self.scorer(words).values, self.options.threshold
        return tf.nn.relu(
            scores + share * words.largest(-scores) - (1 - share) * words.largest(scores)
        )
