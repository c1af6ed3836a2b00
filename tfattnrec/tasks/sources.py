"""Sources are what a model weighs beside a history: friends, members, days or modalities.

Once a model's inputs are `completed`, they hold a number for each source, with 0 wherever there
is none. So setting one to 0 deletes it, which is all that explanations need to know of a model.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.schema import PADDING
from tfattnrec.tasks.faithfulness import faithfulness
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.task import Metrics

SOURCES = "sources"
"""The input [B, K]."""
Score = Callable[[Tensors], tf.Tensor]
"""From completed inputs to one score for each row."""


def numbered(present: Sequence[bool] | np.ndarray, inputs: Tensors) -> tf.Tensor:
    """Sources that are the same for all rows."""
    numbers = np.where(present, np.arange(len(present)) + 1, PADDING).astype(np.int32)
    return tf.tile(numbers[None], [tf.size(inputs["user"]), 1])


def effects(score: Score, row: Tensors) -> tf.Tensor:
    """[K] for inputs of one row: the score less the score without each source."""
    count = tf.shape(row[SOURCES])[1]
    real = tf.where(row[SOURCES][0] != PADDING)
    # The last variant lacks none.
    deleted = tf.one_hot(tf.pad(real[:, 0], [[0, 1]], constant_values=-1), count, True, False)
    scores = score(_without(row, tf.zeros([tf.size(real) + 1], tf.int32), deleted))
    return tf.scatter_nd(real, scores[-1] - scores[:-1], [count])


def faithfulness_of(score: Score, inputs: Tensors, weights: np.ndarray) -> Metrics | None:
    def without(rows: np.ndarray, deleted: np.ndarray) -> np.ndarray:
        return np.asarray(score(_without(inputs, rows, deleted)))

    return faithfulness(without, weights, np.count_nonzero(inputs[SOURCES], axis=1))


def _without(inputs: Tensors, rows: tf.Tensor, deleted: tf.Tensor) -> Tensors:
    chosen = {name: tf.gather(values, rows) for name, values in inputs.items()}
    return chosen | {SOURCES: tf.where(deleted, PADDING, chosen[SOURCES])}
