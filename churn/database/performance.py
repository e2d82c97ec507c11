"""How each date's published scores came true."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.runs import PublishedRun


def measured_runs(database: Database) -> set[int]:
    return set(database.values(sa.select(schema.performance.c.run_id).distinct()))


def record_performance(
    database: Database, run: PublishedRun, rows: Sequence[Mapping[str, Any]]
) -> None:
    """Replace a date's figures. They outlive the run's scores, so they carry its date and model."""
    table = schema.performance
    whose = {"run_id": run.run_id, "model_version": run.model_version}
    with database.writing() as connection:
        connection.execute(sa.delete(table).where(table.c.as_of_date == run.as_of_date))
        if rows:
            connection.execute(sa.insert(table), [{**row, **whose} for row in rows])


def overall_performance(database: Database) -> list[dict[str, Any]]:
    """Return the figures for all customers together, the oldest date first."""
    table, runs = schema.performance, schema.runs
    query = (
        sa.select(*(column for column in table.c if column.name not in ("run_id", "model_version")))
        .join(runs, runs.c.run_id == table.c.run_id)
        .where(table.c.segment.is_(None), runs.c.status != "rolled back")
        .order_by(table.c.as_of_date)
    )
    return database.records(query)
