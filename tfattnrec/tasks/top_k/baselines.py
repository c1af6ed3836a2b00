"""Lists that need no model. A model is worth serving only if it beats them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from tfattnrec.backend import tf
from tfattnrec.tasks.candidates import CandidateSamples
from tfattnrec.tasks.candidates.shelf import NOWHERE, Shelf
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.top_k.contest import contest
from tfattnrec.tasks.top_k.evaluation import rank_targets

WINDOW = 20
"""Two clicks occur together if one is among this many before the other."""

MAX_PAIRS = 20_000_000
"""Past this many pairs of items, the half that occurred together least is forgotten."""


def baselines(
    predictions: pd.DataFrame, training: CandidateSamples, test: CandidateSamples
) -> dict[str, pd.DataFrame]:
    """`popularity` orders items by their training clicks.

    `co_occurrence` sums an item's similarities to the newest clicks, the n-th newest with the
    weight 1 / n. Popularity breaks its ties.
    """
    shelf, protocol = Shelf(training.schema), training.schema.protocol
    popularity = (shelf.clicks / shelf.clicks.max()).astype(np.float32)
    similar = _similarities(training, shelf)

    def ranked(score_shelf: Callable[[Tensors], np.ndarray]) -> pd.DataFrame:
        def of_batch(inputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            scores = tf.constant(score_shelf(inputs), tf.float32)
            if protocol.test_negatives:
                columns = tf.maximum(shelf.places(inputs["candidates"]), 0)
                scores = tf.gather(scores, columns, batch_dims=1)
            return contest(scores, inputs, shelf, protocol)

        return rank_targets(of_batch, test)

    return {
        "popularity": ranked(lambda inputs: np.tile(popularity, [len(inputs["history"]), 1])),
        "co_occurrence": ranked(
            lambda inputs: (_recent_clicks(inputs, shelf) @ similar).toarray() + 1e-6 * popularity
        ),
    }


def _similarities(training: CandidateSamples, shelf: Shelf) -> sparse.csr_matrix:
    """[I, I]: how often two items occur together, over the root of the product of their clicks."""
    together = sparse.csr_matrix((shelf.size, shelf.size), dtype=np.float32)
    for inputs, *_ in training.batches(2**16):
        targets = shelf.places(inputs["candidates"][:, 0]).numpy()
        count = len(targets)
        chosen = (np.ones(count, np.float32), (targets, np.arange(count)))
        together += sparse.csr_matrix(chosen, (shelf.size, count)) @ _recent_clicks(inputs, shelf)
        if together.nnz > MAX_PAIRS:
            together.data[together.data <= np.median(together.data)] = 0
            together.eliminate_zeros()
    scale = sparse.diags(np.maximum(shelf.clicks, 1).astype(np.float32) ** -0.5)
    return (scale @ (together + together.T) @ scale).tocsr()


def _recent_clicks(inputs: Tensors, shelf: Shelf) -> sparse.csr_matrix:
    """[B, I]: the weights of each history's newest clicks."""
    places = shelf.seen(inputs).numpy()
    clicked = (places != NOWHERE) & (np.asarray(inputs["history_labels"]) != 0)
    ages = np.cumsum(clicked[:, ::-1], axis=1)[:, ::-1]
    at = np.nonzero(clicked & (ages <= WINDOW))
    weights = (1 / ages[at]).astype(np.float32)
    return sparse.csr_matrix((weights, (at[0], places[at])), (len(places), shelf.size))
