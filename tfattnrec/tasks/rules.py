"""Checking a request inside an export."""

from tfattnrec.backend import tf
from tfattnrec.protocol import absent

Tensors = dict[str, tf.Tensor]


def filled(
    name: str, tensor: tf.Tensor, leading: list[tf.Tensor], optional: bool = True
) -> tuple[tf.Tensor, Tensors]:
    """An input with its leading axes at the given sizes, and the rule that it fitted them."""
    kept, shape = tensor.shape[len(leading) :].as_list(), tf.shape(tensor)
    full = tf.stack([*leading, *kept])
    lacking = tf.maximum(full - shape, 0)
    paddings = tf.pad(lacking[:, None], [[0, 0], [1, 0]])
    padded = tf.pad(
        tensor, paddings, constant_values=tf.constant(absent(tensor.dtype.name), tensor.dtype)
    )
    padded = tf.slice(padded, [0] * tensor.shape.rank, full)
    padded.set_shape([None] * len(leading) + kept)

    fits = tf.equal(shape[0], leading[0])
    if optional:
        fits |= tf.reduce_all(is_absent(tensor))
    if len(leading) > 1:
        fits &= shape[1] <= tf.maximum(leading[1], 1)
    return padded, {_misfit(name): fits}


def can_be_filled(name: str, values: tf.Tensor, rows: tf.Tensor) -> Tensors:
    """The rule for a list [B, T] before it is `filled`, or a small one could become a vast one."""
    height, width = tf.unstack(tf.shape(values))
    return {_misfit(name): (height == rows) | (width <= 1)}


def _misfit(name: str) -> str:
    return f"The shape of {name} does not fit those of the other inputs"


def ensured(request: Tensors, rules: Tensors) -> Tensors:
    """The request, if all rules hold. Else the server answers with the first broken rule's text."""
    holds = tf.stack([rule if rule.shape == [] else tf.reduce_all(rule) for rule in rules.values()])
    first = tf.gather(list(rules), tf.argmin(tf.cast(holds, tf.int32)))
    with tf.control_dependencies([tf.Assert(tf.reduce_all(holds), [first])]):
        return dict(zip(request, tf.identity_n(list(request.values())), strict=True))


def is_absent(tensor: tf.Tensor) -> tf.Tensor:
    if tensor.dtype.is_floating:
        return tf.math.is_nan(tensor)
    return tf.equal(tensor, absent(tensor.dtype.name))


def absent_input(spec: tf.TensorSpec) -> tf.Tensor:
    """A batching server pads a default with its own first value, so it stays absent throughout."""
    return tf.constant(absent(spec.dtype.name), spec.dtype, [size or 1 for size in spec.shape])
