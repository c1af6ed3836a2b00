"""What models that read times share: they are also trained for requests that give none."""

from typing import Any

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import TimeEncoding
from tfattnrec.models.ranking.history_model import Context, HistoryModel
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates.times import Times
from tfattnrec.tasks.ranking import Request


class TimeAwareModel(HistoryModel):
    """A subclass reads `request.times` in `summarize`, where any of them may be unknown."""

    class Options(HistoryModel.Options):
        time_dropout: float = Field(
            0.1,
            gt=0,
            lt=1,
            description="The share of training samples without a request time. Half of those "
            "have no history times either.",
        )

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.drop_times = _TimeDropout(self.options.time_dropout)

    def encode_context(self, request: Request) -> Context:
        return super().encode_context(request._replace(times=self.drop_times(request.times)))


class LogTimeModel(TimeAwareModel):
    """For models that read the logarithms of elapsed times."""

    class Options(TimeAwareModel.Options):
        time_unit: float = Field(3600, gt=0, description="The seconds whose logarithm is 0.")
        time_floor: float = Field(1, gt=0, description="Fewer seconds count as this many.")

    def new_time_encoding(self, units: int, activation: str | None = "tanh") -> TimeEncoding:
        return TimeEncoding(units, self.options.time_unit, self.options.time_floor, activation)


class _TimeDropout(keras.layers.Layer):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def call(self, times: Times, training: bool | None = None) -> Times:
        if not training:
            return times
        draws = tf.random.uniform(tf.shape(times.now))
        return times.hidden(now=draws < self.rate, history=draws < self.rate / 2)
