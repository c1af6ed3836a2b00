"""Keras metrics for probabilities and lists. None depends on how rows are batched."""

from tfattnrec.metrics.auc import AUC, GroupAUC, group_auc
from tfattnrec.metrics.probability import F1, CalibrationError, LogLoss
from tfattnrec.metrics.top_k import MRR, NDCG, HitRate, TopKMetric, target_ranks

__all__ = [
    "AUC",
    "F1",
    "MRR",
    "NDCG",
    "CalibrationError",
    "GroupAUC",
    "HitRate",
    "LogLoss",
    "TopKMetric",
    "group_auc",
    "target_ranks",
]
