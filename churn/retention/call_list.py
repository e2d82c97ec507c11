"""Builds a night's call list, under the campaign that is running."""

from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa

from churn.database import call_lists, campaigns
from churn.database.campaigns import Campaign
from churn.database.connection import Connection, Database
from churn.outcomes.history import Leavers
from churn.retention.selection import (
    CONTROL,
    ArmAssigner,
    CallSelection,
    Eligibility,
    Scores,
    select_calls,
)
from churn.settings.file import Settings

LEFT, OPTED_OUT, COOLING = "left since", "opted out", "contacted within the cool-down"


@dataclass(frozen=True)
class CallList:
    as_of: date
    cool_down_from: date
    campaign: Campaign | None
    selection: CallSelection

    def describe(self, already_left: int) -> str:
        passed = self.selection.passed_over
        counts = ", ".join(f"{passed[why]:,} {why}" for why in (OPTED_OUT, COOLING, CONTROL))
        text = (
            f"The call list has {self.selection.listed:,} customers. It leaves out "
            f"{already_left + passed[LEFT]:,} who left, and of those who would be on it: {counts}."
        )
        if self.campaign:
            text += (
                f" Enrolled {len(self.selection.enrolled):,} more in campaign "
                f"{self.campaign.campaign_id}, which started on {self.campaign.started_on}."
            )
        return text

    def issue(self, connection: Connection, run_id: int) -> None:
        campaigns.make_current(connection, self.campaign, self.as_of)
        heading = {
            "run_id": run_id,
            "as_of_date": self.as_of,
            "cool_down_from": self.cool_down_from,
            "campaign_id": self.campaign and self.campaign.campaign_id,
        }
        call_lists.issue(connection, heading, self.selection.priorities, self.selection.enrolled)


def build_call_list(
    database: Database, settings: Settings, as_of: date, scores: Scores, gone: Leavers | None
) -> CallList:
    """Choose the day's calls. `gone` left after the as-of date, and before that day."""
    retention = settings.retention
    worked_on = as_of + timedelta(settings.sources.as_of_lag_days)
    cool_down_from = min(as_of, worked_on - timedelta(retention.cool_down_days - 1))
    campaign = _campaign_for(campaigns.all_campaigns(database), settings, as_of)
    # A new salt for each campaign, or last campaign's controls would be this one's too.
    assigner = None
    if campaign:
        assigner = ArmAssigner(
            f"{settings.project_id} {campaign.campaign_id}", campaign.control_share
        )

    def eligibility_of(ids: list[str]) -> Eligibility:
        barred = dict.fromkeys(call_lists.cooling_down(database, ids, cool_down_from), COOLING)
        barred |= dict.fromkeys(call_lists.opted_out(database, ids), OPTED_OUT)
        if gone:
            have_left = gone.among(pa.array(ids))
            barred |= {id: LEFT for id, left in zip(ids, have_left, strict=True) if left}
        return Eligibility(barred, campaigns.arms_of(database, ids, campaign, as_of))

    capacity = retention.capacity - call_lists.calls_made(database, as_of)
    selection = select_calls(scores, capacity, eligibility_of, assigner)
    return CallList(as_of, cool_down_from, campaign, selection)


def _campaign_for(earlier: list[Campaign], settings: Settings, as_of: date) -> Campaign | None:
    """Return the running campaign or a new one. None without outcomes, which it would need."""
    name, share = settings.retention.campaign, settings.retention.control_share
    if settings.outcomes is None or not share or not settings.retention.capacity:
        return None
    for last in earlier[-1:]:
        if (last.name, last.control_share, last.ended_on) == (name, share, None):
            return last
    return Campaign(len(earlier) + 1, name, share, settings.outcomes.horizon_days, as_of)
