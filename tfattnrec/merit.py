"""Which way each metric points."""

import math


def lower_is_better(metric: str) -> bool:
    return metric in ("log_loss", "ece", "rmse", "mse", "mae")


def merit(metric: str, value: float | None) -> float:
    """Higher for a better value, and lowest for one that is not defined."""
    return -math.inf if value is None else -value if lower_is_better(metric) else value
