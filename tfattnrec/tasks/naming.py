"""From catalogue rows back to the ids and titles that an explanation shows."""

from tfattnrec.backend import tf
from tfattnrec.layers.embedding import within
from tfattnrec.schema import FIRST_ID, UNKNOWN, Catalogue
from tfattnrec.tasks.rules import Tensors


def ids_at(rows: tf.Tensor, catalogue: Catalogue) -> tf.Tensor:
    return _at(catalogue.ids, ids=rows)["ids"]


def titles_at(catalogue: Catalogue, **rows: tf.Tensor) -> Tensors:
    """Nothing, if the catalogue has no titles."""
    return _at(catalogue.titles, **rows) if catalogue.titles else {}


def _at(texts: tuple[str, ...], **rows: tf.Tensor) -> Tensors:
    """Padding, the unknown id and a request's new items get an empty text."""
    known = tf.constant(("",) * FIRST_ID + texts)
    return {name: tf.gather(known, within(x, known.shape[0], UNKNOWN)) for name, x in rows.items()}
