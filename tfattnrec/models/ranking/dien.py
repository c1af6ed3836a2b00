from typing import Any, Literal

from pydantic import Field

from tfattnrec import layers
from tfattnrec.backend import keras, tf
from tfattnrec.layers import Recurrent, Steps, replicas
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import Request

CELLS = {"augru": layers.AUGRUCell, "agru": layers.AGRUCell, "aigru": layers.AIGRUCell}


@register("dien")
class DIEN(HistoryModel):
    """Deep Interest Evolution Network: follows the interest that bears on the candidate.

    Zhou et al., "Deep Interest Evolution Network for Click-Through Rate Prediction" (AAAI 2019).
    With clicked items x, a negative n for each, and candidate e:

        h = GRU(x)
        a = softmax of h_k . (W e)
        interest = the last state of AUGRU(h, a)
        logit = MLP([interest, e, other features])
        auxiliary loss = -sum of log sigmoid(h_k . x_k+1) + log(1 - sigmoid(h_k . n_k+1))

    When to use:
        When the order of clicks matters, and separately for each of a user's interests. Its second
        GRU runs once for each candidate, so it is among the costliest to serve.

    Weights:
        - `history` [B, N, T]: a. They add up to 1.

    Departures:
        - A step's negative is a click of another sample in the batch, so it is drawn by popularity
          and needs no further input.
    """

    class Options(HistoryModel.Options):
        activation: opt.Activation = opt.activation("dice")
        attention: opt.Scorer = opt.attention("bilinear")
        attention_units: opt.Units = opt.attention_units(80, 40)
        cell: Literal["augru", "agru", "aigru"] = Field(
            "augru", description="How attention enters the second GRU."
        )
        auxiliary_loss: float = Field(1.0, ge=0, description="The weight of the auxiliary loss.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.extract = Recurrent(layers.GRUCell(self.item_width), rescale=True)
        self.supervise = NextClickLoss(self.options.auxiliary_loss)
        self.attention = opt.new_attention(self.options)
        self.evolve = Recurrent(CELLS[self.options.cell](self.item_width))

    def summarize(self, request: Request) -> Steps:
        return self.supervise(self.extract(request.clicks), request.clicks.values)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        states = context.summary
        _, weights = self.attention(candidates.items, states, return_weights=True)
        gated = states.with_values((states.values, tf.expand_dims(states.pick(weights), -1)))
        interest = self.evolve(gated).last()
        return Scores(self.logits(context, candidates, interest), {"history": weights})


class NextClickLoss(keras.layers.Layer):
    """In training, adds the loss of telling each state's next click from another row's click."""

    def __init__(self, weight: float) -> None:
        super().__init__()
        self.weight = weight

    def call(self, states: Steps, clicks: tf.Tensor, training: bool | None = None) -> Steps:
        if training and self.weight:
            # Half a batch away lie the clicks of an unrelated sample, unless one row fills it.
            far = tf.shape(clicks)[0] // 2
            positive, negative = (
                tf.reduce_sum(states.values * states.shifted(clicks, by), axis=-1)
                for by in (1, far)
            )
            is_other = tf.not_equal(states.shifted(states.rows, far), states.rows)
            losses = tf.nn.softplus(-positive) + tf.where(is_other, tf.nn.softplus(negative), 0)
            losses = tf.cast(tf.where(states.recency > 0, losses, 0), tf.float32)
            mean = replicas.count() * replicas.share_of_mean(states.sum(losses))
            self.add_loss(self.weight * mean)
        return states
