"""Keras metrics for click probabilities. Each gives the same result however rows are batched."""

from tfattnrec.metrics.auc import AUC, GroupAUC, group_auc
from tfattnrec.metrics.probability import F1, CalibrationError, LogLoss

__all__ = ["AUC", "F1", "CalibrationError", "GroupAUC", "LogLoss", "group_auc"]
