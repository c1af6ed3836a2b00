"""Choosing the training reviews that describe each user and each item."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.config import DataConfig
from tfattnrec.data.words import as_tensor, words_of
from tfattnrec.errors import InputError, require_extras
from tfattnrec.schema import FIRST_ID, TARGET, TEXT, Reviews, Schema, Scope

MAX_WORDS = 2**26
"""For all reviews, each counted as `text_length`. The schema and the export each are one file."""


def find_reviews(schema: Schema, chunks: Iterable[pd.DataFrame], config: DataConfig) -> Reviews:
    columns = ["time", "user", "item", TEXT, TARGET]
    texts = dict.fromkeys(["user", "item", TEXT], object)
    events = pd.concat(each.loc[each["is_target"], columns].astype(texts) for each in chunks)
    written = events[events[TEXT] != ""].sort_values(columns, ascending=False)
    kept, text = _newest(written, config.reviews), schema.feature(TEXT)
    if kept.empty:
        raise InputError(f"Column {text.column!r} is empty in every training row.")
    if len(kept) * text.words > MAX_WORDS:
        raise InputError(
            f"{len(kept):,} reviews of {text.words} words are over the limit of {MAX_WORDS:,} "
            "words. Lower `reviews` or `text_length`."
        )
    vectors = b""
    if config.text_encoder:
        require_extras(text="transformers")
        from tfattnrec.data.pretrained_networks import encode_texts

        vectors = encode_texts(kept[TEXT].tolist(), config.text_encoder).astype("<f2").tobytes()
    cut = tf.strings.reduce_join(words_of(as_tensor(kept[TEXT]), text.words).written, axis=1)
    return Reviews(
        per_document=config.reviews,
        users=tuple(schema.users.rows(kept["user"])),
        items=tuple(schema.items.rows(kept["item"])),
        texts=tuple(each.decode() for each in cut.numpy()),
        ratings=tuple(kept[TARGET].tolist()),
        vectors=vectors,
    )


def joined_reviews(schema: Schema, earlier: Schema) -> Reviews | None:
    """Those of `schema`, whose catalogues have the earlier ids too, and then the earlier ones."""
    own, old = schema.reviews, earlier.reviews
    if own is None or old is None:
        return own

    def moved(rows: tuple[int, ...], side: Scope) -> np.ndarray:
        ids = earlier.catalogue(side).id_array()[np.subtract(rows, FIRST_ID)]
        return schema.catalogue(side).rows(ids)

    users, items = (*own.users, *moved(old.users, "user")), (*own.items, *moved(old.items, "item"))
    both = pd.DataFrame({"user": users, "item": items})
    both = both.assign(text=own.texts + old.texts, rating=own.ratings + old.ratings)
    is_new = both.index < len(own.texts)
    kept = _newest(both[is_new | ~both.duplicated(["user", "item"])], own.per_document)
    ours, theirs = own.vector_array(), old.vector_array()
    if theirs.shape[1] != ours.shape[1]:  # A review without a vector is read by its words.
        theirs = np.zeros((len(theirs), ours.shape[1]), ours.dtype)
    changes = {f"{name}s": tuple(column.tolist()) for name, column in kept.items()}
    return own.model_copy(
        update=changes | {"vectors": np.vstack([ours, theirs])[kept.index].tobytes()}
    )


def _newest(reviews: pd.DataFrame, per_document: int) -> pd.DataFrame:
    """Of each user and each item, with one to spare for the review that a sample must not see."""
    ranks = [reviews.groupby(owner).cumcount().to_numpy() for owner in ("user", "item")]
    return reviews[np.minimum(*ranks) <= per_document]
