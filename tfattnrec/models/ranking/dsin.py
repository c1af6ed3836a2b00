from typing import Any, Literal, NamedTuple

from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.layers import PositionEncoding, Recurrent, SelfAttention, Steps, TransformerBlock
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import register
from tfattnrec.protocol import ABSENT
from tfattnrec.schema import Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import Request

UNTIMED_SESSION = 5


class Sessions(NamedTuple):
    members: Steps
    """The clicks, with a row for each session."""
    interests: dict[str, Steps]
    """A step for each session: before the Bi-LSTM, and after it."""
    weights: tf.Tensor


@register("dsin")
class DSIN(TimeAwareModel):
    """Deep Session Interest Network: sums up each session, then attends to the sessions.

    Feng et al., "Deep Session Interest Network for Click-Through Rate Prediction" (IJCAI 2019). A
    session ends where more than `session_gap` passes between two clicks. With the clicks Q_k of
    session k, and candidate e:

        I_k = mean of Transformer(Q_k + bias encoding)
        H = Bi-LSTM(I)
        U_I = sum of softmax(I_k . (W e)) * I_k, and U_H likewise from H
        logit = MLP([U_I, U_H, e, other features])

    When to use:
        When users come in visits that each have one purpose, so that what was clicked together
        matters. The model cuts the sessions, and a request carries plain events.

    Without times:
        Every five clicks, counted from the newest, are a session. The request's time is not read.

    Weights:
        - `history` [B, N, T]: the weights of U_I, each shared equally among its session's clicks.
          They add up to 1.
        - `history_states` [B, N, T]: the same for U_H.
        - `history_within` [B, N, T, H, T]: each click's weights over its session.

    Departures:
        - No session is dropped or cut short. `history_length` alone limits the clicks.
        - Sessions are numbered from the newest, so that the running one always has the same bias.
        - The LSTM has no peepholes.
    """

    class Options(TimeAwareModel.Options):
        attention: opt.Scorer = opt.attention("bilinear")
        attention_units: opt.Units = opt.attention_units(64, 16)
        heads: int = opt.heads(8)
        session_gap: float = Field(1800, ge=0, description="The seconds that end a session.")
        encoding: Literal["bias", "position"] = Field(
            "bias", description="Learned biases, or fixed sines for the place in a session."
        )
        bilstm: bool = Field(True, description="Run the Bi-LSTM, and use U_H.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, width = self.options, self.item_width
        if options.encoding == "bias":
            self.session_bias, self.place_bias = (
                PositionEncoding(1, schema.history_length) for _ in range(2)
            )
            self.unit_bias = PositionEncoding(width, 1)
        else:
            self.waves = PositionEncoding(width)
        uniform = options.attention == "none"
        self.block = TransformerBlock(
            SelfAttention(options.heads, scale=width**-0.5, uniform=uniform), rescale=True
        )
        self.lstms = [
            Recurrent(keras.layers.LSTMCell((width + 1) // 2), reverse, rescale=True)
            for reverse in ((False, True) if options.bilstm else ())
        ]
        self.attentions = [opt.new_attention(options) for _ in range(1 + options.bilstm)]

    def summarize(self, request: Request) -> Sessions:
        clicks = request.clicks
        gaps = request.times.since_previous(clicks)
        starts = tf.where(
            tf.equal(gaps, ABSENT),
            tf.equal((clicks.recency + 1) % UNTIMED_SESSION, 0),
            tf.cast(gaps, tf.float64) > self.options.session_gap,
        )
        members, sessions = clicks.split(starts)
        encoded = members.with_values(members.values + self._encoding(members, sessions))
        mixed, weights = self.block(encoded, return_weights=True)
        interests = {"history": sessions.with_values(mixed.mean())}
        if self.lstms:
            states = tf.concat([lstm(interests["history"]).values for lstm in self.lstms], axis=-1)
            interests["history_states"] = sessions.with_values(states[:, : self.item_width])
        return Sessions(members, interests, clicks.pad(weights.values))

    def score(self, context: Context, candidates: Candidates) -> Scores:
        members, interests, within = context.summary
        pooled, weights = [], {"history_within": within[:, None]}
        for attention, (name, sessions) in zip(self.attentions, interests.items(), strict=True):
            interest, of_sessions = attention(candidates.items, sessions, return_weights=True)
            shares = sessions.pick(of_sessions) / tf.cast(members.lengths[:, None], interest.dtype)
            pooled.append(interest)
            weights[name] = context.clicks.lay_out(members.spread(shares))

        def details() -> dict[str, tf.Tensor]:
            numbers = members.spread(interests["history"].places + 1)
            return {"history_session": context.clicks.pad(numbers)[:, None]}

        return Scores(self.logits(context, candidates, *pooled), weights, details)

    def _encoding(self, members: Steps, sessions: Steps) -> tf.Tensor:
        if self.options.encoding == "position":
            return self.waves(members.places) * self.item_width**-0.5
        of_session = members.spread(self.session_bias(sessions.recency))
        return of_session + self.place_bias(members.places) + self.unit_bias(tf.constant([0]))
