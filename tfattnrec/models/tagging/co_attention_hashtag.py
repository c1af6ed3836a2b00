from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.errors import InputError
from tfattnrec.layers import Steps
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.models.tagging.recurrent_model import RecurrentModel
from tfattnrec.schema import Schema
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import Encoded


@register("co-attention-hashtag")
class CoAttentionHashtag(RecurrentModel):
    """The text says where to look in the picture, and the picture which words to heed.

    From Zhang et al., "Hashtag Recommendation for Multimodal Microblog Using Co-Attention Network"
    (IJCAI 2017). With an LSTM's states h, and v = tanh(W x + b) for each region x of the picture:

        picture = attention(the mean of h, v)
        text = attention(picture, h)
        post = picture + text

    A further block does the same again, with `post` as its first query.

    When to use:
        If posts have pictures. One that has none is tagged from its text.

    Inputs:
        A column `item_id` that names each post, and `--items` with a row for each
        [region of its picture](../lists.md#pictures-and-videos). A request names a known post,
        or brings `regions`.

    Weights:
        - `words` [B, W] and `regions` [B, M], of the last block.

    Departures:
        - We checked it against another implementation, not the paper. Its score adds a term for
          the query to one for the key, so a softmax cancels the query. We use the additive scorer.
        - We chose how blocks are stacked, and sizes for thousands of posts.
        - Training hides some whole pictures, so that the model can do without one.
    """

    class Options(RecurrentModel.Options):
        blocks: int = opt.blocks(1)
        sources: Literal["both", "text", "image"] = Field("both", description="Which are read.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        if self.regions is None and options.sources != "text":
            raise InputError(
                f"{self.label()} needs pictures. Give --items a table with the columns item_id, "
                "region and f0, f1 and so on, such as `tfattnrec components` makes."
            )
        self.project = keras.layers.Dense(self.post_width, "tanh")
        self.hide = keras.layers.Dropout(options.id_dropout)
        self.attentions = [
            {name: opt.new_attention(options) for name in ("regions", "words")}
            for _ in range(options.blocks)
        ]

    def encode(self, inputs: Tensors) -> Encoded:
        sources, attention = {}, {}
        if self.options.sources != "text":
            sources["regions"] = self._regions(inputs["regions"])
        if self.options.sources != "image":
            sources["words"] = self.states(inputs)
        post = list(sources.values())[-1].mean()
        for block in self.attentions:
            sums = [post]
            for name, steps in sources.items():
                pooled, attention[name] = block[name](sums[-1], steps, return_weights=True)
                sums.append(pooled)
            post = tf.add_n(sums[1:])
        return post, attention

    def _regions(self, regions: tf.Tensor) -> Steps:
        known = ~tf.math.is_nan(regions)
        shown = self.hide(tf.ones_like(regions[:, :1, 0])) > 0
        steps = Steps.pack(tf.where(known, regions, 0), tf.reduce_any(known, axis=2) & shown)
        return steps.with_values(self.project(steps.values))
