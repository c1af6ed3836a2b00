"""Lists that need no model. A model is worth serving only if it beats them."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from tfattnrec.backend import tf
from tfattnrec.data.links import before, find_interactions
from tfattnrec.protocol import MAX_MEMBERS
from tfattnrec.schema import FIRST_ID
from tfattnrec.tasks.candidates import CandidateSamples
from tfattnrec.tasks.candidates.shelf import NOWHERE, Shelf
from tfattnrec.tasks.neighbours import Neighbours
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
    weight 1 / n. It needs times. `members_average` is for groups. Popularity breaks their ties.
    """
    shelf, protocol = Shelf(training.schema), training.schema.protocol
    popularity = (shelf.clicks / shelf.clicks.max()).astype(np.float32)

    def ranked(score_shelf: Callable[[Tensors], np.ndarray]) -> pd.DataFrame:
        def of_batch(inputs: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            scores = tf.constant(score_shelf(inputs), tf.float32)
            if protocol.test_negatives:
                columns = tf.maximum(shelf.places(inputs["candidates"]), 0)
                scores = tf.gather(scores, columns, batch_dims=1)
            return contest(scores, inputs, shelf, protocol)

        return rank_targets(of_batch, test)

    found = {"popularity": ranked(lambda inputs: np.tile(popularity, [len(inputs["history"]), 1]))}
    if not protocol.timeless:
        similar = _similarities(training, shelf)
        found["co_occurrence"] = ranked(
            lambda inputs: (_recent_clicks(inputs, shelf) @ similar).toarray() + 1e-6 * popularity
        )
    if training.schema.groups:
        average = _members_average(training, shelf)
        found["members_average"] = ranked(lambda inputs: average(inputs) + 1e-6 * popularity)
    return found


def _members_average(training: CandidateSamples, shelf: Shelf) -> Callable[[Tensors], np.ndarray]:
    """A member's score of an item is its mean cosine with the items that they chose.

    That is alone or in any group, and two items are alike if the same people chose them.
    """
    schema = training.schema
    assert schema.groups is not None
    groups, members = (FIRST_ID + len(each.ids) for each in (schema.users, schema.members))
    trained = before(schema.groups, schema.calendar.end) if schema.calendar else schema.groups
    belongs, members_of = (
        _marks(*trained.arrays()[:2], (groups, members)),
        Neighbours(schema.groups),
    )
    users, items, _ = find_interactions(schema, (x.chunks for x in training.blocks())).arrays()
    chose = (belongs.T @ _marks(users, shelf.places(items).numpy(), (groups, shelf.size))).sign()
    shares, cosines = _normalized(chose, 1), _normalized(chose.T.tocsr(), 2)

    def scores(inputs: Tensors) -> np.ndarray:
        rows = members_of(inputs["user"], inputs["time"], MAX_MEMBERS).numpy()
        present = _marks(rows.nonzero()[0], rows[rows.nonzero()], (len(rows), members))
        taste = _normalized(present, 1) @ shares
        return (taste @ cosines @ cosines.T).toarray()

    return scores


def _marks(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _normalized(marks: sparse.csr_matrix, order: int) -> sparse.csr_matrix:
    """Rows of 0s and 1s, scaled to a length of 1 in that norm."""
    return sparse.diags(np.maximum(marks.getnnz(axis=1), 1) ** (-1 / order)) @ marks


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
