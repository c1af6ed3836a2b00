"""The entry points of a next-item or pairwise export."""

from tfattnrec import metrics
from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.tasks.candidates import signatures as common
from tfattnrec.tasks.candidates.graphs import Graphs
from tfattnrec.tasks.candidates.slices import by_rows
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.task import Signature
from tfattnrec.tasks.top_k.contest import contest
from tfattnrec.tasks.top_k.model import TopKModel


def signatures(model: TopKModel, encoder: Encoder) -> dict[str, Signature]:
    """Those of every export, and `target_rank` for the pipeline's Evaluator.

    That gives [B, 2]: the rank of each example's item, and how many items it is ranked among.
    """
    schema, shelf, graphs = model.schema, model.shelf, Graphs(model, encoder)
    protocol = schema.protocol.model_copy(update={"test_negatives": 0})

    def of_rows(inputs: Tensors) -> list[tf.Tensor]:
        scores = graphs.search.scores(inputs)
        return [metrics.target_ranks(*contest(scores, inputs, shelf, protocol))]

    def target_rank(request: Tensors) -> Tensors:
        with graphs.read(request) as inputs:
            (ranks,) = by_rows(of_rows, inputs, shelf.rows_at_once, [tf.float32])
        excluded = tf.minimum(inputs["history_length"], shelf.size - 1) * int(protocol.exclude_seen)
        return {"rank": tf.stack([ranks, tf.cast(shelf.size - excluded, tf.float32)], axis=1)}

    own = {"target_rank": common.of_examples(model, target_rank)}
    return common.signatures_of(graphs) | own
