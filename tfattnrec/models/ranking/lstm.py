from typing import Any, Literal

from tfattnrec.backend import keras, tf
from tfattnrec.layers import FusionGate, Recurrent
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context, HistoryModel
from tfattnrec.models.ranking.time_aware_model import LogTimeModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import Request


@register("lstm")
class LSTM(HistoryModel):
    """An LSTM over the clicks: order, but neither times nor attention.

    Hochreiter and Schmidhuber's cell, as Yu et al. (IJCAI 2019) use it as a baseline for `sli-rec`.
    With clicked items x and candidate e:

        logit = MLP([the last state of LSTM(x), e, other features])

    When to use:
        To learn whether the order of clicks matters in your log: compare it with `embedding-mlp`.
    """

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.lstm = Recurrent(keras.layers.LSTMCell(self.item_width), rescale=True)

    def summarize(self, request: Request) -> tf.Tensor:
        return self.lstm(request.clicks).last()


@register("lstm-plus-plus")
class LSTMPlusPlus(LogTimeModel):
    """LSTM++: `lstm` and `a2svd`, mixed by SLi-Rec's gate.

    Yu et al., "Adaptive User Modeling with Long and Short-Term Preferences for Personalized
    Recommendation" (IJCAI 2019). With clicked items x and candidate e:

        short = the last state of LSTM(x)
        long = sum of softmax(w . tanh(W x + b)) * x
        alpha = sigmoid(w' . [short, long, e, log time since the last click] + b')
        logit = MLP([alpha * short + (1 - alpha) * long, e, other features])

    When to use:
        For SLi-Rec's mix of recent and lasting interests, with an LSTM that runs once for a request
        and not for each candidate.

    Without times:
        If `time` or `history_times` is absent, a learned number stands for the logarithm.

    Weights:
        - `history` [B, N, T]: those of the long-term part. They add up to 1.
        - `long_term_share` [B, N]: 1 - alpha.
    """

    class Options(LogTimeModel.Options):
        attention: Literal["additive", "none"] = opt.attention("additive")
        attention_units: opt.Units = opt.attention_units(32)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.lstm = Recurrent(keras.layers.LSTMCell(self.item_width), rescale=True)
        self.attention = opt.new_pooling(self.options)
        self.encode_gap, self.fusion = self.new_time_encoding(1, None), FusionGate()

    def summarize(self, request: Request) -> tuple[tf.Tensor, ...]:
        clicks = request.clicks
        seconds = request.times.since_last(clicks)
        gap, short = self.encode_gap(seconds), self.lstm(clicks).last()
        return short, *self.attention(clicks, return_weights=True), gap, seconds

    def score(self, context: Context, candidates: Candidates) -> Scores:
        short, long, weights, gap, seconds = context.summary
        interest, alpha = self.fusion([short, long, candidates.items, gap], return_weights=True)
        attention = {"history": weights[:, None], "long_term_share": 1 - alpha[..., 0]}
        logits = self.logits(context, candidates, interest)
        return Scores(logits, attention, lambda: {"seconds_since_click": seconds[:, None]})
