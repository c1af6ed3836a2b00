"""Models whose score is a dot product, so that one matrix product scores the whole catalogue."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tfattnrec.backend import tf, tfrs
from tfattnrec.schema import UNKNOWN
from tfattnrec.tasks.candidates import Request
from tfattnrec.tasks.candidates.graphs import Shared
from tfattnrec.tasks.candidates.model import Search
from tfattnrec.tasks.recommender import Scores, Validation
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.top_k.model import TopKModel


class Query(NamedTuple):
    vector: tf.Tensor
    """[B, D]"""
    attention: dict[str, tf.Tensor]
    """Named weights [B, ...]."""


class DotProductModel(TopKModel):
    """A subclass writes `query`, and `item_vectors` if those are not the items' embeddings.

    Candidates may also be of shape [N], and are then the same for all rows.
    """

    def query(self, request: Request) -> Query:
        raise NotImplementedError

    def item_vectors(self, rows: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        """[..., D], for catalogue rows of any shape."""
        return self.embeddings.joined(rows, "item", training)

    # The two sides of the product, each with one more number for popularity.

    def encode_context(self, request: Request) -> Query:
        vector, attention = self.query(request)
        if (taste := self.circumstances(request, vector.shape[-1])) is not None:
            vector += taste
        own, counted = self.shares(request)
        return Query(tf.concat([own * self.scaled_query(vector), counted], axis=-1), attention)

    def encode_candidates(self, request: Request) -> tf.Tensor:
        return self._encode_items(request.inputs["candidates"])

    def scaled_query(self, vector: tf.Tensor) -> tf.Tensor:
        return tf.cast(vector, tf.float32)

    def scaled_items(self, vectors: tf.Tensor) -> tf.Tensor:
        return tf.cast(vectors, tf.float32)

    def score(self, context: Query, candidates: tf.Tensor) -> Scores:
        attention = {name: weights[:, None] for name, weights in context.attention.items()}
        return Scores(tf.linalg.matvec(candidates, context.vector), attention)

    def finish(self, request: Request, logits: tf.Tensor) -> tf.Tensor:
        return logits

    def call(
        self,
        inputs: dict[str, Any],
        training: bool | None = None,
        return_attention: bool = False,
        with_details: bool = False,
        labels: tf.Tensor | None = None,
        multiply: bool = True,
    ) -> Any:
        """For shared candidates, `multiply=False` gives the two sides, [B, D] and [N, D]."""
        if inputs["candidates"].shape.rank != 1:
            return super().call(inputs, training, return_attention, with_details, labels)
        if return_attention:
            raise ValueError("Attention weights need candidates for each row, of shape [B, N].")
        # An id that is dropped here would be wrong for every row at once.
        items = self._encode_items(inputs["candidates"], training=False)
        queries = self._encode_request(inputs, training)
        return tf.matmul(queries, items, transpose_b=True) if multiply else (queries, items)

    def score_shelf(self, inputs: Tensors) -> tf.Tensor:
        return self(inputs | {"candidates": self.shelf.rows}, training=False)

    def search(self, score: Callable[[Tensors], tf.Tensor], frozen: bool) -> Search:
        """Frozen, the items' vectors are computed once, and kept in TFRS' exact index."""
        if not frozen:
            return Search.by_sorting(self.score_shelf)
        index = tfrs.layers.factorized_top_k.BruteForce()
        index.index(self._encode_items(self.shelf.rows, training=False))
        queries = Shared(partial(self._encode_request, training=False), self.example_inputs())

        def scores(inputs: Tensors) -> tf.Tensor:
            items = self._encode_items(self.shelf.rows, training=False)
            return tf.matmul(queries(inputs), items, transpose_b=True)

        return Search(lambda inputs, n: index(queries(inputs), k=n), scores, index.weights)

    @property
    def validation(self) -> Validation:
        return super().validation._replace(samples=sys.maxsize)

    def _encode_request(self, inputs: Tensors, training: bool | None) -> tf.Tensor:
        inputs = inputs | {"candidates": tf.fill([tf.shape(inputs["history"])[0], 1], UNKNOWN)}
        return self.encode_context(self.request(inputs, training)).vector

    def _encode_items(self, rows: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        vectors = self.scaled_items(self.item_vectors(rows, training))
        return tf.concat([vectors, self.popularity(rows)[..., None]], axis=-1)
