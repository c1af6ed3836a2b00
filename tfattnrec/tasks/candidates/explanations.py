"""The `explain` signature: what each event of a history does to one candidate's score."""

from collections.abc import Callable

from tfattnrec.backend import tf
from tfattnrec.protocol import ABOVE, COUNTS, MAX_EXPLAINED, NAMES, is_per_step
from tfattnrec.schema import PADDING, Catalogue
from tfattnrec.tasks import sources
from tfattnrec.tasks.candidates import raw_inputs as raw
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.insights import list_of, own_axes
from tfattnrec.tasks.candidates.slices import by_rows
from tfattnrec.tasks.naming import titles_at
from tfattnrec.tasks.rules import Tensors, ensured


def explain(graphs: Graphs, rows: Tensors) -> Tensors:
    """For requests with one candidate each: the outputs of `explain_row` and of `titles`."""
    limit = f"A history to explain may have at most {MAX_EXPLAINED} events"
    rows = ensured(rows, {limit: rows["history_length"] <= MAX_EXPLAINED})
    kinds = {name: (x.dtype, own_axes(name, x.shape)) for name, x in graphs.run.outputs().items()}
    kinds["effect"], kind = kinds["score"], graphs.model.source_kind
    if kind:
        kinds[f"{kind}_effect"] = (tf.float32, kinds[kind + NAMES][1])
    with graphs.read(raw.from_rows(rows, graphs.model.schema)) as inputs:

        def of_row(row: Tensors) -> list[tf.Tensor]:
            outputs = explain_row(graphs.run, row, kind)
            return [outputs[name] for name in kinds]

        # A row becomes a batch as long as its history, so rows are taken one at a time.
        flat = by_rows(of_row, inputs, 1, [dtype for dtype, _ in kinds.values()])
    outputs, count = titles(inputs, graphs.model.schema.items), tf.shape(inputs["history"])[0]
    for (name, (_, axes)), values in zip(kinds.items(), flat, strict=True):
        last = [tf.shape(inputs[listed])[1]] if (listed := list_of(name)) else []
        outputs[name] = tf.reshape(values, [count, *axes, *last])
    return outputs


def explain_row(run: Callable[[Tensors], Tensors], row: Tensors, kind: str | None) -> Tensors:
    """For one encoded request: the model's `insights`, and the effects of events and sources.

    An effect is the score less the score without that event. Whatever there is for each event has
    T as its last axis, and is 0 beyond the history's length.
    """
    length, width = row["history_length"][0], tf.shape(row["history"])[1]
    # Variant i lacks event i, and the last lacks none.
    removed = tf.eye(length + 1, width, dtype=tf.bool) & (tf.range(width) < length)
    found = run(without(row, tf.zeros([length + 1], tf.int32), removed))
    scores = found["score"][:, 0]
    own = {name: x[-1, 0] for name, x in found.items()} | {"effect": scores[-1] - scores[:-1]}
    if kind:
        own[f"{kind}_effect"] = sources.effects(lambda inputs: run(inputs)["score"][:, 0], row)

    def widened(values: tf.Tensor) -> tf.Tensor:
        paddings = [*[(0, 0)] * (values.shape.rank - 1), (0, width - length)]
        return tf.pad(values[..., :length], paddings)

    return {name: widened(x) if list_of(name) == "history" else x for name, x in own.items()}


def taken(inputs: Tensors, rows: tf.Tensor) -> Tensors:
    """Some rows of a batch, no wider than the longest of their histories."""
    width = tf.maximum(tf.reduce_max(tf.gather(inputs["history_length"], rows)), 1)
    return {n: tf.gather(x[:, :width] if is_per_step(n) else x, rows) for n, x in inputs.items()}


def without(inputs: Tensors, rows: tf.Tensor, removed: tf.Tensor) -> Tensors:
    """A request for each of `rows` [K], less the events that `removed` [K, T] marks."""
    chosen = taken(inputs, rows)
    marks = tf.cast(removed[:, : tf.shape(chosen["history"])[1]], tf.int32)
    # These move beyond the length, so even an emptied row says whether it has labels and times.
    order = tf.argsort(marks, stable=True)
    chosen["history_length"] -= tf.reduce_sum(marks, axis=1)
    return {
        n: tf.gather(x, order, batch_dims=1) if is_per_step(n) else x for n, x in chosen.items()
    }


def titles(inputs: Tensors, items: Catalogue) -> Tensors:
    """`title`, `history_titles` and `items_above_titles`, which are empty where there is none."""
    rows = {"title": inputs["candidates"][:, 0]}
    for name in inputs.keys() & {"history", ABOVE}:
        real = tf.sequence_mask(inputs[COUNTS[name]], tf.shape(inputs[name])[1])
        rows[f"{name}_titles"] = tf.where(real, inputs[name], PADDING)
    return titles_at(items, **rows)
