"""Checks that a night's customers and scores follow on from the last published ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from math import sqrt

from churn.settings.gate import GateSettings
from churn.validation.checks import Check
from churn.validation.profile import psi, psi_by_chance

# The labels or churn events of one night never honestly take out this share of the customers.
MAX_NEWLY_LEFT = 0.5


@dataclass(frozen=True)
class RunStats:
    """What two runs are compared on."""

    as_of: date
    model_version: str
    customers: int
    scored: int
    score_counts: Sequence[int]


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
    checks = [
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
            scored_share >= usual_share * (1 - MAX_NEWLY_LEFT),
            "scored_share",
            "The share of customers who can be scored",
            f"about {usual_share:.0%}, as on {last.as_of}",
            f"{scored_share:.0%}",
            "See whether the label or the churn events mark active customers as gone.",
        ),
    ]
    if now.model_version == last.model_version:
        shift = psi(last.score_counts, now.score_counts)
        limit = settings.max_score_shift + psi_by_chance(last.score_counts, now.score_counts)
        checks.append(
            Check.that(
                shift <= limit,
                "score_shift",
                f"The change in the scores' distribution since {last.as_of}",
                f"a PSI of at most {limit:.2f}, as the model is the same",
                f"{shift:.2f}",
                "The drift table in the run's report shows which columns moved.",
            )
        )
    return checks
