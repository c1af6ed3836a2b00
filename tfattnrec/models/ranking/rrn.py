from typing import Any

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import Recurrent
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import register
from tfattnrec.protocol import ABSENT
from tfattnrec.schema import Schema
from tfattnrec.tasks.ranking import Request


@register("rrn")
class RRN(TimeAwareModel):
    """Recurrent Recommender Network: an LSTM over days or weeks, not over single clicks.

    Wu et al., "Recurrent Recommender Networks" (WSDM 2017), in the form that Yu et al. (IJCAI 2019)
    give it as a baseline for `sli-rec`. With candidate e:

        p = the mean of the clicked items, for each period that has a click
        interest = the last state of LSTM(p) + the mean of all clicked items
        logit = MLP([interest, e, other features])

    When to use:
        When tastes drift over weeks, and the order within a day is noise or is not known. Periods
        begin at midnight UTC, and weeks on a Thursday, as Unix time does.

    Without times:
        Each click is a period of its own. The request's time is not read.

    Departures:
        - The static user factor is the mean of the clicks, which a new user has too.
          `user_embedding=true` adds the paper's vector for each user's id.
        - Items have static factors only, and no LSTM of their own.
    """

    class Options(TimeAwareModel.Options):
        period: int = Field(86_400, gt=0, description="Its length in seconds. A week is 604800.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.lstm = Recurrent(keras.layers.LSTMCell(self.item_width), rescale=True)

    def summarize(self, request: Request) -> tf.Tensor:
        clicks = request.clicks
        times = request.times.of(clicks)
        period = times // self.options.period
        starts = tf.equal(times, ABSENT) | tf.not_equal(period, clicks.shifted(period, -1))
        _, periods = clicks.split(starts)
        return self.lstm(periods).last() + clicks.mean()
