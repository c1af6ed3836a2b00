"""One part of a log as a source of batches, whether it is in memory or streamed from files."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.blocks import Block, block_of
from tfattnrec.data.encoding import Encoder, look_up
from tfattnrec.data.hashing import mix
from tfattnrec.data.listed import as_rows
from tfattnrec.data.log import from_column
from tfattnrec.data.threads import in_one_thread
from tfattnrec.errors import InputError
from tfattnrec.schema import EVENT_SCOPES, LISTED, Schema

Batch = tuple[Any, ...]
"""The inputs, the labels and, if the log has them, the samples' weights."""
Stream = Callable[[np.random.Generator | None], Iterator[pd.DataFrame]]
"""Gives frames of whole chunks, a block at a time, in a random order if given a generator."""
S = TypeVar("S", bound="Samples")


class _Outline(NamedTuple):
    counts: np.ndarray
    weights: np.ndarray
    """Both have the sum over the non-clicks, and then that over the clicks."""
    only_block: Block | None
    """It then stays in memory."""


class Samples:
    """Holds events, and cuts samples from them a batch at a time. Each task has a subclass."""

    requirement: ClassVar[str] = "every event is one"
    """What makes an event a sample, for the message that there are none."""

    def __init__(
        self,
        schema: Schema,
        chunks: pd.DataFrame | Stream,
        *,
        training: bool = False,
        seed: int = 0,
        encoder: Encoder | None = None,
    ) -> None:
        """Parts may share the schema's `encoder`, which is large if the catalogues are."""
        self.schema, self.training, self.seed = schema, training, seed
        self._stream = (lambda rng: iter([chunks])) if isinstance(chunks, pd.DataFrame) else chunks
        self._share = 1.0
        self._kept_negatives = schema.keep_negatives if training else 1.0
        self._epochs = itertools.count()
        self._encoder = encoder or Encoder(schema, schema.of(*EVENT_SCOPES))

    def cut(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        """The model's inputs and labels for some of a block's targets."""
        raise NotImplementedError

    @classmethod
    def keeps(cls, block: Block) -> np.ndarray:
        """Which of a block's targets are samples for this task."""
        return np.ones(len(block.targets), bool)

    def thinned(self: S, size: int) -> S:
        """About `size` of the samples, and always the same ones, or all if there are no more."""
        if size >= len(self):
            return self
        fewer = self.with_schema(self.schema, self._encoder)
        fewer._share = size / len(self)
        return fewer

    def with_schema(self: S, schema: Schema, encoder: Encoder | None = None) -> S:
        """The same events, encoded by another schema."""
        return type(self)(
            schema, self._stream, training=self.training, seed=self.seed, encoder=encoder
        )

    def with_seed(self: S, seed: int) -> S:
        """The same events from the first epoch on, in another order and with other negatives."""
        other = self.with_schema(self.schema, self._encoder)
        other.seed = seed
        return other

    def from_epoch(self: S, epoch: int) -> S:
        """Its next pass has the order and the negatives of that epoch."""
        self._epochs = itertools.count(epoch)
        return self

    def where(self: S, keeps: Callable[[pd.DataFrame], pd.Series]) -> S:
        """With only those events as samples that `keeps` is true for."""
        other = self.with_schema(self.schema, self._encoder)
        other._stream = lambda rng: (
            chunks.assign(is_target=chunks["is_target"] & keeps(chunks))
            for chunks in self._stream(rng)
        )
        return other

    def digest(self) -> str:
        """It changes with any event, label or feature value that a sample holds."""
        digest = hashlib.sha256()
        for block in self.blocks():
            plain = block.chunks[["time", "label", "sample_weight", "page_slot", "is_target"]]
            for values in (*block.values.values(), *(each for _, each in plain.items())):
                digest.update(np.asarray(values).tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        """Of one pass, which may leave some non-clicks out."""
        non_clicks, clicks = self._outline.counts
        return int(clicks + math.floor(non_clicks * self._kept_negatives))

    @property
    def click_weight(self) -> float:
        """The mean weight of a click, over that of a non-click."""
        non_click, click = self._outline.weights / self._outline.counts
        return click / non_click

    def dataset(self, batch_size: int, shuffle: bool | None = None) -> tf.data.Dataset:
        """Batches of `(inputs, labels)`, with any weights, for `fit`, `evaluate` and `predict`.

        The training part gets a new order and new negatives on every pass. The other parts are
        always the same. They keep the order of the log's rows within each block, and a log of up
        to a million events is one block.
        """
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        if not len(self):
            raise InputError(f"These events give no samples: {self.requirement}.")
        shuffled = self.training if shuffle is None else shuffle
        signature = tf.nest.map_structure(
            lambda array: tf.TensorSpec([None] * array.ndim, array.dtype),
            next(self.batches(1)),
        )
        batches = tf.data.Dataset.from_generator(
            lambda: self.batches(batch_size, next(self._epochs) if self.training else 0, shuffled),
            output_signature=signature,
        )
        steps = tf.data.experimental.assert_cardinality(math.ceil(len(self) / batch_size))
        return batches.apply(steps).prefetch(2)

    def batches(self, batch_size: int, epoch: int = 0, shuffle: bool = False) -> Iterator[Batch]:
        """One pass as NumPy arrays. Only the last batch may be short."""
        rng = np.random.default_rng([self.seed, epoch]) if shuffle else None
        unfinished: Batch | None = None
        for block, targets in self._down_sampled(self.blocks(rng), epoch):
            targets = rng.permutation(np.sort(targets)) if rng else targets
            while len(targets):
                room = batch_size - (len(unfinished[1]) if unfinished else 0)
                batch, targets = self._batch(block, targets[:room], epoch), targets[room:]
                if unfinished:
                    batch = tf.nest.map_structure(_stack, unfinished, batch)
                unfinished = batch if len(batch[1]) < batch_size else None
                if not unfinished:
                    yield batch
        if unfinished:
            yield unfinished

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        if only_block := self._outline.only_block:
            return iter([only_block])
        return in_one_thread(map(self._encode, self._stream(rng)))

    def _batch(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        batch = self.cut(block, targets, epoch)
        if not self.schema.columns.weight:
            return batch
        # With a mean of 1, the unit of the weights does not change how much a penalty counts.
        mean = self._outline.weights.sum() / self._outline.counts.sum()
        return (*batch, (block.column("sample_weight", targets) / mean).astype(np.float32))

    def _down_sampled(
        self, blocks: Iterator[Block], epoch: int
    ) -> Iterator[tuple[Block, np.ndarray]]:
        """Each epoch draws other non-clicks, but just as many, however the blocks fall."""
        rng, seen, kept = np.random.default_rng([self.seed, epoch, 1]), 0, 0
        for block in blocks:
            targets = block.targets
            if self._kept_negatives < 1:
                non_clicks = np.flatnonzero(block.labels[targets] == 0)
                seen += len(non_clicks)
                due = math.floor(seen * self._kept_negatives) - kept
                targets, kept = np.delete(targets, rng.permutation(non_clicks)[due:]), kept + due
            yield block, targets

    @cached_property
    def _outline(self) -> _Outline:
        counts, weights, blocks, block = np.zeros(2, np.int64), np.zeros(2), 0, None
        for block in map(self._encode, self._stream(None)):
            clicked = block.labels[block.targets] == 1
            counts += np.bincount(clicked, minlength=2)
            weights += np.bincount(clicked, block.column("sample_weight", block.targets), 2)
            blocks += 1
        if (counts.astype(bool) > weights.astype(bool)).any():
            raise InputError(
                f"Column {self.schema.columns.weight!r} gives the weight 0 to all the "
                f"{'non-clicks' if weights[1] else 'clicks'} of one part of the log."
            )
        return _Outline(counts, weights, block if blocks == 1 else None)

    def _encode(self, chunks: pd.DataFrame) -> Block:
        schema, encoder = self.schema, self._encoder
        values = {
            "user": look_up(encoder.users, chunks["user"]),
            "item": look_up(encoder.items, chunks["item"]),
        }
        length = schema.protocol.history_length(schema.history_length, self.training)
        for feature in schema.of(*EVENT_SCOPES):
            column = chunks[feature.key]
            values[feature.key] = (
                as_rows(column, schema.items, length)
                if feature.role == LISTED
                else encoder.array(feature, from_column(column, feature))
            )
        block = block_of(chunks, values, schema.features, length, schema.columns)
        chance = mix(*(block.column(name, block.targets) for name in ("group", "time"))) % 2**20
        block.targets = block.targets[self.keeps(block) & (chance < self._share * 2**20)]
        return block


def _stack(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Join two batches of one input, padding their inner axes to the same size."""
    shape = np.maximum(first.shape, second.shape)
    return np.concatenate(
        [
            np.pad(array, [(0, 0), *((0, extra) for extra in (shape - array.shape)[1:])])
            for array in (first, second)
        ]
    )
