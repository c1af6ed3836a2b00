from datetime import datetime, timezone
from typing import Any, Literal

import numpy as np
from pydantic import Field

from tfattnrec.backend import keras, tf
from tfattnrec.errors import InputError
from tfattnrec.layers import Convolution, Steps
from tfattnrec.layers.steps import take
from tfattnrec.models import options as opt
from tfattnrec.models.registry import register
from tfattnrec.schema import PADDING, Calendar, Feature, Schema
from tfattnrec.tasks import Scores
from tfattnrec.tasks.ranking import RankingModel, Request
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.sources import SOURCES, numbered

HOUR = 3600
_MASKED = -1e9


@register("dadm")
class DADM(RankingModel):
    """Dynamic attention deep model: one network for each recent day, and attention over them.

    After Wang et al., "Dynamic Attention Deep Model for Article Recommendation by Learning Human
    Editors' Demonstration" (KDD 2017). Network k learns from the day k days before the newest
    training day, and the attention learns from that newest day alone:

        o_k = relu(W_k [TextCNN_k(the item's texts), other features])
        y_k = sigmoid(w_k . o_k + b_k)
        a = softmax over k of (speciality_k(o_k) + gamma * timeliness_k(o_k))
        probability = sum of a_k * y_k

    When to use:
        When what gets picked changes from day to day, as with editors' choice from a daily pool
        of articles. It needs times, but no user. Declare a text as `--item-feature title:text`.

    Weights:
        - `days` [B, N, K]: a, newest first. A day without events has none.

    What we chose:
        - Days are counted back from the last training event. The oldest network also learns from
          all events before its day, so none is wasted.
        - All networks train in one pass, each sample reaching only its own day's. They share the
          embeddings, which the attention's day does not change.
        - Speciality and timeliness are both linear in o_k. At a warm start the first moves back
          with its network, and the second stays with its age.
        - The convolution reads words, or characters in scripts without spaces. If there are users,
          the means of their clicks and non-clicks are features too.
    """

    needs = ("clock",)
    source_kind = "days"

    class Options(RankingModel.Options):
        user_embedding: bool = RankingModel.Options.option("user_embedding", False)
        attention: Literal["linear", "none"] = opt.attention("linear")
        days: int = Field(7, gt=0, le=64, description="How many networks are mixed.")
        day_hours: int = Field(24, gt=0, description="Longer days suit a log with few events.")
        factors: Literal["both", "speciality", "timeliness"] = Field(
            "both", description="What the attention adds up."
        )
        gamma: float = Field(1.0, gt=0, description="The weight of timeliness.")
        mixture: Literal["all", "newest"] = Field("all", description="Which networks are asked.")
        state_dim: int = Field(64, gt=0, le=4096, description="The width of o.")
        filters: int = opt.filters(32)
        window: int = opt.window(3)

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        options, count = self.options, self.options.days
        assert schema.calendar is not None
        self._calendar, self._day = schema.calendar, options.day_hours * HOUR
        ages = np.minimum(np.array(schema.calendar.hours) // options.day_hours, count)
        self._has_events = np.isin(np.arange(1, count + 1), ages)
        if not self._has_events.any():
            raise InputError(
                f"dadm needs two days to train on, but the training part spans under "
                f"{options.day_hours} hours. Use a longer log, or set `day_hours` lower."
            )
        self._texts = [feature for feature in schema.of("item") if feature.kind == "text"]
        self.convolutions = [
            Convolution(count * options.filters, options.window, "relu") for _ in self._texts
        ]
        self.hidden = _per_day(count, options.state_dim, "relu")
        self.output_layer = _per_day(count, 1)
        self.mix = _Mixture(options)

    @property
    def attends(self) -> bool:
        return self.options.mixture == "all" and super().attends

    def choose_sources(self, inputs: Tensors) -> tf.Tensor:
        newest = np.arange(self.options.days) == self._has_events.argmax()
        return numbered(newest if self.options.mixture == "newest" else self._has_events, inputs)

    def names(self, inputs: Tensors) -> Tensors:
        dates = [_date(self._calendar, self._day, age + 1) for age in range(self.options.days)]
        return {"days": tf.where(inputs[SOURCES] != PADDING, dates, "")}

    def score(self, context: Request, candidates: Request) -> Scores:
        inputs, count = context.inputs, self.options.days
        items = candidates.item_vectors
        means = [steps.mean()[:, None] for steps in (context.clicks, context.skips)]
        of_request = tf.concat([*context.context.values(), context.activity], axis=-1)[:, None]
        shared = [items, *candidates.impressions.values(), candidates.prior]
        shared += [items * mean * self.item_width**0.5 for mean in means]
        shared += [of_request + tf.zeros_like(items[..., :1])]
        parts = [tf.repeat(tf.concat(shared, axis=-1)[:, :, None], count, axis=2)]
        parts += map(self._read, self._texts, self.convolutions, [inputs] * len(self._texts))
        states = self.hidden(tf.concat(parts, axis=-1))
        ages = tf.clip_by_value((self._calendar.end - inputs["time"]) // self._day, 0, count)
        logits, weights = self.mix(
            tf.cast(self.output_layer(states)[..., 0], tf.float32),
            tf.cast(states, tf.float32),
            self.offset(context),
            inputs[SOURCES] != PADDING,
            tf.cast(ages, tf.int32),
        )
        return Scores(logits, {"days": weights})

    def warm_start(self, earlier: "DADM") -> "DADM":
        """Networks move back by the days that have passed. A new day's starts as the newest."""
        super().warm_start(earlier)
        passed = max(round((self._calendar.end - earlier._calendar.end) / self._day), 0)
        before = np.maximum(np.arange(self.options.days) - passed, 0)
        for weights in (
            w for x in (self.hidden, self.output_layer, self.mix.speciality) for w in x.weights
        ):
            weights.assign(weights.numpy()[before])
        for weights in (w for convolution in self.convolutions for w in convolution.weights):
            by_day = np.split(weights.numpy(), self.options.days, axis=-1)
            weights.assign(np.concatenate([by_day[day] for day in before], axis=-1))
        return self

    def _read(self, text: Feature, convolution: Convolution, inputs: Tensors) -> tf.Tensor:
        """[B, N, K, F]. Each distinct item is read once."""
        distinct, places = tf.unique(tf.reshape(inputs["candidates"], [-1]))
        words = self.embeddings.encoded(text, distinct)
        steps = Steps.pack(words, words != PADDING)
        vectors = self.embeddings.of_ids(text.key, steps.values) * self.embedding_width**0.5
        found = take(convolution(steps.with_values(vectors)).max(), places)
        rows, candidates = tf.unstack(tf.shape(inputs["candidates"]))
        return tf.reshape(found, [rows, candidates, self.options.days, self.options.filters])


class _Mixture(keras.layers.Layer):
    """Mixes the networks' probabilities. Logits [B, N, K] are relative to `offset` [B, N]."""

    def __init__(self, options: Any) -> None:
        super().__init__(dtype="float32")
        self.speciality, self.timeliness = (
            _per_day(options.days, 1, kernel_initializer="zeros", dtype="float32") for _ in range(2)
        )
        attends = options.attention != "none" and options.mixture == "all"
        factors = {"speciality": 1.0, "timeliness": options.gamma} if attends else {}
        self._factors = {
            name: x for name, x in factors.items() if options.factors in ("both", name)
        }

    def call(
        self,
        logits: tf.Tensor,
        states: tf.Tensor,
        offset: tf.Tensor,
        mask: tf.Tensor,
        ages: tf.Tensor,
        training: bool | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        scores, frozen = tf.zeros_like(logits), tf.stop_gradient(logits) + offset[..., None]
        for name, factor in self._factors.items():
            scores += factor * getattr(self, name)(tf.stop_gradient(states))[..., 0]
        shares = tf.nn.log_softmax(tf.where(mask[:, None], scores, _MASKED))
        yes, no = (tf.reduce_logsumexp(shares - tf.nn.softplus(x), -1) for x in (-frozen, frozen))
        mixed = tf.where(tf.reduce_any(mask, -1, keepdims=True), yes - no - offset, 0.0)
        if training:
            own = tf.reduce_sum(logits * tf.one_hot(ages - 1, logits.shape[-1])[:, None], -1)
            mixed = tf.where(ages[:, None] > 0, own, mixed)
        return mixed, tf.where(mask[:, None], tf.exp(shares), 0.0)


def _per_day(
    days: int, units: int, activation: str | None = None, **more: Any
) -> keras.layers.Layer:
    """A dense layer for each day, whose weights have the day as their first axis."""
    more.setdefault("kernel_initializer", keras.initializers.VarianceScaling(days))
    return keras.layers.EinsumDense("bnkd,kdu->bnku", (None, days, units), activation, "ku", **more)


def _date(calendar: Calendar, day: int, age: int) -> str:
    """Of the day's end, in UTC."""
    end = datetime.fromtimestamp(calendar.end - age * day, timezone.utc)
    return end.strftime("%Y-%m-%d" if day >= 24 * HOUR else "%Y-%m-%d %H:%M")
