"""The record of every training and scoring run."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Any, Literal

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.schema import table_of

Kind = Literal["score", "backfill", "train"]
RunStatus = Literal[
    "running", "published", "unchanged", "trained", "failed", "rolled back", "pruned"
]

KILLED = "The run was killed before it ended."


@dataclass(frozen=True)
class PublishedRun:
    run_id: int
    kind: Kind
    as_of_date: date
    finished_at: datetime
    model_version: str
    horizon_days: int | None
    learned_through: date | None
    rows_read: int
    rows_scored: int
    customers: int
    content: dict[str, int]
    settings_digest: str
    score_counts: list[int]


def start_run(
    database: Database, kind: Kind, flow_run_id: str | None, as_of: date | None = None
) -> int:
    row = {"kind": kind, "status": "running", "flow_run_id": flow_run_id, "as_of_date": as_of}
    statement = sa.insert(schema.runs).values(**row, started_at=schema.now())
    with database.writing() as connection:
        return int(connection.execute(statement.returning(schema.runs.c.run_id)).scalar_one())


def describe_run(database: Database, run_id: int, **facts: Any) -> None:
    database.execute(sa.update(schema.runs).filter_by(run_id=run_id).values(**facts))


def finish_run(connection: sa.Connection, run_id: int, status: RunStatus, **facts: Any) -> bool:
    """End a run, unless it has already ended. Return whether it did."""
    runs = schema.runs
    statement = sa.update(runs).where(runs.c.run_id == run_id, runs.c.status == "running")
    ended = connection.execute(statement.values(status=status, finished_at=schema.now(), **facts))
    return ended.rowcount == 1


def end_run(database: Database, run_id: int, status: RunStatus, **facts: Any) -> None:
    with database.writing() as connection:
        finish_run(connection, run_id, status, **facts)


def fail_abandoned_runs(database: Database, kinds: Sequence[Kind]) -> list[str]:
    """Mark the runs of these kinds that seem to be going as killed, and return their flow runs.

    Call it with their lock held, which proves that they are dead.
    """
    runs = schema.runs
    query = sa.select(runs.c.run_id, runs.c.flow_run_id).where(
        runs.c.status == "running", runs.c.kind.in_(kinds)
    )
    with database.writing() as connection:
        return [
            flow_run_id
            for run_id, flow_run_id in connection.execute(query).all()
            if finish_run(connection, run_id, "failed", failure=KILLED) and flow_run_id
        ]


def release_claimed_versions(database: Database) -> set[str]:
    """Return the names that failed trainings had claimed, once: they may be used again."""
    runs = schema.runs
    failed = (runs.c.kind == "train") & (runs.c.status == "failed")
    with database.writing() as connection:
        claimed = set(connection.scalars(sa.select(runs.c.model_version).where(failed))) - {None}
        connection.execute(sa.update(runs).where(failed).values(model_version=None))
    return claimed


def status_of(database: Database, run_id: int) -> RunStatus | None:
    status: RunStatus | None = database.value(
        sa.select(schema.runs.c.status).filter_by(run_id=run_id)
    )
    return status


def record_action(
    connection: sa.Connection, action: str, subject: str, by: str, because: str
) -> None:
    row = {"action": action, "subject": subject, "done_by": by, "because": because}
    connection.execute(sa.insert(schema.actions).values(**row, done_at=schema.now()))


def published_runs(
    database: Database, kind: Kind | None = None, status: RunStatus = "published"
) -> list[PublishedRun]:
    """Return the published runs, superseded ones too, by date and then by age."""
    runs = schema.runs
    query = sa.select(*(runs.c[field.name] for field in fields(PublishedRun)))
    query = query.filter_by(status=status, **({"kind": kind} if kind else {}))
    return [PublishedRun(*row) for row in database.rows(query.order_by("as_of_date", "run_id"))]


def withdraw_runs(connection: sa.Connection, run_ids: Sequence[int], status: RunStatus) -> None:
    """Take published runs out of the views. Have the score tables follow before committing."""
    runs = schema.runs
    connection.execute(sa.update(runs).where(runs.c.run_id.in_(run_ids)).values(status=status))


def discarded_runs(database: Database) -> list[tuple[date, int]]:
    """Return the date and id of each run that got as far as a date, and isn't published."""
    runs = schema.runs
    query = sa.select(runs.c.as_of_date, runs.c.run_id).where(
        runs.c.as_of_date.is_not(None), runs.c.status.in_(["failed", "rolled back", "pruned"])
    )
    return [(as_of, run_id) for as_of, run_id in database.rows(query)]


def shown_runs(runs: Sequence[PublishedRun]) -> dict[date, PublishedRun]:
    """Return the run that the views show for each date."""
    return {run.as_of_date: run for run in runs}


def live_run(database: Database) -> PublishedRun | None:
    return next(reversed(published_runs(database, "score")), None)


def count_scored(database: Database, run_id: int, customer_ids: Sequence[str]) -> int:
    """Return how many of these customers the run scored."""
    rows = sa.table(table_of(run_id), sa.column("customer_id"))
    query = sa.select(sa.func.count()).where(rows.c.customer_id.in_(customer_ids))
    return int(database.value(query))
