"""The `explain` signature: what each event of a history does to one candidate's score."""

from collections.abc import Callable

from tfattnrec.backend import tf
from tfattnrec.protocol import ABOVE, COUNTS, MAX_EXPLAINED, is_per_step
from tfattnrec.schema import FIRST_ID, UNKNOWN, Catalogue
from tfattnrec.tasks.candidates import raw_inputs as raw
from tfattnrec.tasks.candidates.checks import ensured
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.slices import Tensors, by_rows


def explain(graphs: Graphs, rows: Tensors) -> Tensors:
    """For requests with one candidate each: the outputs of `explain_row` and of `titles`."""
    limit = f"A history to explain may have at most {MAX_EXPLAINED} events"
    rows = ensured(rows, {limit: rows["history_length"] <= MAX_EXPLAINED})
    with graphs.read(raw.from_rows(rows, graphs.model.schema)) as inputs:
        count, width = tf.unstack(tf.shape(inputs["history"]))
        kinds = _named(graphs.run.outputs())

        def of_row(row: Tensors) -> list[tf.Tensor]:
            outputs = explain_row(graphs.run, row)
            return [outputs[name] for name in kinds]

        # A row becomes a batch as long as its history, so rows are taken one at a time.
        flat = by_rows(of_row, inputs, 1, [kind.dtype for kind in kinds.values()])
    outputs = titles(inputs, graphs.model.schema.items)
    for (name, kind), values in zip(kinds.items(), flat, strict=True):
        events = [width] if _is_per_event(name) else []
        axes = kind.shape.rank - 2 - (is_per_step(name) or name == "attention")
        size = tf.size(values) // tf.maximum(tf.reduce_prod([count, *events]), 1)
        outputs[name] = tf.reshape(values, [count, *[size] * axes, *events])
    return outputs


def explain_row(run: Callable[[Tensors], Tensors], row: Tensors) -> Tensors:
    """For one encoded request: its `score`, each event's `effect`, and the model's `insights`.

    An effect is the score less the score without that event. Whatever there is for each event has
    T as its last axis, and is 0 beyond the history's length.
    """
    length, width = row["history_length"][0], tf.shape(row["history"])[1]
    steps = tf.maximum(length, 1)
    row = {name: each[:, :steps] if is_per_step(name) else each for name, each in row.items()}
    # Variant i lacks event i, and the last lacks none.
    removed = tf.eye(length + 1, steps, dtype=tf.bool) & (length > 0)
    outputs = _named(run(without(row, tf.zeros([length + 1], tf.int32), removed)))
    scores = outputs["score"][:, 0]
    own = {name: each[-1, 0] for name, each in outputs.items()} | {
        "effect": scores[-1] - scores[:-1]
    }

    def widened(values: tf.Tensor) -> tf.Tensor:
        return tf.pad(
            values[..., :length], [*[(0, 0)] * (values.shape.rank - 1), (0, width - length)]
        )

    return {name: widened(each) if _is_per_event(name) else each for name, each in own.items()}


def without(inputs: Tensors, rows: tf.Tensor, removed: tf.Tensor) -> Tensors:
    """A request for each of `rows` [K], less the events that `removed` [K, T] marks."""
    # These move beyond the length, so even an emptied row says whether it has labels and times.
    order = tf.argsort(tf.cast(removed, tf.int32), stable=True)
    chosen = {name: tf.gather(each, rows) for name, each in inputs.items()}
    chosen["history_length"] -= tf.math.count_nonzero(removed, axis=1, dtype=tf.int32)
    return {
        name: tf.gather(each, order, batch_dims=1) if is_per_step(name) else each
        for name, each in chosen.items()
    }


def titles(inputs: Tensors, items: Catalogue) -> Tensors:
    """`title`, `history_titles` and `items_above_titles`, which are empty where there is none."""
    if not items.titles:
        return {}
    known = tf.constant(("",) * FIRST_ID + items.titles)

    def of(rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(known, tf.where(rows < tf.size(known), rows, UNKNOWN))

    outputs = {"title": of(inputs["candidates"][:, 0])}
    for name in inputs.keys() & {"history", ABOVE}:
        real = tf.sequence_mask(inputs[COUNTS[name]], tf.shape(inputs[name])[1])
        outputs[f"{name}_titles"] = tf.where(real, of(inputs[name]), "")
    return outputs


def _named(insights: Tensors) -> Tensors:
    """Under the names of the signature, with the scores standing in for the effects."""
    names = {"scores": "score", "history": "attention"}
    return {names.get(name, name): each for name, each in insights.items()} | {
        "effect": insights["scores"]
    }


def _is_per_event(name: str) -> bool:
    return is_per_step(name) or name in ("attention", "effect")
