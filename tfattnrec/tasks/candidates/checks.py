"""The checks on a request to an export.

A server may have merged several requests, padded each input to that input's widest, and added
copies of a row. A failed check fails them all. So every rule is about one row, and reads nothing
beyond that row's counts.
"""

from tfattnrec.backend import tf
from tfattnrec.protocol import ABOVE, ABSENT, COUNTS, MAX_SECONDS, MAX_WIDTHS, NEW, absent
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates.raw_inputs import REQUIRED, list_of
from tfattnrec.tasks.candidates.slices import Tensors

_FLAGGED = ("history_labels", "history_times")
"""A row of these is absent if it starts with `ABSENT`."""


def checked(request: Tensors, schema: Schema) -> Tensors:
    """Refuse a request whose parts do not fit together, and give absent inputs their full shape."""
    rows = tf.shape(request["history"])[0]
    given = {ids: tf.shape(request[ids])[1] for ids in COUNTS if ids in request}
    widths = {ids: tf.maximum(width, int(ids != "candidates")) for ids, width in given.items()}
    rules = {
        f"A request may have at most {MAX_WIDTHS[ids]} ids in {ids}": width <= MAX_WIDTHS[ids]
        for ids, width in given.items()
    }
    full = {}
    for name, tensor in request.items():
        ids = list_of(name, schema)
        full[name], fits = filled(name, tensor, [rows, widths[ids]] if ids else [rows])
        rules |= fits

    for ids, width in given.items():
        count = full[COUNTS[ids]]
        if ids in (ABOVE, NEW):
            rule = f"{COUNTS[ids]} must say how many of {ids} are real"
            rules[rule] = tf.where(count < 0, _is_absent(full[ids][:, 0]), count <= width)
        else:
            rule = f"{COUNTS[ids]} must be between 0 and the width of {ids}"
            rules[rule] = (count >= 0) & (count <= width)
    for name, tensor in request.items():
        # If a short row were filled up here, a server's padding would change what it means.
        if (ids := list_of(name, schema)) and name not in (ids, *_FLAGGED):
            unused = tf.reduce_all(_is_absent(full[name]), list(range(1, tensor.shape.rank)))
            covers = full[COUNTS[ids]] <= tf.shape(tensor)[1]
            rules[f"{name} must have a value for each of {ids}, or be left out"] = covers | unused

    real = tf.sequence_mask(full["history_length"], widths["history"])
    unknown = {name: _is_absent(full[name][:, :1]) for name in _FLAGGED}
    labelled, timed = (real & ~unknown[name] for name in _FLAGGED)
    labels, times = (full[name] for name in _FLAGGED)
    rules["history_labels must have a 0 or a 1 for each event, or start with -1"] = (
        ~labelled | tf.equal(labels, 0) | tf.equal(labels, 1)
    )
    in_order = ~timed[:, 1:] | (times[:, 1:] >= times[:, :-1])
    rules["history_times must have a time for each event, oldest first, or start with -1"] = (
        in_order
    )
    rules["time and history_times must be in seconds"] = (full["time"][:, None] < MAX_SECONDS) & (
        ~timed | (times < MAX_SECONDS)
    )
    for name in _FLAGGED:
        full[name] = tf.where(unknown[name], tf.cast(ABSENT, full[name].dtype), full[name])
    return ensured(full, rules)


def filled(name: str, tensor: tf.Tensor, leading: list[tf.Tensor]) -> tuple[tf.Tensor, Tensors]:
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
    if name not in REQUIRED:
        fits |= tf.reduce_all(_is_absent(tensor))
    if len(leading) > 1:
        fits &= shape[1] <= tf.maximum(leading[1], 1)
    return padded, {f"The shape of {name} does not fit those of the other inputs": fits}


def ensured(request: Tensors, rules: Tensors) -> Tensors:
    """The request, if all rules hold. Else the server answers with the first broken rule's text."""
    holds = tf.stack([rule if rule.shape == [] else tf.reduce_all(rule) for rule in rules.values()])
    first = tf.gather(list(rules), tf.argmin(tf.cast(holds, tf.int32)))
    with tf.control_dependencies([tf.Assert(tf.reduce_all(holds), [first])]):
        return dict(zip(request, tf.identity_n(list(request.values())), strict=True))


def _is_absent(tensor: tf.Tensor) -> tf.Tensor:
    if tensor.dtype.is_floating:
        return tf.math.is_nan(tensor)
    return tf.equal(tensor, absent(tensor.dtype.name))
