"""The two tasks that learn from clicks alone, and answer with the best items of the catalogue."""

from functools import partial

from tfattnrec.config import DataConfig
from tfattnrec.errors import InputError
from tfattnrec.schema import Columns
from tfattnrec.tasks.candidates import CandidateSamples, Request
from tfattnrec.tasks.candidates.task import candidate_task
from tfattnrec.tasks.task import TEXT_KEYS, Task, refuse_unused
from tfattnrec.tasks.top_k.baselines import baselines
from tfattnrec.tasks.top_k.dot_product import DotProductModel, Query
from tfattnrec.tasks.top_k.evaluation import beside_log_rows, details, measure, predict, resampled
from tfattnrec.tasks.top_k.model import TopKModel
from tfattnrec.tasks.top_k.next_item import NextItemModel
from tfattnrec.tasks.top_k.pairwise import PairwiseModel
from tfattnrec.tasks.top_k.samples import NextItemSamples, PairwiseSamples
from tfattnrec.tasks.top_k.signatures import signatures


def _check(needs_order: bool, columns: Columns, config: DataConfig) -> None:
    refuse_unused(config, TEXT_KEYS, "A model of clicks")
    if not (columns.has_history or (columns.user and not needs_order)):
        raise InputError(
            "Lists are learned from histories. Name the columns with --user and --time."
        )
    if config.keep_negatives < 1:
        raise InputError("`keep_negatives` is for ranking models. Lists learn from clicks alone.")
    if config.candidate_features or config.slot:
        raise InputError(
            "Candidate features and slots describe one showing of an item, and a list is chosen "
            "from items that have not been shown. Leave them out, or use a ranking model."
        )


def _task(model: type[TopKModel], samples: type[CandidateSamples], excludes_seen: bool) -> Task:
    return candidate_task(
        name=model.task_name,
        samples=samples,
        learns_from_labels=False,
        excludes_seen=excludes_seen,
        check=partial(_check, model is NextItemModel),
        predict=predict,
        baselines=baselines,
        measure=measure,
        headline=lambda schema: f"ndcg@{schema.protocol.k[-1]}",
        resampled=resampled,
        details=details,
        beside_log_rows=beside_log_rows,
        signatures=signatures,
    )


NEXT_ITEM = _task(NextItemModel, NextItemSamples, excludes_seen=False)
PAIRWISE = _task(PairwiseModel, PairwiseSamples, excludes_seen=True)

__all__ = [
    "NEXT_ITEM",
    "PAIRWISE",
    "DotProductModel",
    "NextItemModel",
    "PairwiseModel",
    "Query",
    "Request",
    "TopKModel",
]
