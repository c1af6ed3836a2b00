"""From a raw request to what a model takes."""

from collections.abc import Iterator
from contextlib import contextmanager

from tfattnrec.backend import tf
from tfattnrec.data.encoding import Encoder
from tfattnrec.protocol import ABOVE, MEMBERS, NEW, NEW_COUNT
from tfattnrec.schema import FIRST_ID, UNKNOWN, Schema
from tfattnrec.tasks.candidates import raw_inputs as raw
from tfattnrec.tasks.candidates.checks import checked
from tfattnrec.tasks.candidates.model import CandidateModel
from tfattnrec.tasks.embeddings import with_new_items
from tfattnrec.tasks.rules import Tensors
from tfattnrec.values import WHOLE_FLOAT


def request_encoder(schema: Schema) -> Encoder:
    return Encoder(schema, list(raw.features_by_input(schema).values()))


class Reader:
    """Checks and encodes requests in the form of `rank`, in one graph that signatures share."""

    def __init__(self, model: CandidateModel, encoder: Encoder) -> None:
        schema = model.schema
        self._schema, self._encoder, self._completed = schema, encoder, model.completed
        self._features = raw.features_by_input(schema)
        self._read = tf.function(self._encoded, [raw.rank_specs(schema)], autograph=False)

    @contextmanager
    def __call__(self, request: Tensors) -> Iterator[Tensors]:
        """Gives the model's inputs. Within the block, it knows the request's new items."""
        inputs, new_items = self._read(request)
        with with_new_items(new_items):
            yield inputs

    def _encoded(self, request: Tensors) -> tuple[Tensors, Tensors]:
        request, encoder = checked(request, self._schema), self._encoder
        lists = [name for name in ("candidates", "history", ABOVE) if name in request]
        ids = tf.concat([request[name] for name in lists], axis=1)
        rows, new_items = encoder.items(ids), {}
        if NEW in request:
            at = tf.where(tf.sequence_mask(request[NEW_COUNT], tf.shape(request[NEW])[1]))
            at = tf.boolean_mask(at, tf.gather_nd(request[NEW], at) != "")
            new_items = self._new_items(request, at)
            rows = self._with_new_rows(rows, ids, _keys(request[NEW], at))
        widths = [tf.shape(request[name])[1] for name in lists]
        inputs = {name: tensor for name, tensor in request.items() if not name.startswith(NEW)}
        inputs |= dict(zip(lists, tf.split(rows, widths, axis=1), strict=True))
        inputs |= {n: encoder(f, request[n]) for n, f in self._features.items() if n in inputs}
        if MEMBERS in request:
            inputs[MEMBERS] = encoder.members(request[MEMBERS])
        return self._completed(inputs | {"user": encoder.users(request["user"])}), new_items

    def _new_items(self, request: Tensors, at: tf.Tensor) -> Tensors:
        """The encoded features of the new items of all rows, one item after another."""
        ids = {self._schema.of("item")[0].key: tf.fill(tf.shape(at)[:1], UNKNOWN)}
        return ids | {
            feature.key: self._encoder(feature, tf.gather_nd(request[name], at))
            for name, feature in self._features.items()
            if feature.scope == "item"
        }

    def _with_new_rows(self, rows: tf.Tensor, ids: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        """An id that the catalogue lacks gets the row of the first new item with its key."""
        at, count = tf.where(rows == UNKNOWN), tf.size(new)
        distinct, codes = tf.unique(tf.concat([new, _keys(ids, at)], axis=0))
        first = tf.math.unsorted_segment_min(tf.range(tf.size(codes)), codes, tf.size(distinct))
        found = tf.gather(first, codes[count:])
        after_catalogue = FIRST_ID + len(self._schema.items.ids) + found
        return tf.tensor_scatter_nd_update(
            rows, at, tf.where(found < count, after_catalogue, UNKNOWN)
        )


def _keys(ids: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """Ids with their row's number, since rows may be the requests of different callers."""
    text = tf.strings.regex_replace(tf.gather_nd(ids, at), WHOLE_FLOAT, r"\1")
    return tf.strings.join([tf.strings.as_string(at[:, 0]), text], " ")
