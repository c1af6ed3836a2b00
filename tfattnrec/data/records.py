"""Chunks as TFRecord files of tf.Example, one chunk a record.

A record lists its targets under their own names and its other events under `lead_<name>`, so
that whatever counts a record's plain features counts every event once.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.log import as_column, from_column, missing_values
from tfattnrec.data.spill import in_blocks
from tfattnrec.schema import EVENT_SCOPES, Feature

LEAD = "lead_"

_CHUNKS_PER_READ = 256
_HISTORY_COLUMNS = {"item": tf.string, "time": tf.int64, "label": tf.int64, "page_slot": tf.int64}
TARGET_COLUMNS = _HISTORY_COLUMNS | {
    "user": tf.string,
    "sample_weight": tf.float32,
    **dict.fromkeys(
        [
            "step",
            "row",
            "group",
            "period",
            "grade",
            "clicks_only",
            "since",
            "earlier_events",
            "earlier_clicks",
        ],
        tf.int64,
    ),
}


def to_example(values: Mapping[str, np.ndarray]) -> bytes:
    """Arrays of text, whole numbers or floats as a serialised tf.Example."""
    example = tf.train.Example()
    for name, array in values.items():
        feature, flat = example.features.feature[name], np.ravel(array).tolist()
        if array.dtype.kind in "OU":
            feature.bytes_list.value.extend(text.encode() for text in flat)
        elif array.dtype.kind == "f":
            feature.float_list.value.extend(flat)
        else:
            feature.int64_list.value.extend(map(int, flat))
    return example.SerializeToString(deterministic=True)


def to_records(chunks: pd.DataFrame, features: Sequence[Feature]) -> Iterator[bytes]:
    chunks = chunks.assign(step=chunks.groupby("chunk").cumcount())
    arrays = {name: chunks[name].to_numpy() for name in TARGET_COLUMNS}
    arrays["sample_weight"] = arrays["sample_weight"].astype(np.float32)
    arrays |= {
        _record_name(f): from_column(chunks[f.key], f) for f in features if f.scope in EVENT_SCOPES
    }
    lead_names = [name.removeprefix(LEAD) for name in _types(features) if name.startswith(LEAD)]
    is_target = chunks["is_target"].to_numpy()
    for events in chunks.groupby("chunk").indices.values():
        targets, lead = events[is_target[events]], events[~is_target[events]]
        yield to_example(
            {name: array[targets] for name, array in arrays.items()}
            | {LEAD + name: arrays[name][lead] for name in lead_names}
        )


def split_record_name(name: str) -> tuple[str, int]:
    """A feature's key, and the number of values that it has for each event."""
    key, _, size = name.partition(".")
    return key, int(size or 1)


def _record_name(feature: Feature) -> str:
    """A vector's name ends in its length, which Transform has no other way to know."""
    return f"{feature.key}.{feature.size}" if feature.kind == "vector" else feature.key


def _types(features: Sequence[Feature]) -> dict[str, tf.DType]:
    types = TARGET_COLUMNS | {LEAD + name: dtype for name, dtype in _HISTORY_COLUMNS.items()}
    for feature in features:
        dtype = tf.string if feature.is_text else tf.float32
        if feature.scope in EVENT_SCOPES:
            types[_record_name(feature)] = dtype
        if feature.scope == "history":
            types[LEAD + _record_name(feature)] = dtype
    return types


def read_blocks(
    files: Sequence[str], features: Sequence[Feature], rng: np.random.Generator | None = None
) -> Iterator[pd.DataFrame]:
    """Stream gzip files of records as frames of chunks, in a random order if given `rng`."""
    records = tf.data.Dataset.from_tensor_slices(rng.permutation(files) if rng else files)
    records = records.interleave(
        lambda file: tf.data.TFRecordDataset(file, "GZIP"), cycle_length=16 if rng else 1
    )
    if rng:
        records = records.shuffle(8 * _CHUNKS_PER_READ, seed=int(rng.integers(1, 2**31)))
    spec = {name: tf.io.RaggedFeature(dtype) for name, dtype in _types(features).items()}
    parsed = records.batch(_CHUNKS_PER_READ).map(lambda batch: tf.io.parse_example(batch, spec))
    return in_blocks(
        _to_chunks(batch, features, first_chunk=number * _CHUNKS_PER_READ)
        for number, batch in enumerate(parsed)
    )


def _to_chunks(
    batch: Mapping[str, tf.RaggedTensor], features: Sequence[Feature], first_chunk: int
) -> pd.DataFrame:
    def flat(name: str) -> np.ndarray:
        values = batch[name].values.numpy()
        if values.dtype != object:
            return values
        codes, distinct = pd.factorize(values)
        return np.array([text.decode() for text in distinct], dtype=object)[codes]

    targets = batch["item"].row_lengths().numpy()
    sizes = targets + batch["lead_item"].row_lengths().numpy()
    is_target = np.zeros(sizes.sum(), bool)
    is_target[np.repeat(np.cumsum(sizes) - sizes, targets) + flat("step")] = True
    first_targets = np.repeat(np.cumsum(targets) - targets, sizes)

    def merged(name: str, values: np.ndarray) -> np.ndarray:
        values[is_target] = flat(name).reshape(-1, *values.shape[1:])
        if LEAD + name in batch:
            values[~is_target] = flat(LEAD + name).reshape(-1, *values.shape[1:])
        return values

    # Lead-in events start as copies of their chunk's first target: same user, group and since.
    columns = {name: merged(name, flat(name)[first_targets]) for name in TARGET_COLUMNS}
    for feature in features:
        if feature.scope in EVENT_SCOPES:
            values = merged(_record_name(feature), missing_values(feature, len(is_target)))
            columns[feature.key] = as_column(values)
    chunk = first_chunk + np.repeat(np.arange(len(sizes)), sizes)
    return pd.DataFrame(columns | {"chunk": chunk, "is_target": is_target})
