from typing import Any

from tfattnrec.backend import tf
from tfattnrec.layers import Recurrent, TimeLSTMCell
from tfattnrec.models.ranking.time_aware_model import LogTimeModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.ranking import Request


@register("t-lstm")
class TLSTM(LogTimeModel):
    """Time-LSTM: a gate lets a click in according to how long it was until the next one.

    Zhu et al., "What to Do Next: Modeling User Behaviors by Time-LSTM" (IJCAI 2017), the first of
    its three forms. With D_k the logarithm of the time from click k to the next one, or to the
    request:

        T = sigmoid(W x_k + sigmoid(w D_k + b) + b')
        c = f * c + i * T * tanh(Wc x_k + Uc h + bc)
        logit = MLP([the last state, e, other features])

    When to use:
        When time gaps matter and serving must be cheap: its LSTM runs once for a request.

    Without times:
        An unknown gap has a learned vector of its own.

    Departures:
        - Gaps are logarithms, as in SLi-Rec's comparison, and the output gate sees them encoded.
        - The LSTM has no peepholes.
    """

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.encode_gap = self.new_time_encoding(self.item_width, "sigmoid")
        self.lstm = Recurrent(TimeLSTMCell(self.item_width), rescale=True)

    def summarize(self, request: Request) -> tf.Tensor:
        clicks = request.clicks
        gaps = self.encode_gap(request.times.until_next(clicks))
        return self.lstm(clicks.with_values((clicks.values, gaps))).last()
