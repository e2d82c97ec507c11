"""Whether the newest realised figures are worse than luck can explain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import sqrt
from statistics import median
from typing import Any

from churn.outcomes.performance import Performance

# A new date is judged every night, so the bar for noise is high.
STANDARD_ERRORS = 3
# With millions of customers every difference is beyond noise. These are large enough to matter.
RATE_TOLERANCE = 0.2
AUC_TOLERANCE = 0.02
REFERENCE_DAYS = 180
MIN_LEAVERS = 10


@dataclass(frozen=True)
class Decay:
    decayed: bool
    summary: str


def detect_recorded_decay(rows: Iterable[Mapping[str, Any]]) -> Decay:
    return detect_decay(Performance(**row) for row in rows)


def detect_decay(series: Iterable[Performance]) -> Decay:
    """Compare the newest date's churn with its prediction, and its AUC with earlier dates'."""
    overall = sorted((row for row in series if row.segment is None), key=lambda r: r.as_of_date)
    if not overall:
        return Decay(False, "No published scores are mature yet.")
    newest = overall[-1]
    rates = (
        f"of the customers scored on {newest.as_of_date}, {newest.actual_rate:.1%} left within "
        f"{newest.horizon_days} days, and {newest.predicted_rate:.1%} were predicted to"
    )
    if max(newest.leavers, newest.predicted_rate * newest.customers) < MIN_LEAVERS:
        return Decay(False, f"Too few leavers to judge: {rates}.")
    signs = [rates] if _misses_the_rate(newest) else []
    if (usual := _auc_fallen_from(newest, overall)) is not None:
        signs.append(f"ROC-AUC fell from {usual:.3f} to {newest.auc:.3f} on {newest.as_of_date}")
    if signs:
        return Decay(True, f"The scores have decayed beyond noise: {'; '.join(signs)}.")
    return Decay(False, f"No sign of decay: {rates}.")


def _misses_the_rate(row: Performance) -> bool:
    rate = (row.predicted_rate + row.actual_rate) / 2
    noise = STANDARD_ERRORS * sqrt(rate * (1 - rate) / row.customers)
    miss = abs(row.actual_rate - row.predicted_rate)
    return miss > max(noise, RATE_TOLERANCE * row.predicted_rate)


def _auc_fallen_from(newest: Performance, series: list[Performance]) -> float | None:
    horizon = newest.horizon_days
    # Dates less than a horizon apart share their leavers.
    earlier = [
        row
        for row in series
        if row.horizon_days == horizon
        and row.leavers >= MIN_LEAVERS
        and horizon <= (newest.as_of_date - row.as_of_date).days <= horizon + REFERENCE_DAYS
    ]
    aucs = [row.auc for row in earlier if row.auc is not None]
    if newest.auc is None or not aucs:
        return None
    usual = median(aucs)
    periods = 1 + (earlier[-1].as_of_date - earlier[0].as_of_date).days // horizon
    variance = _auc_variance(usual, newest) + _auc_variance(usual, earlier[-1]) / periods
    return (
        usual if usual - newest.auc > max(AUC_TOLERANCE, STANDARD_ERRORS * sqrt(variance)) else None
    )


def _auc_variance(auc: float, row: Performance) -> float:
    """Return the variance of an ROC-AUC, by Hanley and McNeil's approximation."""
    leavers, stayers = row.leavers, max(row.customers - row.leavers, 1)
    total = auc * (1 - auc)
    total += (leavers - 1) * (auc / (2 - auc) - auc**2)
    total += (stayers - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    return total / (leavers * stayers)
