"""Moves a model's level, its mean probability, to that of the most recent outcomes.

A model learns who leaves from a year of dates, so on its own it would take months to follow a
change in how many do. Adding one number to every customer's log-odds leaves the ranking as it is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

from churn.metrics import Outcomes
from churn.model.examples import Examples

# Older periods are dropped if their level differs from the newer ones' by so many standard errors.
SIGN_OF_A_CHANGE = 2.5
# With fewer leavers or stayers, a level is mostly luck.
MIN_OUTCOMES = 20
MAX_SHIFT = 30

# Each period's predicted log-odds and its outcomes, the newest first.
Periods = Sequence[tuple[NDArray[Any], Outcomes]]


def shift_to_recent(
    log_odds: Callable[[pa.Table], NDArray[Any]], recent: Sequence[Examples]
) -> float:
    """Return what to add to the log-odds, given the outcomes of periods, the newest first.

    Periods are pooled back to the last change, so a steady level is measured on all of them.
    """
    periods = [(log_odds(period.features), period.churned) for period in recent if len(period)]
    while len(periods) > 1:
        gaps = [_gap(periods[:cut], periods[cut:]) for cut in range(1, len(periods))]
        if max(gaps) <= SIGN_OF_A_CHANGE:
            break
        periods = periods[: 1 + int(np.argmax(gaps))]
    return shift_to_match(*_pooled(periods)) if _is_enough(periods) else 0.0


def shift_to_match(log_odds: NDArray[Any], churned: Outcomes) -> float:
    """Return what to add to the log-odds for the mean probability to be the churn rate."""
    # Sorted, so that sums do not depend on row order.
    bounded = np.sort(log_odds.astype(np.float64)).clip(-MAX_SHIFT / 2, MAX_SHIFT / 2)
    leavers = np.clip(churned.sum(), 0.5, len(churned) - 0.5)
    return float(
        brentq(lambda shift: expit(bounded + shift).sum() - leavers, -MAX_SHIFT, MAX_SHIFT)
    )


def level_error(churned: Outcomes) -> float:
    """Return the standard error of the churn rate's log-odds."""
    return float(np.sqrt(1 / max(churned.sum(), 1) + 1 / max((~churned).sum(), 1)))


def _gap(newer: Periods, older: Periods) -> float:
    """Return how far apart the two levels are, in standard errors."""
    if not _is_enough(newer):
        return 0.0
    now, then = _pooled(newer), _pooled(older)
    error = np.hypot(level_error(now[1]), level_error(then[1]))
    return float(abs(shift_to_match(*now) - shift_to_match(*then)) / error)


def _pooled(periods: Periods) -> tuple[NDArray[Any], Outcomes]:
    log_odds, churned = zip(*periods, strict=True)
    return np.concatenate(log_odds), np.concatenate(churned)


def _is_enough(periods: Periods) -> bool:
    leavers = sum(churned.sum() for _, churned in periods)
    stayers = sum((~churned).sum() for _, churned in periods)
    return bool(min(leavers, stayers) >= MIN_OUTCOMES)
