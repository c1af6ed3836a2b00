"""Test samples with raw ids and values, one for each candidate, as TFX's Evaluator needs them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tfattnrec.config import DataConfig
from tfattnrec.data.blocks import Arrays, Block, block_of
from tfattnrec.data.listed import as_rows
from tfattnrec.data.log import PARTS, from_column
from tfattnrec.data.negatives import NegativeSampler
from tfattnrec.data.survey import Survey
from tfattnrec.protocol import ABOVE, ABOVE_COUNT, is_per_step
from tfattnrec.schema import EVENT_SCOPES, FIRST_ID, LISTED, Catalogue
from tfattnrec.tasks.candidates.samples import cut_candidates
from tfattnrec.tasks.task import Task


def raw_samples(
    task: Task, chunks: pd.DataFrame, survey: Survey, config: DataConfig, item_events: np.ndarray
) -> Iterator[tuple[int, Arrays]]:
    features, length = survey.features, task.history_length(config, PARTS.index("test"))
    values = {f.key: from_column(chunks[f.key], f) for f in features if f.scope in EVENT_SCOPES}
    values["user"] = chunks["user"].to_numpy(object)
    values["item"] = survey.items.rows(chunks["item"])
    if LISTED in values:
        length = task.protocol(config).history_length(config.history_length, training=False)
        values[LISTED] = as_rows(chunks[LISTED], survey.items, length)
    block = block_of(chunks, values, features, length, survey.columns)
    block.targets = block.targets[task.samples.keeps(block)]
    sampler = None
    if task.learns_from_labels and survey.columns.label is None:
        sampler = NegativeSampler(
            item_events, config.negatives, config.negative_sampling, config.seed
        )
    return _of_block(block, sampler, survey.items)


def _of_block(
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
