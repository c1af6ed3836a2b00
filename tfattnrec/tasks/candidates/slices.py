"""Large batches, done a slice at a time so that memory stays bounded."""

from collections.abc import Callable, Sequence

from tfattnrec.backend import tf
from tfattnrec.tasks.rules import Tensors

SCORES_AT_ONCE = 2**23
"""Rows times items, where the whole catalogue is scored."""


def rows_at_once(items: int) -> int:
    return min(max(SCORES_AT_ONCE // items, 1), 1024)


def by_rows(
    function: Callable[[Tensors], Sequence[tf.Tensor]],
    inputs: Tensors,
    height: int,
    dtypes: Sequence[tf.DType],
) -> list[tf.Tensor]:
    """The function's outputs for all rows, each flattened."""

    def of_slice(number: tf.Tensor) -> Sequence[tf.Tensor]:
        top = number * height
        return function({name: tensor[top : top + height] for name, tensor in inputs.items()})

    return _joined(of_slice, _ceil(tf.shape(inputs["history"])[0], height), dtypes)


def by_pairs(
    score: Callable[[Tensors], tf.Tensor], inputs: Tensors, per_candidate: Sequence[str], pairs: int
) -> tf.Tensor:
    """Scores [B, N]. A slice is some whole rows or, if one row is too long, a part of it.

    A batching server pads all rows to the longest, so what lies beyond `candidate_count` in all
    rows of a slice is not scored.
    """
    rows, candidates = tf.unstack(tf.shape(inputs["candidates"]))
    height, across = tf.maximum(pairs // tf.maximum(candidates, 1), 1), _ceil(candidates, pairs)

    def of_slice(number: tf.Tensor) -> list[tf.Tensor]:
        top, left = number // across * height, number % across * pairs
        part = {name: tensor[top : top + height] for name, tensor in inputs.items()}
        end = tf.minimum(left + pairs, candidates)
        real = tf.clip_by_value(tf.reduce_max(part.pop("candidate_count", end)), left + 1, end)
        scores = score(part | {name: part[name][:, left:real] for name in per_candidate})
        return [tf.pad(scores, [[0, 0], [0, end - real]])]

    (scores,) = _joined(of_slice, _ceil(rows, height) * across, [tf.float32])
    return tf.reshape(scores, [rows, candidates])


def _joined(
    of_slice: Callable[[tf.Tensor], Sequence[tf.Tensor]],
    count: tf.Tensor,
    dtypes: Sequence[tf.DType],
) -> list[tf.Tensor]:
    def add(number: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        outputs = zip(arrays, of_slice(number), strict=True)
        return number + 1, [array.write(number + 1, tf.reshape(x, [-1])) for array, x in outputs]

    # An array without elements cannot be concatenated, so each starts with an empty one.
    empty = [
        tf.TensorArray(dtype, count + 1, element_shape=[None], infer_shape=False).write(
            0, tf.zeros([0], dtype)
        )
        for dtype in dtypes
    ]
    _, arrays = tf.while_loop(lambda n, _: n < count, add, [0, empty], parallel_iterations=1)
    return [array.concat() for array in arrays]


def _ceil(total: tf.Tensor, size: tf.Tensor | int) -> tf.Tensor:
    return (total + size - 1) // size
