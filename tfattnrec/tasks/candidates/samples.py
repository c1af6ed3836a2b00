"""A sample: one event as a candidate, beside any negatives that are drawn for it."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tfattnrec.data.blocks import Arrays, Block
from tfattnrec.data.negatives import NegativeSampler
from tfattnrec.data.samples import Batch, Samples
from tfattnrec.protocol import ABOVE, ABOVE_COUNT, is_per_step
from tfattnrec.schema import FIRST_ID, Catalogue


def cut_candidates(
    block: Block, targets: np.ndarray, sampler: NegativeSampler | None, epoch: int = 0
) -> Batch:
    """The candidates [B, N] with their features, and their labels [B, N]."""
    items, labels = block.values["item"][targets, None], block.labels[targets, None]
    if sampler:
        negatives = block.negatives(targets, sampler, epoch)
        items, labels = np.hstack([items, negatives]), np.hstack([labels, 0 * negatives])
    inputs = {"candidates": items.astype(np.int32), **block.features("candidate", targets[:, None])}
    return inputs, labels.astype(np.float32)


def raw_samples(
    block: Block, sampler: NegativeSampler | None, items: Catalogue
) -> Iterator[tuple[int, Arrays]]:
    """For a block of raw values: one sample for each candidate, with its label and weight."""
    ids = np.concatenate([[""] * FIRST_ID, items.id_array()])
    for start in range(0, len(block.targets), 1024):
        targets = block.targets[start : start + 1024]
        requests = block.request(targets)
        candidates, labels = cut_candidates(block, targets, sampler)
        requests["history"], candidates["item"] = (
            ids[requests["history"]],
            ids[candidates.pop("candidates")],
        )
        weights = block.column("sample_weight", targets).astype(np.float32)
        lengths = requests.pop("history_length")
        above, above_counts = requests.pop(ABOVE, None), requests.pop(ABOVE_COUNT, ())
        for row, column in np.ndindex(labels.shape):
            sample = {"label": labels[row, column, None].astype(int)}
            sample["sample_weight"] = weights[row, None]
            sample |= {name: values[row, column, None] for name, values in candidates.items()}
            for name, values in requests.items():
                # Even an empty history keeps one label, which says whether labels are known.
                steps = max(lengths[row], name == "history_labels")
                sample[name] = values[row, :steps] if is_per_step(name) else values[row, None]
            if above is not None:
                sample[ABOVE] = ids[above[row, : above_counts[row]]]
            yield int(targets[row]), sample


class CandidateSamples(Samples):
    """A request for each event, with the event's item as the first candidate."""

    def cut(self, block: Block, targets: np.ndarray, epoch: int) -> Batch:
        candidates, labels = cut_candidates(block, targets, self.sampler, epoch)
        return block.request(targets) | candidates, labels

    @property
    def negatives(self) -> int:
        """How many are drawn for each sample."""
        return self.schema.negatives

    @cached_property
    def sampler(self) -> NegativeSampler | None:
        if not self.negatives:
            return None
        events = np.array(self.schema.items.events)
        return NegativeSampler(events, self.negatives, self.schema.negative_sampling, self.seed)
