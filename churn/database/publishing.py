"""Stages a run where no reader sees it, and then makes it live in one transaction."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.runs import finish_run
from churn.database.scores import score_tables
from churn.errors import ChurnError, PassingError

if TYPE_CHECKING:
    import pyarrow as pa

# What a run stores beside its score table.
_RUN_TABLES = (schema.unscored, schema.reasons, schema.drift)


def stage(
    database: Database,
    run_id: int,
    scores: "pa.RecordBatchReader",
    unscored: "pa.RecordBatchReader",
    reasons: Mapping[int, str],
) -> None:
    """Load a run's rows. Safe to repeat after a failure."""
    with database.writing() as connection:
        discard(connection, database, run_id)
        rows = [{"run_id": run_id, "code": code, "reason": text} for code, text in reasons.items()]
        if rows:
            connection.execute(sa.insert(schema.reasons), rows)
    score_tables(database).load(run_id, scores, unscored)


def publish(
    connection: sa.Connection,
    database: Database,
    run_id: int,
    facts: Mapping[str, Any],
    drift: Mapping[str, float],
) -> None:
    """Switch the views to a staged run when the caller's transaction commits."""
    if not finish_run(connection, run_id, "published", **facts):
        raise ChurnError(
            "This run lost its lock, and another run has taken over.",
            "See how that one ended, and run again if it failed.",
        )
    rows = [{"run_id": run_id, "feature": name, "psi": psi} for name, psi in drift.items()]
    connection.execute(sa.insert(schema.drift), rows)
    score_tables(database).follow_runs(connection)


def is_published(connection: sa.Connection, run_id: int) -> bool:
    runs = schema.runs
    return bool(
        connection.scalar(sa.select(runs.c.status).where(runs.c.run_id == run_id)) == "published"
    )


def discard(connection: sa.Connection, database: Database, run_id: int) -> None:
    score_tables(database).drop(connection, run_id)
    for table in _RUN_TABLES:
        connection.execute(sa.delete(table).where(table.c.run_id == run_id))


def sweep(database: Database) -> None:
    """Remove what unpublished runs left behind. What a reader is in the way of waits a night."""
    tables, runs = score_tables(database), schema.runs
    kept = sa.select(runs.c.run_id).where(runs.c.status.in_(["published", "running"]))
    with database.reading() as connection:
        with_reasons = connection.scalars(sa.select(schema.reasons.c.run_id).distinct())
        debris = {*with_reasons, *tables.stored_runs(connection)} - set(connection.scalars(kept))
    for run_id in debris:
        with suppress(PassingError), database.writing() as connection:
            discard(connection, database, run_id)
    tables.tidy()
