from typing import Any, Literal

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.layers import Steps
from tfattnrec.layers.steps import take
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.models.tagging.recurrent_model import RecurrentModel
from tfattnrec.schema import TARGET, Schema
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.text import Encoded


@register("temporal-hashtag-lstm")
class TemporalHashtagLSTM(RecurrentModel):
    """Attention over words and, in training, over a tag's posts, so that wrong tags count less.

    After Ma et al. (2018), of which we had a description and no equations. A post is the additive
    pooling r of an LSTM's states. Training puts the posts that share a tag y into a bag:

        s = softmax over the bag's posts of (r . t_y) * D[the post's week, y]
        loss = -log softmax(W (the sum of s * r) + b)_y

    The query t_y is the true tag, so bags exist in training alone. Any output is of a single post,
    and time shapes only what is learned.

    When to use:
        If many posts have wrong tags, or if tags come in bursts.

    Weights:
        - `words` [B, W]. `model.bag_weights(inputs, targets)` gives s as [B, C].

    Departures:
        - We chose all sizes, the table D and the product. After `periods` weeks, D starts over.
        - A bag is the posts of one batch that have the tag, so each post is encoded once.
        - The description has a diagonal matrix between r and t_y. Here it is part of t_y.
        - We added the posts' own loss, weighted by 1 less `bag_share`, since bags alone leave the
          model unpractised on single posts.
    """

    class Options(RecurrentModel.Options):
        post_attention: Literal["temporal", "dot", "none"] = Field(
            "temporal", description="Over a bag: with D, without it, or the mean."
        )
        bag_share: float = Field(
            0.5, ge=0, le=1, description="Of the loss. With 0 there are no bags."
        )
        period_days: float = Field(7.0, gt=0, description="The length of a period of D.")
        periods: int = Field(104, gt=0, le=4096, description="The rows of D.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options = self.options
        self.pool = opt.new_pooling(options)
        kind = options.post_attention if options.bag_share else "none"
        self.queries = None if kind == "none" else self.new_table(TARGET, self.post_width, 0.1)
        self.bursts = self.new_table(TARGET, options.periods) if kind == "temporal" else None

    def encode(self, inputs: Tensors) -> Encoded:
        posts, weights = self.pool(self.states(inputs), return_weights=True)
        return posts, {"words": weights}

    def training_losses(
        self, encoded: tf.Tensor, logits: tf.Tensor, inputs: Tensors, targets: tf.Tensor
    ) -> tf.Tensor:
        own, share = self.sample_losses(logits, targets), self.options.bag_share
        if not share:
            return own
        bags, weights = self._bags(encoded, inputs, targets)
        used = tf.where(bags.lengths > 0)[:, 0]
        sums = take(bags.sum(weights[:, None] * bags.values), used)
        losses = -tf.gather(tf.nn.log_softmax(self.head(sums, inputs)), used, batch_dims=1)
        # Each post bears the loss of every bag that it is in.
        members = tf.gather(self.dense_targets(targets), used, axis=1)
        return (1 - share) * own + share * tf.linalg.matvec(members, losses)

    def bag_weights(self, inputs: Tensors, targets: tf.Tensor) -> tf.Tensor:
        """[B, C]: each post's weight among those of the batch that have each tag."""
        bags, weights = self._bags(self.encode(inputs)[0], inputs, targets)
        return tf.transpose(bags.pad(weights))

    def _bags(self, posts: tf.Tensor, inputs: Tensors, targets: tf.Tensor) -> tuple[Steps, Any]:
        """A row for each tag, whose steps are its posts. And their weights."""
        mask = tf.transpose(self.dense_targets(targets)) > 0
        positions = tf.where(mask)
        bags = Steps(take(posts, positions[:, 1]), positions, mask)
        scores = tf.zeros_like(bags.values[:, 0])
        if self.queries:
            scores = tf.reduce_sum(bags.values * bags.spread(self.of_labels(self.queries)), axis=1)
        if self.bursts:
            period = inputs["time"] // max(round(86_400 * self.options.period_days), 1)
            columns = tf.gather(period % self.options.periods, positions[:, 1])
            scores *= 1 + tf.gather(bags.spread(self.of_labels(self.bursts)), columns, batch_dims=1)
        return bags, bags.softmax(scores)
