"""Starting from an earlier model, though the vocabularies have changed since."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tfattnrec.backend import keras, tf
from tfattnrec.data.catalogues import joined_catalogues
from tfattnrec.data.links import joined_interactions
from tfattnrec.data.reviews import joined_reviews
from tfattnrec.data.witnesses import packed, share_events, unpacked
from tfattnrec.errors import InputError
from tfattnrec.schema import CATALOGUE_SCOPES, FIRST_ID, UNKNOWN, Feature, Schema, Table
from tfattnrec.tasks.embeddings import Embeddings

log = logging.getLogger(__name__)


def continued(schema: Schema, earlier: Schema) -> Schema:
    """`schema`, with the ids that only `earlier` knows, and with numbers on the earlier scale."""
    check_held_out(schema, earlier)
    before = {_reading(feature): feature for feature in earlier.features}
    shared = {f: before[_reading(f)] for f in schema.features if _reading(f) in before}
    tables = {
        f.key: _joined(earlier.tables[f.key], schema.tables[f.key]) for f in shared if f.table
    }
    scales = {f: {"mean": old.mean, "std": old.std} for f, old in shared.items()}
    training = packed(unpacked(schema.witnesses.training, earlier.witnesses.training))
    changes: dict[str, Any] = {
        "features": tuple(f.model_copy(update=scales.get(f, {})) for f in schema.features),
        "tables": schema.tables | tables,
        "witnesses": schema.witnesses.model_copy(update={"training": training}),
    }
    for scope in CATALOGUE_SCOPES:
        if features := schema.of(scope):
            known = [feature for feature in features if feature in shared]
            catalogues = schema.catalogue(scope), earlier.catalogue(scope)
            changes[f"{scope}s"] = joined_catalogues(*catalogues, features, known)
    grown = schema.model_copy(update=changes)
    return grown.model_copy(
        update={
            "reviews": joined_reviews(grown, earlier),
            "interactions": joined_interactions(grown, earlier),
        }
    )


def check_held_out(schema: Schema, earlier: Schema) -> None:
    for part in ("test", "validation"):
        if share_events(earlier.witnesses.training, getattr(schema.witnesses, part)):
            raise InputError(
                f"The model to start from was trained on events of this log's {part} part, so the "
                "metrics would be too good. Hold out only newer events, or start from scratch."
            )


def copy_weights(earlier: keras.Model, model: keras.Model) -> None:
    """Tables are matched by id. The other weights carry over only if all of them fit."""
    if type(earlier) is not type(model):
        ours, theirs = (f"{each.label()} ({each.task_name})" for each in (model, earlier))
        raise InputError(f"A model of {ours} cannot start from one of {theirs}.")
    old_tables, tables = dict(_tables(earlier)), dict(_tables(model))
    fresh = []
    for (place, key), weights in tables.items():
        old = old_tables.get((place, key))
        if old is not None and old.shape[1] == weights.shape[1]:
            rows = _rows(earlier.schema.tables[key], model.schema.tables[key])
            if rows is not None:
                weights.assign(old.numpy()[rows])
                continue
        fresh.append(f"the table of {key}")

    old_others, others = _others(earlier, old_tables), _others(model, tables)
    same_inputs = list(map(_reading, earlier.features)) == list(map(_reading, model.features))
    if same_inputs and [w.shape for w in old_others] == [w.shape for w in others]:
        for old, weights in zip(old_others, others, strict=True):
            weights.assign(old)
    else:
        fresh.append("all layers but the tables")
    if fresh:
        log.warning(
            "The features or options have changed, so these start from scratch: %s.",
            ", ".join(dict.fromkeys(fresh)),
        )


def _reading(feature: Feature) -> tuple[Any, ...]:
    return feature.key, feature.scope, feature.kind, feature.shape


def _joined(earlier: Table, table: Table) -> Table:
    if earlier.values is None or table.values is None:
        return table
    old, new = (pd.Series(t.counts, pd.Index(t.values, object), np.int64) for t in (earlier, table))
    # The penalty on a row falls with its count, and a row that has learned much is to keep that.
    counts = pd.concat([old, new]).groupby(level=0, sort=False).max()
    return Table(values=tuple(counts.index), counts=tuple(counts.tolist()), width=table.width)


def _rows(earlier: Table, table: Table) -> np.ndarray | None:
    """For each row of `table`, the one that the earlier model used for its id."""
    if earlier.values is None or table.values is None:
        same_buckets = earlier.values == table.values and earlier.rows == table.rows
        return np.arange(table.rows) if same_buckets else None
    places = pd.Index(earlier.values, object).get_indexer(pd.Index(table.values, object))
    return np.append(np.arange(FIRST_ID), np.where(places < 0, UNKNOWN, FIRST_ID + places))


def _tables(model: keras.Model) -> Iterator[tuple[tuple[int, str], tf.Variable]]:
    """A model may have several sets of tables, such as one for candidates and one for histories."""
    sets = (layer for layer in model.layers if isinstance(layer, Embeddings))
    for place, embeddings in enumerate(sets):
        for key, table in embeddings.tables.items():
            if table.built:
                yield (place, key), table.embeddings


def _others(model: keras.Model, tables: dict[Any, tf.Variable]) -> list[tf.Variable]:
    known = set(map(id, tables.values()))
    return [weights for weights in model.weights if id(weights) not in known]
