"""Our samples as the peers take them: ready-made arrays, with the clicks padded to one length."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from timing.cases import CANDIDATES, HISTORY, TEST_BATCHES, Job

Arrays = dict[str, np.ndarray]
TRAINING_BATCHES = 200


def write(job: Job) -> None:
    """The first batches of our first epoch, the first of the test part, and facts of both."""
    from timing.logs import open_log  # Peers import this module too.

    job.cache.mkdir(parents=True, exist_ok=True)
    train, _, test = open_log(job).split(job.case.task)
    batch = job.case.batch
    full_batches = min(len(train) // batch, TRAINING_BATCHES)
    training = _padded(itertools.islice(train.batches(batch, shuffle=True), full_batches))
    np.savez(job.cache / "train.npz", **training)
    np.savez(job.cache / "test.npz", **_padded(itertools.islice(test.batches(batch), TEST_BATCHES)))
    facts = {
        "training_samples": len(train),
        "items": int(np.count_nonzero(train.schema.items.events)),  # Of the training part.
        "table_rows": len(train.schema.items.ids) + 2,  # With padding and the unknown id.
        "mean_clicks": float(training["length"].mean()),
        "max_clicks": int(training["length"].max()),
    }
    (job.cache / "facts.json").write_text(json.dumps(facts))


def _padded(batches: Iterable[tuple[Arrays, np.ndarray]]) -> Arrays:
    parts = []
    for inputs, labels in batches:
        real = np.arange(inputs["history"].shape[1]) < inputs["history_length"][:, None]
        clicked = real & (inputs["history_labels"] != 0)
        length = clicked.sum(axis=1, dtype=np.int32)
        history = np.zeros((len(length), HISTORY), np.int32)
        history[np.arange(HISTORY) < length[:, None]] = inputs["history"][clicked]
        parts.append((inputs["candidates"][:, 0], history, length, labels[:, 0]))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("item", "history", "length", "label"), columns, strict=True))


def read(job: Job, part: str) -> Arrays:
    return dict(np.load(job.cache / f"{part}.npz"))


def facts(job: Job) -> dict[str, Any]:
    return json.loads((job.cache / "facts.json").read_text())


def sliced(arrays: dict[str, Any], size: int) -> Iterator[dict[str, Any]]:
    for start in range(0, len(arrays["item"]), size):
        yield {name: values[start : start + size] for name, values in arrays.items()}


def request(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """The table rows of one user's clicks, and of the candidates to rank for that user."""
    train = read(job, "train")
    candidates = np.random.default_rng(0).choice(np.unique(train["item"]), CANDIDATES, False)
    return train["history"][train["length"].argmax(), : job.case.request_clicks], candidates


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    positives, negatives = scores[labels == 1], np.sort(scores[labels == 0])
    below, not_above = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float(np.mean(below + not_above) / 2 / len(negatives))
