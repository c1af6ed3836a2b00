"""Pretrained vectors in a model's embedding tables."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfattnrec.data.vectors import Vectors, read_vectors
from tfattnrec.errors import InputError, suggest
from tfattnrec.layers import RegularizedEmbedding
from tfattnrec.schema import FIRST_ID
from tfattnrec.tasks.embeddings import Embeddings

log = logging.getLogger(__name__)


def assign_vectors(model: Any, column: str, source: Vectors, freeze: bool) -> None:
    """To each of the model's tables of that column that is as wide as the vectors."""
    named = {
        name.casefold(): feature
        for feature in model.schema.features
        for name in (*feature.columns, feature.role)
        if name and any(tables_of(model, feature.key))
    }
    if (feature := named.get(column.casefold())) is None:
        raise InputError(f"{model.label()} has no table for {column!r}. {suggest(column, named)}")
    if not (ids := model.schema.tables[feature.key].values):
        raise InputError(f"{column!r} has no vocabulary to give vectors to. It may be hashed.")
    places, vectors = read_vectors(source, ids, lower=feature.kind == "text")
    tables, width = list(tables_of(model, feature.key)), vectors.shape[1]
    if not (fitting := [table for table in tables if table.width == width]):
        raise InputError(
            f"The vectors for {column!r} have {width} numbers, but its table in {model.label()} "
            f"has {tables[0].width}. Set `embedding_dim`, or the feature's own width, to match."
        )
    for table in fitting:
        weights = table.embeddings.numpy()
        weights[FIRST_ID + places] = vectors
        table.embeddings.assign(weights)
        table.frozen_rows = FIRST_ID + places if freeze else np.zeros(0, int)
    log.info("%s of the %s values of %s have vectors.", f"{len(places):,}", f"{len(ids):,}", column)


def tables_of(model: Any, key: str | None = None) -> Iterator[RegularizedEmbedding]:
    """Those that it learns, of one feature or of all."""
    for layer in (each for each in model.layers if isinstance(each, Embeddings) and each.trainable):
        for name, table in layer.tables.items():
            if table.built and key in (None, name):
                yield table
