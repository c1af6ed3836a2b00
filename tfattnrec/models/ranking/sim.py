from typing import Any, Literal, NamedTuple

from pydantic import Field

from tfattnrec import layers
from tfattnrec.backend import keras, tf
from tfattnrec.layers.mlp import run_stack
from tfattnrec.models import options as opt
from tfattnrec.models.ranking.history_model import Candidates, Context
from tfattnrec.models.ranking.time_aware_model import TimeAwareModel
from tfattnrec.models.registry import register
from tfattnrec.schema import UNKNOWN, Feature, Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.candidates import of_heads
from tfattnrec.tasks.ranking import Request

AGE_WIDTH = 8


class Summary(NamedTuple):
    short_term: tf.Tensor
    """[B, D]"""
    ages: tf.Tensor
    """[R]"""
    codes: tuple[tf.Tensor, layers.Steps] | None
    """What a hard search compares: the candidates' and the clicks'."""


@register("sim")
class SIM(TimeAwareModel):
    """Search-based Interest Model: finds the clicks that bear on the candidate, then attends.

    Pi et al., "Search-based User Interest Modeling with Lifelong Sequential Behavior Data for
    Click-Through Rate Prediction" (CIKM 2020). With clicked items x, candidate e and heads h:

        q_h = [e, 0] + W_h e
        soft search    the top_k clicks by [x, 0] . (sum of q_h)
        hard search    the newest top_k clicks that share the candidate's `search_by`
        z = [x, embedding(t_request - t)], for each click found
        long_h = sum of softmax(z . q_h / sqrt(width of z)) * z
        logit = MLP([each long_h, each e * long_h, mean of the newest clicks, e, other features])

    When to use:
        With a `history_length` of hundreds or more. A click that is not found costs a candidate
        one dot product, where `din` runs a network on it.

    Inputs:
        `search_by` takes a categorical item feature. A candidate whose value is unknown finds
        nothing. Of equally relevant clicks, either search takes the newest.

    Without times:
        If `time` or `history_times` is absent, a click's place from the end stands for its age,
        with embeddings of its own.

    Weights:
        - `history_heads` [B, N, H, T]: the softmax of each head, and 0 at clicks not found.
        - `history` [B, N, T]: their mean over the heads.

    Departures:
        - The paper gives the soft search weights of its own, and trains them by an auxiliary
          network over the whole history. Here it ranks by the attention's own scores, less their
          ages, so the one loss trains both and no gradient passes a click that was not found.
        - With `attention=none` the search stays, by x . e, and the clicks found are averaged.
        - The paper reads the short term with DIEN. Here it is a mean, which costs a candidate
          nothing, and the search covers those clicks too.
        - The final network also gets e times the item's part of each long_h.
        - Ages fall in buckets that double from one minute.
    """

    class Options(TimeAwareModel.Options):
        attention: Literal["scaled-dot", "none"] = opt.attention("scaled-dot")
        heads: int = opt.heads(2)
        top_k: int = Field(20, gt=0, description="How many clicks the search finds.")
        search_by: str | None = Field(
            None, description="The item feature of a hard search. Without one, the search is soft."
        )
        window: int = Field(10, gt=0, description="How many of the newest clicks are short-term.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        column, uniform = self.options.search_by, self.options.attention == "none"
        among = [feature for feature in schema.of("item") if feature.kind == "categorical"]
        what = "categorical item feature"
        self._by = None if column is None else opt.named_feature("search_by", column, among, what)
        self.find = (layers.HardSearch if self._by else layers.SoftSearch)(self.options.top_k)
        self.encode_age = layers.TimeBucketEncoding(AGE_WIDTH)
        self.heads, self.width = 1 if uniform else self.options.heads, self.item_width + AGE_WIDTH
        self.to_queries = None if uniform else keras.layers.Dense(self.heads * self.width)
        self.attention = layers.UniformAttention() if uniform else layers.ScaledDotAttention()

    def summarize(self, request: Request) -> Summary:
        clicks = request.clicks
        newest = clicks.select(clicks.recency < self.options.window)
        codes = self._codes(request, self._by) if self._by else None
        return Summary(newest.mean(), request.times.ages(clicks), codes)

    def score(self, context: Context, candidates: Candidates) -> Scores:
        clicks, summary, items = context.clicks, context.summary, candidates.items
        queries = self._queries(items)  # [B, N, H, width]
        wanted = tf.reduce_sum(queries[..., : self.item_width], axis=2)
        found = self.find(*(summary.codes or (wanted, clicks)))

        ages = self.encode_age(found.take(summary.ages).values, found.take(clicks.recency).values)
        keys = found.take(clicks.values)
        keys = keys.with_values(tf.concat([keys.values, ages], axis=-1))
        long_term, weights = self.attention(
            tf.reshape(queries, [-1, self.heads, self.width]), keys, return_weights=True
        )

        long_term = tf.unstack(tf.reshape(long_term, tf.shape(queries)), self.heads, axis=2)
        matches = [items * head[..., : self.item_width] for head in long_term]
        logits = self.logits(context, candidates, summary.short_term, *long_term, *matches)
        shape = tf.concat([tf.shape(queries)[:3], tf.shape(clicks.mask)[1:]], axis=0)
        heads = tf.reshape(found.line_up(weights), shape)
        return Scores(logits, of_heads(heads))

    def _queries(self, items: tf.Tensor) -> tf.Tensor:
        own = tf.expand_dims(tf.pad(items, [[0, 0], [0, 0], [0, AGE_WIDTH]]), 2)
        if self.to_queries is None:
            return own
        return own + tf.stack(tf.split(run_stack([self.to_queries], items), self.heads, -1), 2)

    def _codes(self, request: Request, feature: Feature) -> tuple[tf.Tensor, layers.Steps]:
        of_candidates, of_clicks = (
            tf.expand_dims(self.embeddings.encoded(feature, rows), -1)
            for rows in (
                request.inputs["candidates"],
                request.clicks.pick(request.inputs["history"]),
            )
        )
        # Two unknown values are not the same one.
        of_candidates = tf.where(of_candidates > UNKNOWN, of_candidates, -1)
        return of_candidates, request.clicks.with_values(of_clicks)
