"""Ranking: the probability that a user clicks each of some candidates."""

from tfattnrec.config import LEAVE_ONE_OUT, DataConfig
from tfattnrec.errors import InputError
from tfattnrec.schema import Columns
from tfattnrec.tasks.candidates import Request
from tfattnrec.tasks.candidates.signatures import signatures
from tfattnrec.tasks.candidates.task import candidate_task
from tfattnrec.tasks.ranking.baselines import baselines
from tfattnrec.tasks.ranking.evaluation import beside_log_rows, details, measure, predict, resampled
from tfattnrec.tasks.ranking.model import RankingModel
from tfattnrec.tasks.ranking.samples import RankingSamples
from tfattnrec.tasks.task import TEXT_KEYS, refuse_unused


def _check(columns: Columns, config: DataConfig) -> None:
    refuse_unused(config, TEXT_KEYS, "A model of clicks")
    if config.split == LEAVE_ONE_OUT and columns.label:
        raise InputError(
            f"The split {LEAVE_ONE_OUT} picks clicks, so it would distort the click rate that a "
            "ranking model is tested on. Split by time, or use --label none."
        )
    if config.keep_negatives < 1 and not columns.label:
        raise InputError(
            "`keep_negatives` thins a log's own non-clicks, and this one has no labels. Its "
            "sampled negatives are set by `negatives`."
        )
    if config.test_negatives:
        raise InputError(
            "`test_negatives` is for next-item and pairwise models. Ranking uses `negatives`."
        )


RANKING = candidate_task(
    name=RankingModel.task_name,
    samples=RankingSamples,
    learns_from_labels=True,
    excludes_seen=False,
    check=_check,
    predict=predict,
    baselines=baselines,
    measure=measure,
    headline=lambda schema: "auc",
    resampled=resampled,
    details=details,
    beside_log_rows=beside_log_rows,
    signatures=signatures,
)

__all__ = ["RANKING", "RankingModel", "RankingSamples", "Request"]
