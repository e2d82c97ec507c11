"""ROC-AUC, lift, log-loss and the Brier score, quick enough for a night's millions of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Outcomes = NDArray[np.bool_]
Probabilities = NDArray[np.float64]


def has_both_classes(churned: Outcomes) -> bool:
    return bool(churned.any() and not churned.all())


def auc_and_lift(churned: Outcomes, scores: NDArray[Any]) -> tuple[float, float]:
    """Return ROC-AUC and top-decile lift. Tied customers share their places."""
    everyone, leavers = np.sort(scores), np.sort(scores[churned])
    count, left = len(everyone), len(leavers)
    low, high = (np.searchsorted(everyone, leavers, side) for side in ("left", "right"))
    auc = float(((low + high) / 2).sum() - left**2 / 2) / (left * (count - left))
    return auc, float(np.clip((high - 0.9 * count) / (high - low), 0, 1).mean() / 0.1)


def auc_error(rows: int, leavers: int) -> float:
    """Return the standard error of a useless model's ROC-AUC. A better model's is smaller."""
    return float(np.sqrt((rows + 1) / (12 * leavers * (rows - leavers))))


def log_losses(churned: Outcomes, log_odds: NDArray[Any]) -> NDArray[Any]:
    """Return each row's log-loss."""
    return np.asarray(np.logaddexp(0, log_odds) - churned * log_odds)


def brier_score(churned: Outcomes, probability: NDArray[Any]) -> float:
    return float(np.square(probability - churned).mean(dtype=np.float64))
