"""Each night's call list, and the contacts and opt-outs that shape it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import sqlalchemy as sa

from churn.database.connection import Database
from churn.database.schema import call_lists, campaigns, contacts, enrolments, opt_outs, selections


@dataclass(frozen=True)
class UndoneCallList:
    as_of_date: date
    listed: int
    contacted: int

    def __str__(self) -> str:
        fate = "stay in the campaign as assigned" if self.contacted else "were taken back"
        return (
            f"The call list of {self.as_of_date} is withdrawn: {self.listed:,} customers, of whom "
            f"{self.contacted:,} had been contacted. Any enrolments {fate}."
        )


def undo_call_list(connection: sa.Connection, run_id: int) -> UndoneCallList | None:
    """Withdraw a run's list, in the transaction that rolls it back. None if it issued no list.

    Once somebody on it has been contacted, both arms stay enrolled. Otherwise its controls would
    be enrolled again tomorrow, while their contacted counterparts sat out the cool-down.
    """
    as_of = connection.scalar(sa.select(call_lists.c.as_of_date).filter_by(run_id=run_id))
    if as_of is None:
        return None
    listed = _count_listed().where(call_lists.c.run_id == run_id)
    undone = UndoneCallList(
        as_of,
        connection.execute(listed).scalar_one(),
        connection.execute(listed.where(_contacted_from(as_of))).scalar_one(),
    )
    if not undone.contacted:
        for table in (enrolments, selections, call_lists):
            connection.execute(sa.delete(table).filter_by(run_id=run_id))
    return undone


def needed_from(database: Database) -> date | None:
    """Return the first as-of date of the campaigns that still await their verdict, if any do."""
    query = sa.select(sa.func.min(campaigns.c.started_on)).where(~campaigns.c.is_final)
    first: date | None = database.value(query)
    return first


def opted_out(database: Database, ids: Sequence[str]) -> set[str]:
    id = opt_outs.c.customer_id
    return set(database.values(sa.select(id).where(id.in_(ids))))


def cooling_down(database: Database, ids: Sequence[str], first: date) -> set[str]:
    id = contacts.c.customer_id
    query = sa.select(id).where(id.in_(ids), contacts.c.contacted_at >= _day(first))
    return set(database.values(query))


def has_contacts(database: Database, first: date, last: date) -> bool:
    during = contacts.c.contacted_at.between(_day(first), _day(last))
    return bool(database.value(sa.select(sa.exists().where(during))))


def calls_made(database: Database, as_of: date) -> int:
    """Return how much of a date's capacity its earlier lists have used up."""
    query = _count_listed().where(call_lists.c.as_of_date == as_of, _contacted_from(as_of))
    return int(database.value(query))


def issue(
    connection: sa.Connection,
    heading: Mapping[str, Any],
    priorities: Mapping[str, int | None],
    enrolled: Sequence[Mapping[str, Any]],
) -> None:
    """Store a list, in the transaction that publishes its run."""
    connection.execute(sa.insert(call_lists).values(heading))
    run = {"run_id": heading["run_id"]}
    if priorities:
        rows = [{"customer_id": id, "priority": place, **run} for id, place in priorities.items()]
        connection.execute(sa.insert(selections), rows)
    if enrolled:
        when = {"campaign_id": heading["campaign_id"], "enrolled_on": heading["as_of_date"], **run}
        connection.execute(sa.insert(enrolments), [{**row, **when} for row in enrolled])


def first_selections(database: Database, first: date, last: date) -> dict[str, tuple[date, bool]]:
    """Return when a campaign first reached each customer in a period, and whether as a control."""
    query = (
        sa.select(selections.c.customer_id, call_lists.c.as_of_date, selections.c.priority)
        .join(call_lists, call_lists.c.run_id == selections.c.run_id)
        .where(call_lists.c.as_of_date.between(first, last), call_lists.c.campaign_id.is_not(None))
        .order_by(call_lists.c.run_id.desc())
    )
    return {id: (day, priority is None) for id, day, priority in database.rows(query)}


def _count_listed() -> sa.Select[int]:
    return (
        sa.select(sa.func.count(selections.c.customer_id.distinct()))
        .join(call_lists, call_lists.c.run_id == selections.c.run_id)
        .where(selections.c.priority.is_not(None))
    )


def _contacted_from(day: date) -> sa.Exists:
    same = contacts.c.customer_id == selections.c.customer_id
    return sa.exists().where(same, contacts.c.contacted_at >= _day(day))


def _day(day: date) -> sa.BindParameter[date]:
    """Bind a date. Bound as a time, it would sort after a bare date typed into SQLite."""
    return sa.literal(day, sa.Date)


def has_lost_customers(database: Database, run_id: int) -> bool:
    """Say whether contacts or opt-outs have taken anybody off a run's list."""
    as_of = database.value(sa.select(call_lists.c.as_of_date).filter_by(run_id=run_id))
    opted = sa.exists().where(opt_outs.c.customer_id == selections.c.customer_id)
    listed = _count_listed().where(call_lists.c.run_id == run_id)
    return bool(as_of and database.value(listed.where(_contacted_from(as_of) | opted)))
