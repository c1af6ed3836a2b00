"""The checks on a request to an export.

A server may have merged several requests, padded each input to that input's widest, and added
copies of a row. A failed check fails them all. So every rule is about one row, and reads nothing
beyond that row's counts.
"""

from tfattnrec.backend import tf
from tfattnrec.protocol import ABSENT, COUNTS, MAX_SECONDS, MAX_WIDTHS
from tfattnrec.schema import Schema
from tfattnrec.tasks.candidates.raw_inputs import REQUIRED, list_of
from tfattnrec.tasks.rules import Tensors, can_be_filled, ensured, filled, is_absent

_FLAGGED = ("history_labels", "history_times")
"""A row of these is absent if it starts with `ABSENT`."""


def checked(request: Tensors, schema: Schema) -> Tensors:
    """Refuse a request whose parts do not fit together, and give absent inputs their full shape."""
    request = _within_limits(request)
    rows = tf.shape(request["history"])[0]
    given = {ids: tf.shape(request[ids])[1] for ids in COUNTS if ids in request}
    widths = {ids: tf.maximum(width, int(ids != "candidates")) for ids, width in given.items()}
    full: Tensors = {}
    rules: Tensors = {}
    for name, tensor in request.items():
        ids = list_of(name, schema)
        full[name], fits = filled(
            name, tensor, [rows, widths[ids]] if ids else [rows], name not in REQUIRED
        )
        rules |= fits

    for ids, width in given.items():
        count = full[COUNTS[ids]]
        if ids not in REQUIRED:
            rule = f"{COUNTS[ids]} must say how many of {ids} are real"
            rules[rule] = tf.where(count < 0, is_absent(full[ids][:, 0]), count <= width)
        else:
            rule = f"{COUNTS[ids]} must be between 0 and the width of {ids}"
            rules[rule] = (count >= 0) & (count <= width)
    for name, tensor in request.items():
        # If a short row were filled up here, a server's padding would change what it means.
        if (ids := list_of(name, schema)) and name not in (ids, *_FLAGGED):
            unused = tf.reduce_all(is_absent(full[name]), list(range(1, tensor.shape.rank)))
            covers = full[COUNTS[ids]] <= tf.shape(tensor)[1]
            rules[f"{name} must have a value for each of {ids}, or be left out"] = covers | unused

    real = tf.sequence_mask(full["history_length"], widths["history"])
    unknown = {name: is_absent(full[name][:, :1]) for name in _FLAGGED}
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


def _within_limits(request: Tensors) -> Tensors:
    lists, rules = {ids: request[ids] for ids in COUNTS if ids in request}, {}
    for ids, tensor in lists.items():
        width, most = tf.shape(tensor)[1], MAX_WIDTHS[ids]
        rules[f"A request may have at most {most} ids in {ids}"] = width <= most
        rules |= can_be_filled(ids, tensor, tf.shape(request["history"])[0])
    return request | ensured(lists, rules)
