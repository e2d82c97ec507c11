"""Checks that a night's totals follow on from the last published ones."""

from dataclasses import dataclass
from datetime import date
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from churn.settings.gate import GateSettings
from churn.validation.checks import Check
from churn.validation.profile import psi, psi_by_chance

# One night's labels or churn events don't honestly take out this share, with so much a day.
MAX_NEWLY_LEFT, LEFT_FOR_EACH_DAY = 0.1, 0.004
# Even steps in log-odds show a shift as well at 1% churn as at 30%.
SCORE_EDGES = 1 / (1 + np.exp(-np.arange(-10, 10.1, 0.5)))


@dataclass(frozen=True)
class RunStats:
    """What two runs are compared on."""

    as_of: date
    customers: int
    scored: int


def compare_with_last_run(
    now: RunStats, last: RunStats, shared_ids: float, settings: GateSettings
) -> list[Check]:
    """Check the night. `shared_ids` is the share of its customers that the last run scored too."""
    # A handful of joiners or leavers is a large share of a very small company.
    slack = sqrt(last.customers)
    fewest = round(last.customers - max(last.customers * settings.max_shrinkage, slack))
    most = round(last.customers + max(last.customers * settings.max_growth, slack))
    # Of the smaller run, so that growth alone doesn't count twice.
    in_common = min(1, shared_ids * now.scored / min(now.scored, last.scored))
    scored_share, usual_share = now.scored / now.customers, last.scored / last.customers
    newly_left = MAX_NEWLY_LEFT + LEFT_FOR_EACH_DAY * abs((now.as_of - last.as_of).days) + 1 / slack
    return [
        Check.that(
            fewest <= now.customers <= most,
            "row_count",
            "The number of rows",
            f"{fewest:,} to {most:,} (there were {last.customers:,} on {last.as_of})",
            f"{now.customers:,}",
            "See whether the file was cut short, filtered, or joined to another.",
        ),
        Check.that(
            in_common >= settings.min_shared_ids,
            "shared_ids",
            f"Ids in common with {last.as_of}",
            f"at least {settings.min_shared_ids:.0%}",
            f"{in_common:.0%}",
            "See whether it is the right file, and whether the ids are written as before.",
        ),
        Check.that(
            scored_share >= usual_share * (1 - min(newly_left, 0.5)),
            "scored_share",
            "The share of customers who can be scored",
            f"about {usual_share:.0%}, as on {last.as_of}",
            f"{scored_share:.0%}",
            "See whether the label or the churn events mark active customers as gone.",
        ),
    ]


def check_score_shift(
    before: ArrayLike, after: ArrayLike, since: date, settings: GateSettings
) -> Check:
    """Compare two histograms of scores that one model gave."""
    shift, limit = psi(before, after), settings.max_score_shift + psi_by_chance(before, after)
    return Check.that(
        shift <= limit,
        "score_shift",
        f"The change in the scores' distribution since {since}",
        f"a PSI of at most {limit:.2f} under one model",
        f"{shift:.2f}",
        "The drift table in the run's report shows which columns moved.",
    )
