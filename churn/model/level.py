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

# An older period counts until its level differs from the newer ones' by so many standard errors.
SIGN_OF_A_CHANGE = 2.5
# With fewer leavers or stayers, a level is mostly luck.
MIN_OUTCOMES = 20
MAX_SHIFT = 30


def shift_to_recent(
    log_odds: Callable[[pa.Table], NDArray[Any]], recent: Sequence[Examples]
) -> float:
    """Return what to add to the log-odds, given the outcomes of periods, the newest first.

    Periods are pooled back to the last change, so a steady level is measured on all of them.
    """
    predicted, churned = np.empty(0), np.empty(0, np.bool_)
    for period in filter(len, recent):
        older = log_odds(period.features)
        if _is_enough(churned):
            gap = shift_to_match(predicted, churned) - shift_to_match(older, period.churned)
            error = np.hypot(level_error(churned), level_error(period.churned))
            if abs(gap) > SIGN_OF_A_CHANGE * error:
                break
        predicted, churned = np.append(predicted, older), np.append(churned, period.churned)
    return shift_to_match(predicted, churned) if _is_enough(churned) else 0.0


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


def _is_enough(churned: Outcomes) -> bool:
    return bool(min(churned.sum(), (~churned).sum()) >= MIN_OUTCOMES)
