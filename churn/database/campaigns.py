"""Campaigns, and who is enrolled in which arm."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa

from churn.database.connection import Database
from churn.database.schema import campaigns, enrolments

TOO_EARLY = "too early"


@dataclass(frozen=True)
class Campaign:
    campaign_id: int
    name: str
    control_share: float
    horizon_days: int
    started_on: date
    ended_on: date | None = None
    status: str = TOO_EARLY
    is_final: bool = False


def all_campaigns(database: Database) -> list[Campaign]:
    query = sa.select(*(campaigns.c[field.name] for field in fields(Campaign)))
    return [Campaign(*row) for row in database.rows(query.order_by("campaign_id"))]


def make_current(connection: sa.Connection, campaign: Campaign | None, as_of: date) -> None:
    """Start this campaign if it is new, and end any other."""
    number = campaign.campaign_id if campaign else 0
    others = sa.update(campaigns).where(campaigns.c.campaign_id != number)
    connection.execute(others.filter_by(ended_on=None).values(ended_on=as_of))
    if campaign and not connection.scalar(sa.select(campaigns).filter_by(campaign_id=number)):
        connection.execute(sa.insert(campaigns).values(asdict(campaign)))


def arms_of(
    database: Database, ids: Sequence[str], current: Campaign | None, as_of: date
) -> dict[str, bool]:
    """Return who is a control. An ended campaign keeps each customer until their horizon ends."""
    query = (
        sa.select(enrolments, campaigns.c.horizon_days)
        .join(campaigns, campaigns.c.campaign_id == enrolments.c.campaign_id)
        .where(enrolments.c.customer_id.in_(ids))
    )
    return {
        row.customer_id: row.is_control
        for row in database.rows(query)
        if (current and row.campaign_id == current.campaign_id)
        or as_of < row.enrolled_on + timedelta(row.horizon_days)
    }


def enrolled_through(database: Database, campaign: Campaign, last: date) -> list[dict[str, Any]]:
    query = sa.select(enrolments).filter_by(campaign_id=campaign.campaign_id)
    return database.records(query.where(enrolments.c.enrolled_on <= last))


def record_effect(database: Database, campaign: Campaign, effect: Mapping[str, object]) -> None:
    statement = sa.update(campaigns).filter_by(campaign_id=campaign.campaign_id)
    database.execute(statement.values(effect))
