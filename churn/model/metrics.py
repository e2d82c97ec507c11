"""How good a set of probabilities is, given what happened."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

Outcomes = NDArray[np.bool_]
Probabilities = NDArray[np.float64]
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
    return np.asarray(-np.log(np.where(churned, bounded, 1 - bounded)))


def has_both_classes(churned: Outcomes) -> bool:
    return bool(churned.any() and not churned.all())


def measure(churned: Outcomes, probability: Probabilities) -> Metrics:
    ranked = has_both_classes(churned)
    return Metrics(
        log_loss=float(row_losses(churned, probability).mean()),
        auc=float(roc_auc_score(churned, probability)) if ranked else None,
        average_precision=float(average_precision_score(churned, probability)) if ranked else None,
        brier_score=float(np.mean((probability - churned) ** 2)),
        top_decile_lift=float(np.interp(0.1, *gains(churned, probability)) / 0.1)
        if ranked
        else None,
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
    flagged = probability >= threshold
    return Confusion(
        threshold, _class_figures(churned, flagged), _class_figures(~churned, ~flagged)
    )


def _class_figures(actual: Outcomes, predicted: Outcomes) -> ClassFigures:
    right, members, named = int((actual & predicted).sum()), int(actual.sum()), int(predicted.sum())
    return ClassFigures(
        right=right,
        wrong=members - right,
        precision=right / named if named else None,
        recall=right / members if members else None,
        f1=2 * right / (members + named) if members + named else None,
    )
