"""The `top_k` signature: the best items of the whole catalogue, as raw ids."""

from tfattnrec.backend import tf
from tfattnrec.protocol import ABSENT, DEFAULT_K, LIST_INPUTS, MAX_K, MAX_LISTS
from tfattnrec.tasks.candidates import raw_inputs as raw
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.shelf import NOWHERE
from tfattnrec.tasks.candidates.slices import by_rows
from tfattnrec.tasks.rules import Tensors, ensured, filled
from tfattnrec.tasks.task import Signature


def top_k_signature(graphs: Graphs) -> Signature:
    """Outputs are as wide as the largest `k`. `count` says how many of a row's items are real."""
    schema, shelf, search = graphs.model.schema, graphs.model.shelf, graphs.search
    ids = tf.constant(shelf.ids)
    rank_specs = raw.rank_specs(schema)
    per_candidate = raw.defaults({f.key: rank_specs[f.key] for f in schema.of("candidate")})
    specs = {
        name: spec
        for name, spec in rank_specs.items()
        if name not in ("candidates", "candidate_count", *per_candidate)
    } | {name: tf.TensorSpec([None], dtype) for name, (dtype, _) in LIST_INPUTS.items()}

    def top_k(request: Tensors) -> Tensors:
        rows = tf.shape(request["history"])[0]
        request = _checked(request, rows)
        k, flag = request.pop("k"), request.pop("exclude_seen")
        no_candidate = {"candidates": tf.fill([rows, 1], ""), "candidate_count": tf.fill([rows], 0)}
        with graphs.read(request | no_candidate | per_candidate) as inputs:
            return best(inputs, tf.where(k == ABSENT, DEFAULT_K, k), flag)

    def best(inputs: Tensors, k: tf.Tensor, flag: tf.Tensor) -> Tensors:
        excluding = tf.where(flag == ABSENT, schema.protocol.exclude_seen, flag == 1)
        inputs["excluded"] = tf.where(excluding[:, None], shelf.seen(inputs), NOWHERE)
        width = tf.minimum(tf.reduce_max(tf.pad(k, [[1, 0]], constant_values=1)), shelf.size)

        def lists(part: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            spare = tf.reduce_max(
                tf.math.count_nonzero(part["excluded"] != NOWHERE, 1, dtype=tf.int32)
            )
            found = search.best(part, tf.minimum(width + spare, shelf.size))
            return _without(*found, part["excluded"], width)

        flat = by_rows(lists, inputs, shelf.rows_at_once, [tf.float32, tf.int32])
        scores, places = (tf.reshape(output, [tf.size(k), width]) for output in flat)
        real = (places != NOWHERE) & tf.sequence_mask(k, width)
        return {
            "items": tf.where(real, tf.gather(ids, tf.maximum(places, 0)), ""),
            "scores": tf.where(real, scores, 0.0),
            "count": tf.math.count_nonzero(real, axis=1, dtype=tf.int32),
        }

    example = {"history": [list(shelf.ids[:1])], "history_length": [1]}
    return Signature(top_k, specs, raw.defaults(specs), example, search.variables)


def _checked(request: Tensors, rows: tf.Tensor) -> Tensors:
    (k, k_fits), (flag, flag_fits) = (filled(name, request[name], [rows]) for name in LIST_INPUTS)
    rules = {
        f"A request may ask for at most {MAX_LISTS} lists": rows <= MAX_LISTS,
        f"k must be between 1 and {MAX_K}": (k == ABSENT) | ((k >= 1) & (k <= MAX_K)),
        "exclude_seen must be 0 or 1": (flag >= ABSENT) & (flag <= 1),
    }
    return ensured(request | {"k": k, "exclude_seen": flag}, k_fits | flag_fits | rules)


def _without(
    scores: tf.Tensor, places: tf.Tensor, excluded: tf.Tensor, width: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The first `width` of each list that are not excluded, and then `NOWHERE`."""
    excluded = tf.sort(excluded)
    is_excluded = tf.searchsorted(excluded, places, "right") > tf.searchsorted(excluded, places)
    kept = tf.argsort(tf.cast(is_excluded, tf.int32), stable=True)[:, :width]
    places = tf.where(is_excluded, NOWHERE, places)
    return tf.gather(scores, kept, batch_dims=1), tf.gather(places, kept, batch_dims=1)
