"""One part of a log as a source of batches, whether it is in memory or streamed from files."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from tfattnrec.backend import tf
from tfattnrec.data.blocks import Block
from tfattnrec.data.encoding import Encoder, look_up
from tfattnrec.data.hashing import mix
from tfattnrec.data.log import from_column
from tfattnrec.data.threads import in_one_thread
from tfattnrec.errors import InputError
from tfattnrec.schema import EVENT_SCOPES, Schema

Batch = tuple[dict[str, Any], np.ndarray]
Stream = Callable[[np.random.Generator | None], Iterator[pd.DataFrame]]
"""Gives frames of whole chunks, a block at a time, in a random order if given a generator."""
S = TypeVar("S", bound="Samples")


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
        fewer = type(self)(
            self.schema, self._stream, training=self.training, seed=self.seed, encoder=self._encoder
        )
        fewer._share = size / len(self)
        return fewer

    def __len__(self) -> int:
        return self._outline[0]

    def dataset(self, batch_size: int, shuffle: bool | None = None) -> tf.data.Dataset:
        """Batches of `(inputs, labels)` for `fit`, `evaluate` and `predict`.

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
        for block in self.blocks(rng):
            targets = rng.permutation(np.sort(block.targets)) if rng else block.targets
            while len(targets):
                room = batch_size - (len(unfinished[1]) if unfinished else 0)
                batch, targets = self.cut(block, targets[:room], epoch), targets[room:]
                if unfinished:
                    batch = tf.nest.map_structure(_stack, unfinished, batch)
                unfinished = batch if len(batch[1]) < batch_size else None
                if not unfinished:
                    yield batch
        if unfinished:
            yield unfinished

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        if only_block := self._outline[1]:
            return iter([only_block])
        return in_one_thread(map(self._encode, self._stream(rng)))

    @cached_property
    def _outline(self) -> tuple[int, Block | None]:
        """The number of samples, and the block if it is the only one, which then stays cached."""
        sizes, block = [], None
        for block in map(self._encode, self._stream(None)):
            sizes.append(len(block.targets))
        return sum(sizes), block if len(sizes) == 1 else None

    def _encode(self, chunks: pd.DataFrame) -> Block:
        schema, encoder = self.schema, self._encoder
        values = {
            "user": look_up(encoder.users, chunks["user"]),
            "item": look_up(encoder.items, chunks["item"]),
        }
        for feature in schema.of(*EVENT_SCOPES):
            values[feature.key] = encoder.array(feature, from_column(chunks[feature.key], feature))
        length = schema.protocol.history_length(schema.history_length, self.training)
        block = Block(chunks, values, schema.features, length, schema.columns.slot is not None)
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
