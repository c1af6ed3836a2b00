"""Ranking: the probability that a user clicks each of some candidates."""

from tfattnrec.tasks.ranking.baselines import baselines
from tfattnrec.tasks.ranking.evaluation import measure, predict
from tfattnrec.tasks.ranking.model import RankingModel
from tfattnrec.tasks.ranking.request import Request
from tfattnrec.tasks.ranking.samples import RankingSamples, raw_samples
from tfattnrec.tasks.ranking.signatures import signatures
from tfattnrec.tasks.task import Task

RANKING = Task(
    name=RankingModel.task_name,
    samples=RankingSamples,
    raw_samples=raw_samples,
    monitor="log_loss",
    predict=predict,
    baselines=baselines,
    measure=measure,
    signatures=signatures,
)

__all__ = ["RANKING", "RankingModel", "RankingSamples", "Request"]
