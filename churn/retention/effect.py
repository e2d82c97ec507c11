"""Whether calling works: one comparison of the arms, as assigned, on a date set beforehand."""

from collections import defaultdict
from datetime import date, timedelta
from math import hypot, sqrt
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.database import campaigns
from churn.database.campaigns import TOO_EARLY, Campaign
from churn.database.connection import Database
from churn.extracts.id_index import Mask
from churn.outcomes.history import History

TOO_FEW = "too few"
Z_95 = 1.959964
# Leavers, and stayers, that the smaller arm would have at the rate of both arms together.
MIN_EXPECTED = 10

Effect = dict[str, object]


def update_campaign_effects(database: Database, history: History, enrolment_days: int) -> list[str]:
    """Bring each campaign that has no verdict up to date, and say how it stands."""
    notes = []
    for campaign in campaigns.all_campaigns(database):
        if not campaign.is_final:
            then = history.with_horizon(campaign.horizon_days)
            effect = _effect_so_far(database, campaign, then, enrolment_days)
            campaigns.record_effect(database, campaign, effect)
            due = "" if effect["is_final"] else f" The verdict is due on {effect['verdict_on']}."
            notes.append(f"Campaign {campaign.campaign_id}: {effect['status']}.{due}")
    return notes


def _effect_so_far(database: Database, campaign: Campaign, history: History, days: int) -> Effect:
    """Extend the enrolment while an arm is too small, without looking at the effect."""
    status, last = TOO_EARLY, campaign.started_on - timedelta(1)
    while last != campaign.ended_on:
        last = min(last + timedelta(days), campaign.ended_on or date.max)
        outcomes_end = last + timedelta(campaign.horizon_days)
        if outcomes_end > history.maturity.complete_through:
            due = outcomes_end + timedelta(history.settings.label_lag_days)
            due = max(due, history.today + timedelta(1))
            return {
                "status": status,
                "enrolled_through": last,
                "verdict_on": due,
                "is_final": False,
            }
        enrolled = campaigns.enrolled_through(database, campaign, last)
        if found := compare_arms(*_outcomes(enrolled, history)):
            return found | {"enrolled_through": last, "verdict_on": history.today, "is_final": True}
        status = TOO_FEW
    return {"status": TOO_FEW, "enrolled_through": last, "verdict_on": None, "is_final": True}


def _outcomes(
    enrolled: list[dict[str, Any]], history: History
) -> tuple[Mask, Mask, NDArray[np.float64]]:
    by_day = defaultdict(list)
    for row in enrolled:
        by_day[row["enrolled_on"]].append(row)
    counted = []
    # A day that the events don't cover is left out whole, from both arms.
    for day in filter(history.maturity.is_mature, by_day):
        ids = pa.array([row["customer_id"] for row in by_day[day]])
        # An event that arrived late can show that somebody had gone before being enrolled.
        had_gone = history.already_left(day).among(ids)
        churned = history.left_within_horizon(day).among(ids)
        counted += [
            (row["is_control"], left, row["customer_value"])
            for row, left, gone in zip(by_day[day], churned, had_gone, strict=True)
            if not gone
        ]
    columns = np.array(counted, np.float64).reshape(-1, 3).T
    return columns[0] == 1, columns[1] == 1, columns[2]


def compare_arms(is_control: Mask, churned: Mask, values: NDArray[np.float64]) -> Effect | None:
    """Return the effect and Newcombe's interval for it, or None if there are too few customers."""
    controls, treated = int(is_control.sum()), int((~is_control).sum())
    rarer = min(churned.sum(), (~churned).sum())
    if min(controls, treated) * rarer < MIN_EXPECTED * max(len(churned), 1):
        return None
    control_low, control_rate, control_high = _wilson(churned[is_control])
    treated_low, treated_rate, treated_high = _wilson(churned[~is_control])
    difference = control_rate - treated_rate
    low = difference - hypot(control_rate - control_low, treated_high - treated_rate)
    high = difference + hypot(control_high - control_rate, treated_rate - treated_low)
    effect: Effect = {
        "status": "calling helps"
        if low > 0
        else "calling harms"
        if high < 0
        else "no clear effect",
        "treated_customers": treated,
        "control_customers": controls,
        "treated_churn_rate": treated_rate,
        "control_churn_rate": control_rate,
        "difference": difference,
        "difference_low": low,
        "difference_high": high,
    }
    if not np.isnan(values).all():
        lost = np.nan_to_num(values) * churned
        arms = lost[is_control], lost[~is_control]
        saved = treated * float(arms[0].mean() - arms[1].mean())
        margin = treated * Z_95 * sqrt(sum(arm.var(ddof=1) / len(arm) for arm in arms))
        effect |= {
            "value_saved": saved,
            "value_saved_low": saved - margin,
            "value_saved_high": saved + margin,
        }
    return effect


def _wilson(churned: Mask) -> tuple[float, float, float]:
    # Late, because most nights give no verdict, and the import takes half a second.
    from scipy.stats import binomtest

    low, high = binomtest(int(churned.sum()), len(churned)).proportion_ci(method="wilson")
    return float(low), float(churned.mean()), float(high)
