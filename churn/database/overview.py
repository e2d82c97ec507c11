"""What `churn status` asks the database."""

from typing import Any

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database

_RUN_FACTS = (
    "run_id",
    "kind",
    "status",
    "started_at",
    "finished_at",
    "as_of_date",
    "model_version",
    "rows_scored",
    "failure",
)
_POSTGRES_BYTES = r"""
    SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class
    WHERE relkind = 'r' AND relname ~ '^_?churn_' AND pg_table_is_visible(oid)
"""


def is_stale(database: Database) -> bool:
    """Ask the view, so that the command and SQL can't disagree."""
    with database.reading() as connection:
        return bool(connection.scalar(sa.text("SELECT is_stale FROM churn_status")))


def last_runs(database: Database, count: int, failed: bool = False) -> list[dict[str, Any]]:
    runs = schema.runs
    query = sa.select(*(runs.c[name] for name in _RUN_FACTS)).order_by(runs.c.run_id.desc())
    if failed:
        query = query.where(runs.c.failure.is_not(None))
    with database.reading() as connection:
        return [dict(row) for row in connection.execute(query.limit(count)).mappings()]


def drift_of(database: Database, run_id: int) -> dict[str, float]:
    """Return each feature's PSI, the largest first."""
    drift = schema.drift
    query = sa.select(drift.c.feature, drift.c.psi).filter_by(run_id=run_id)
    with database.reading() as connection:
        return dict(connection.execute(query.order_by(drift.c.psi.desc())).all())


def stored_bytes(database: Database) -> int:
    if database.is_sqlite:
        return database.file.stat().st_size
    with database.reading() as connection:
        return int(connection.execute(sa.text(_POSTGRES_BYTES)).scalar_one())
