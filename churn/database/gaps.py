"""The dates that the schedule missed."""

from collections.abc import Collection
from datetime import date

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.runs import KILLED

_SCORED = sa.select(schema.runs.c.as_of_date).where(
    schema.runs.c.status.in_(["published", "pruned", "unchanged"]),
    schema.runs.c.kind != "train",
    # One NULL would make NOT IN false for every date.
    schema.runs.c.as_of_date.is_not(None),
)


def record_gaps(database: Database, days: Collection[date]) -> None:
    with database.writing() as connection:
        new = set(days) - set(connection.scalars(_SCORED))
        # Late runs start together, and each finds the same gaps.
        statement = sa.text("INSERT INTO _churn_gaps VALUES (:day) ON CONFLICT DO NOTHING")
        for day in new:
            connection.execute(statement.bindparams(sa.bindparam("day", day, sa.Date)))


def open_gaps(database: Database) -> list[date]:
    """Return the gaps that no later run has filled, the oldest first."""
    day = schema.gaps.c.as_of_date
    return database.values(sa.select(day).where(day.not_in(_SCORED)).order_by(day))


def settled_dates(database: Database) -> set[date]:
    """Return the dates that have had a verdict. One that failed only once gets another try."""
    runs = schema.runs
    query = (
        sa.select(runs.c.as_of_date)
        .where(runs.c.status != "running", runs.c.failure.is_distinct_from(KILLED))
        .group_by(runs.c.as_of_date)
        .having(sa.or_(sa.func.count() > 1, sa.func.max(runs.c.status) != "failed"))
    )
    return set(database.values(query))


def has_run(database: Database, day: date) -> bool:
    return bool(database.rows(_SCORED.filter_by(kind="score", as_of_date=day)))
