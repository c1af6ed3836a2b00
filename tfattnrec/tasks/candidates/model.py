"""The base of all models that score candidates."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from tfattnrec.backend import tf
from tfattnrec.protocol import ABOVE, ABOVE_COUNT
from tfattnrec.schema import REQUEST_SCOPES, UNKNOWN, Feature, Schema
from tfattnrec.tasks.candidates.request import Request, RequestBuilder
from tfattnrec.tasks.candidates.shelf import Shelf
from tfattnrec.tasks.candidates.slices import by_pairs
from tfattnrec.tasks.recommender import Recommender, Scores
from tfattnrec.tasks.rules import Tensors


class Search(NamedTuple):
    best: Callable[[Tensors, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
    """From requests without candidates and a number n: scores and places [B, n], best first."""
    scores: Callable[[Tensors], tf.Tensor]
    """From such requests, the scores of the whole shelf."""
    variables: Sequence[tf.Variable] = ()

    @classmethod
    def by_sorting(cls, scores: Callable[[Tensors], tf.Tensor]) -> "Search":
        return cls(lambda inputs, n: tf.math.top_k(scores(inputs), n), scores)


class CandidateModel(Recommender):
    """Gives scores [B, N] for N candidates that share one history.

    A subclass writes `score`. What does not depend on the candidate belongs in `encode_context`,
    and what does not depend on the user in `encode_candidates`.
    """

    pairs_at_once: ClassVar[int] = 1024
    """Some models run over the history for each candidate, so long lists are scored in slices."""

    request_builder: RequestBuilder

    class Options(Recommender.Options):
        user_embedding: bool = Field(True, description="Learn a vector for each user's id.")

    def __init__(self, schema: Schema, **options: Any) -> None:
        super().__init__(schema, **options)
        self.shelf = Shelf(schema)

    @property
    def features(self) -> list[Feature]:
        # No request names a session of the training log.
        learns_users = self.options.user_embedding and not self.schema.columns.positional
        unused = () if learns_users else self.schema.of("user")[:1]
        return [
            feature
            for feature in self.schema.features
            if feature not in unused and feature.scope not in ("member", "outcome")
        ]

    @property
    def clicks_read(self) -> int:
        """How many of the newest clicks can change a score."""
        return self.schema.history_length

    @property
    def why_no_probabilities(self) -> str | None:
        """For the manifest. None if its scores are click probabilities."""
        return (
            f"A {self.task_name} model learns only to order items. Its scores have no scale, and "
            "compare only within one request."
        )

    def encode_context(self, request: Request) -> Any:
        """Runs once per request."""
        return request

    def encode_candidates(self, request: Request) -> Any:
        """Runs once per candidate."""
        return request

    def score(self, context: Any, candidates: Any) -> Scores:
        raise NotImplementedError

    def finish(self, request: Request, logits: tf.Tensor) -> tf.Tensor:
        """The task's outputs, from the model's own logits in float32."""
        raise NotImplementedError

    def request(self, inputs: Tensors, training: bool | None) -> Request:
        """Sources are chosen last, as training may have hidden the user."""
        request = self.request_builder(inputs, self.embeddings, training=training)
        return request._replace(inputs=self.completed(request.inputs))

    def call(
        self,
        inputs: dict[str, Any],
        training: bool | None = None,
        return_attention: bool = False,
        with_details: bool = False,
        labels: tf.Tensor | None = None,
    ) -> Any:
        """Scores [B, N] and, if asked for, the model's named attention weights.

        With `labels`, the model's `further_loss` comes beside the scores, which never read them.
        It is made here, since only within a call does Keras tell the layers that they train.
        """
        request = self.request(inputs, training)
        scores = self.score(self.encode_context(request), self.encode_candidates(request))
        outputs = self.finish(request, tf.cast(scores.logits, tf.float32))
        if labels is not None:
            further = scores.further_loss if training else None
            return outputs, further(labels) if further else tf.constant(0.0)
        if not return_attention:
            return outputs
        named = scores.attention | (scores.details() if with_details else {})
        return outputs, {n: _for_each_candidate(x, tf.shape(outputs)[1]) for n, x in named.items()}

    def score_in_slices(
        self, inputs: Tensors, score: Callable[[Tensors], tf.Tensor] | None = None
    ) -> tf.Tensor:
        """As in inference, for any number of candidates. `score` may be this model, traced."""
        score = score or (lambda part: self(part, training=False))
        return by_pairs(score, inputs, self._per_candidate, self.pairs_at_once)

    def search(self, score: Callable[[Tensors], tf.Tensor], frozen: bool) -> Search:
        """Finds the best items on the shelf.

        Args:
            score: `score_in_slices`, traced once for all.
            frozen: The weights will not change, so what depends on them alone may be kept.
        """
        return Search.by_sorting(lambda inputs: score(self.with_whole_shelf(inputs)))

    def with_whole_shelf(self, inputs: Tensors) -> Tensors:
        """Every item as a candidate, with the candidate features of each row's first one."""
        rows = tf.tile(self.shelf.rows[None], [tf.shape(inputs["history"])[0], 1])
        keys = self._per_candidate[1:]
        features = {key: tf.repeat(inputs[key][:, :1], self.shelf.size, axis=1) for key in keys}
        count = tf.fill(tf.shape(rows)[:1], self.shelf.size)
        return inputs | features | {"candidates": rows, "candidate_count": count}

    def example_inputs(self) -> dict[str, tf.Tensor]:
        inputs = {
            "user": tf.constant([UNKNOWN]),
            "time": tf.constant([1], tf.int64),
            "candidates": tf.constant([[UNKNOWN]]),
            "history": tf.constant([[UNKNOWN]]),
            "history_length": tf.constant([1]),
            "history_labels": tf.constant([[1]]),
            "history_times": tf.constant([[0]], tf.int64),
        }
        if self.schema.columns.slot:
            inputs |= {ABOVE: tf.constant([[UNKNOWN]]), ABOVE_COUNT: tf.constant([1])}
        for feature in self.schema.of(*REQUEST_SCOPES):
            shape = [1] if feature.scope == "context" else [1, 1]
            shape += [] if feature.kind == "categorical" else [feature.words or feature.size]
            inputs[feature.key] = tf.fill(shape, UNKNOWN if feature.is_text else 0.0)
        return self.completed(inputs)

    @property
    def _per_candidate(self) -> list[str]:
        return ["candidates", *(feature.key for feature in self.schema.of("candidate"))]


def of_heads(heads: tf.Tensor) -> Tensors:
    """The named weights of several heads [..., H, T] over the history."""
    return {"history": tf.reduce_mean(heads, axis=-2), "history_heads": heads}


def _for_each_candidate(weights: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
    shape = tf.tensor_scatter_nd_update(tf.shape(weights), [[1]], [candidates])
    return tf.ensure_shape(tf.broadcast_to(weights, shape), [None, None, *weights.shape[2:]])
