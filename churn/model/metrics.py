"""How good a set of probabilities is, given what happened."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.metrics import (
    average_precision_score,
    confusion_matrix,
    precision_recall_curve,
    precision_recall_fscore_support,
)

from churn.metrics import (
    Outcomes,
    Probabilities,
    auc_and_lift,
    brier_score,
    has_both_classes,
    log_losses,
)

# One row of a table of models, in types that a Prefect artifact accepts.
Figures = dict[str, str | float]

# A float32 probability can round to exactly 0 or 1, whose loss would be infinite.
SUREST = 1e-7


@dataclass(frozen=True)
class Metrics:
    """The ranking figures are None where the outcomes have only one class."""

    log_loss: float
    auc: float | None
    average_precision: float | None
    brier_score: float
    top_decile_lift: float | None
    accuracy: float
    predicted_rate: float
    actual_rate: float
    rows: int

    def figures(self, model: str) -> Figures:
        values = asdict(self).items()
        return {"model": model} | {
            name: "n/a" if value is None else round(value, 4) for name, value in values
        }


@dataclass(frozen=True)
class ClassFigures:
    """One row of a confusion matrix."""

    right: int
    wrong: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Confusion:
    threshold: float
    left: ClassFigures
    stayed: ClassFigures


def row_losses(churned: Outcomes, probability: ArrayLike) -> NDArray[np.float64]:
    bounded = np.clip(np.asarray(probability, np.float64), SUREST, 1 - SUREST)
    return log_losses(churned, logit(bounded))


def measure(churned: Outcomes, probability: Probabilities) -> Metrics:
    ranked = has_both_classes(churned)
    auc, lift = auc_and_lift(churned, probability) if ranked else (None, None)
    return Metrics(
        log_loss=float(row_losses(churned, probability).mean()),
        auc=auc,
        average_precision=float(average_precision_score(churned, probability)) if ranked else None,
        brier_score=brier_score(churned, probability),
        top_decile_lift=lift,
        accuracy=float(np.mean((probability >= 0.5) == churned)),
        predicted_rate=float(probability.mean()),
        actual_rate=float(churned.mean()),
        rows=len(churned),
    )


def average(folds: Sequence[Metrics]) -> Metrics:
    """Weigh each fold by its rows, and pass over figures that a fold doesn't have."""
    means: dict[str, Any] = {}
    for name in asdict(folds[0]):
        known = [fold for fold in folds if getattr(fold, name) is not None]
        total = sum(getattr(fold, name) * fold.rows for fold in known)
        means[name] = total / sum(fold.rows for fold in known) if known else None
    means["rows"] = sum(fold.rows for fold in folds)
    return Metrics(**means)


def gains(
    churned: Outcomes, probability: Probabilities
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the share of customers called, riskiest first, and the share of leavers reached."""
    # Tied customers enter together, so the order of the rows earns nothing.
    _, level = np.unique(-probability, return_inverse=True)
    called = np.cumsum(np.bincount(level)) / len(churned)
    reached = np.cumsum(np.bincount(level, weights=churned)) / churned.sum()
    return np.append(0.0, called), np.append(0.0, reached)


def best_f1_threshold(churned: Outcomes, probability: Probabilities) -> float:
    precision, recall, thresholds = precision_recall_curve(churned, probability)
    f1 = 2 * precision * recall / np.maximum(precision + recall, SUREST)
    return float(thresholds[np.argmax(f1[:-1])])


def confusion(churned: Outcomes, probability: Probabilities, threshold: float) -> Confusion:
    flagged, classes = probability >= threshold, [True, False]
    *rates, sizes = precision_recall_fscore_support(
        churned, flagged, labels=classes, zero_division=np.nan
    )
    right = confusion_matrix(churned, flagged, labels=classes).diagonal().tolist()
    left, stayed = (
        ClassFigures(hits, int(size) - hits, *(None if np.isnan(x) else float(x) for x in row))
        for hits, size, *row in zip(right, sizes, *rates, strict=True)
    )
    return Confusion(threshold, left, stayed)
