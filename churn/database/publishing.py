"""Stages a run where no reader sees it, and then makes it live in one transaction."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.locks import lost_lock
from churn.database.runs import finish_run
from churn.errors import TransientError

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
    database.load_scores(run_id, scores, _with_run_id(unscored, run_id))


def _with_run_id(rows: "pa.RecordBatchReader", run_id: int) -> "pa.RecordBatchReader":
    import pyarrow as pa

    id = pa.scalar(run_id, "int32")
    batches = (batch.append_column("run_id", pa.repeat(id, len(batch))) for batch in rows)
    return pa.RecordBatchReader.from_batches(
        rows.schema.append(pa.field("run_id", id.type)), batches
    )


def publish(
    connection: sa.Connection,
    database: Database,
    run_id: int,
    facts: Mapping[str, Any],
    drift: Mapping[str, float],
) -> None:
    """Switch the views to a staged run when the caller's transaction commits."""
    if not finish_run(connection, run_id, "published", **facts):
        raise lost_lock()
    rows = [{"run_id": run_id, "feature": name, "psi": psi} for name, psi in drift.items()]
    connection.execute(sa.insert(schema.drift), rows)
    database.refresh_live_views(connection)


def read_scores(database: Database, run_id: int) -> "pa.Table":
    with database.arrow_cursor() as cursor:
        cursor.execute(f"SELECT customer_id, churn_probability FROM {schema.table_of(run_id)}")
        return cursor.fetch_arrow_table()


def discard(connection: sa.Connection, database: Database, run_id: int) -> None:
    database.drop_scores(connection, run_id)
    for table in _RUN_TABLES:
        connection.execute(sa.delete(table).where(table.c.run_id == run_id))


def drop_unpublished(database: Database) -> None:
    """Remove what unpublished runs left behind. What a reader is in the way of waits a night."""
    runs = schema.runs
    kept = sa.select(runs.c.run_id).where(runs.c.status.in_(["published", "running"]))
    with database.reading() as connection:
        with_reasons = connection.scalars(sa.select(schema.reasons.c.run_id).distinct())
        debris = {*with_reasons, *schema.stored_runs(connection)} - set(connection.scalars(kept))
    for run_id in debris:
        with suppress(TransientError), database.writing() as connection:
            discard(connection, database, run_id)
    database.archive_partitions()
