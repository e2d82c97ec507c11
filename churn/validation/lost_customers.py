"""Finds customers who vanish from the extract with no churn event, overall and by segment."""

from math import sqrt

import numpy as np

from churn.settings.gate import GateSettings
from churn.validation.checks import Check
from churn.validation.customer_sample import Pair
from churn.validation.unusual_columns import NOISE, USUAL_FACTOR
from churn.validation.usual_changes import Usual

# The priors: ordinary leavers, whose events may be late or never come, and a monthly clear-out.
PRIOR_FOR_EACH_DAY = 0.003
PRIOR_AT_MONTH_TURN = 0.035
# A segment is gone if it has lost this share more than is usual, and is large enough to matter.
SEGMENT_MARGIN = 0.4
MIN_SEGMENT_ROWS, MIN_SEGMENT_SHARE = 20, 0.005


def measure_lost(pair: Pair) -> tuple[float, float, str]:
    """Return the share that vanished, and the largest share of any segment, with its column."""
    expected, missing = pair.expected.sum(), pair.missing[pair.expected]
    worst, column = 0.0, ""
    for name in filter(pair.then.is_category, pair.then.values) if missing.any() else ():
        _, codes, sizes = np.unique(
            pair.then.values[name][pair.expected], return_inverse=True, return_counts=True
        )
        matters = sizes >= max(MIN_SEGMENT_ROWS, MIN_SEGMENT_SHARE * expected)
        if (share := (np.bincount(codes, missing) / sizes)[matters].max(initial=0)) > worst:
            worst, column = float(share), name
    return float(missing.sum() / max(expected, 1)), worst, column


def check_lost(pair: Pair, usual: Usual, gate: GateSettings) -> Check:
    tonight, customers = usual.tonight, max(int(pair.expected.sum()), 1)
    prior = PRIOR_FOR_EACH_DAY * tonight.days + PRIOR_AT_MONTH_TURN * tonight.turns_the_month
    learned = USUAL_FACTOR * usual.highest(lambda night: night.lost)
    # Leavers come and go with the seasons, so a quiet past never takes the limit to zero.
    limit = max(learned, prior / 2 if usual.knows_the_rhythm else prior) + gate.max_lost_customers
    if gate.max_shrinkage > GateSettings().max_shrinkage:
        limit = max(limit, gate.max_shrinkage)
    limit += NOISE * sqrt(min(limit, 0.25) / customers) / 2
    segment_limit = max(usual.highest(lambda night: night.lost_segment), 2 * limit) + SEGMENT_MARGIN
    observed, fix = f"{tonight.lost:.1%}", "See whether the file was cut short or filtered."
    if lost_a_segment := tonight.lost_segment > segment_limit:
        column = measure_lost(pair)[2]
        observed += f", including {tonight.lost_segment:.0%} of those with one value of {column}"
        fix = f"See whether the export has left out a value of {column}."
    return Check.that(
        tonight.lost <= limit and not lost_a_segment,
        "lost_customers",
        f"Customers of {tonight.since} who are gone with no churn event",
        f"at most {limit:.1%}, spread over the segments",
        observed,
        fix,
    )
