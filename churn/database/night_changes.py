"""What the gate has learned from the accepted nights."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database


def record(connection: sa.Connection, run_id: int, changes: Mapping[str, Any]) -> None:
    connection.execute(sa.insert(schema.night_changes).values(run_id=run_id, changes=changes))


def between(database: Database, first: date, last: date) -> list[dict[str, Any]]:
    """Return the changes of each date's last run that wasn't rolled back, the oldest first."""
    table, runs = schema.night_changes, schema.runs
    # `churn validate` reads a database that hasn't been migrated.
    if not database.has_table(table.name):
        return []
    query = (
        sa.select(runs.c.as_of_date, table.c.changes)
        .join(table, table.c.run_id == runs.c.run_id)
        .where(runs.c.status.in_(["published", "pruned"]), runs.c.as_of_date.between(first, last))
        .order_by(runs.c.as_of_date, runs.c.run_id)
    )
    return list({day: changes for day, changes in database.rows(query)}.values())  # noqa: C416


def last_acceptance(database: Database, before: date) -> date | None:
    """Return the date of the last night that a person let through a failed check."""
    runs = schema.runs
    accepted = sa.cast(runs.c.checks, sa.Text).contains('"outcome": "accepted"')
    query = sa.select(sa.func.max(runs.c.as_of_date)).filter_by(kind="score", status="published")
    found: date | None = database.value(query.where(accepted, runs.c.as_of_date <= before))
    return found
