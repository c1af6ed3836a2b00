"""The `explain` signature: what each event of a history does to one candidate's score."""

from tfattnrec.backend import tf
from tfattnrec.protocol import MAX_EXPLAINED, is_per_step
from tfattnrec.tasks.candidates import raw_inputs as raw
from tfattnrec.tasks.candidates.checks import ensured
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.slices import Tensors, by_rows


def explain(graphs: Graphs, rows: Tensors) -> Tensors:
    """For requests with one candidate each: `score` [B], `effect` [B, T] and `attention` [B, T].

    An effect is the score less the score without that event. Both are 0 beyond a row's length,
    and a model that does not weigh events gives no `attention`.
    """
    limit = f"A history to explain may have at most {MAX_EXPLAINED} events"
    rows = ensured(rows, {limit: rows["history_length"] <= MAX_EXPLAINED})
    with graphs.read(raw.from_rows(rows, graphs.model.schema)) as inputs:
        count, width = tf.unstack(tf.shape(inputs["history"]))
        names = ["score", "effect", *(graphs.run.outputs() - {"scores"})]

        def of_row(row: Tensors) -> list[tf.Tensor]:
            outputs, length = graphs.run(_without_each_event(row)), row["history_length"][0]
            scores = outputs["scores"][:, 0]
            per_event = [scores[-1] - scores[:-1]]
            if "attention" in names:
                per_event.append(outputs["attention"][-1, 0, :length])
            return [scores[-1], *(tf.pad(values, [[0, width - length]]) for values in per_event)]

        # A row becomes a batch as long as its history, so rows are taken one at a time.
        flat = by_rows(of_row, inputs, 1, [tf.float32] * len(names))
    return {
        name: tf.reshape(values, [count] if name == "score" else [count, width])
        for name, values in zip(names, flat, strict=True)
    }


def _without_each_event(row: Tensors) -> Tensors:
    """For one row with L events, L + 1 rows. Row i lacks event i, and the last lacks none."""
    length = row["history_length"][0]
    removed, steps = tf.range(length + 1), tf.range(tf.maximum(length, 1))
    # The last step is repeated, so that even an emptied row says whether it has labels and times.
    kept = tf.minimum(steps + tf.cast(steps >= removed[:, None], tf.int32), steps[-1])
    return {
        name: tf.gather(tensor[0], kept) if is_per_step(name) else tf.gather(tensor, 0 * removed)
        for name, tensor in row.items()
    } | {"history_length": length - tf.cast(removed < length, tf.int32)}
