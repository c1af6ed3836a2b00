from typing import Any

from tfattnrec.backend import tf
from tfattnrec.layers import Recurrent, TimeAwareRNNCell
from tfattnrec.models.ranking.time_aware_model import LogTimeModel
from tfattnrec.models.registry import register
from tfattnrec.schema import Schema
from tfattnrec.tasks.ranking import Request


@register("ca-rnn")
class CARNN(LogTimeModel):
    """Context-aware RNN: the time between clicks changes how the state is carried over.

    Liu et al., "Context-aware Sequential Recommendation" (ICDM 2016), in the form that Yu et al.
    (IJCAI 2019) give it as a baseline for `sli-rec`. With D_k the logarithm of the time from click
    k to the next one, or to the request:

        h_k = tanh(W x_k + U (tanh(w D_k + b) * h_k-1) + b')
        logit = MLP([the last h, e, other features])

    When to use:
        As the smallest model that reads time gaps.

    Without times:
        An unknown gap has a learned vector of its own.

    Departures:
        - Liu et al. pick U by the gap's bucket, and W by the context. Here the gap scales the
          state, and a past event's context enters as a history feature.
    """

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.encode_gap = self.new_time_encoding(self.item_width)
        self.rnn = Recurrent(TimeAwareRNNCell(self.item_width), rescale=True)

    def summarize(self, request: Request) -> tf.Tensor:
        clicks = request.clicks
        gaps = self.encode_gap(request.times.until_next(clicks))
        return self.rnn(clicks.with_values((clicks.values, gaps))).last()
