"""What `churn status`, `churn explain` and the demo ask the database."""

from datetime import date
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


def is_stale(database: Database) -> bool:
    """Say whether the live scores are stale. It asks the view, so that SQL can't disagree."""
    return bool(database.value(sa.text("SELECT is_stale FROM churn_status")))


def last_runs(database: Database, count: int, failed: bool = False) -> list[dict[str, Any]]:
    runs = schema.runs
    query = sa.select(*(runs.c[name] for name in _RUN_FACTS)).order_by(runs.c.run_id.desc())
    if failed:
        query = query.where(runs.c.failure.is_not(None))
    return database.records(query.limit(count))


def drift_of(database: Database, run_id: int) -> dict[str, float]:
    """Return each feature's PSI, the largest first."""
    drift = schema.drift
    query = sa.select(drift.c.feature, drift.c.psi).filter_by(run_id=run_id)
    return {feature: psi for feature, psi in database.rows(query.order_by(drift.c.psi.desc()))}  # noqa: C416


RISKIEST = """\
SELECT customer_id, churn_probability, risk_band, reason_1, reason_2, reason_3
FROM churn_scores ORDER BY risk_rank LIMIT 10"""


def riskiest(database: Database) -> list[dict[str, Any]]:
    return database.records(sa.text(RISKIEST))


def score_history(database: Database, customer_id: str) -> list[tuple[date, float, int, str]]:
    query = sa.text(
        "SELECT as_of_date, churn_probability, risk_rank, model_version FROM churn_score_history"
        " WHERE customer_id = :id ORDER BY as_of_date"
    ).columns(as_of_date=sa.Date)
    rows = database.rows(query.bindparams(id=customer_id))
    return [(day, probability, rank, version) for day, probability, rank, version in rows]


def why_unscored(database: Database, customer_id: str) -> str | None:
    query = sa.text("SELECT reason FROM churn_unscored WHERE customer_id = :id")
    reason: str | None = database.value(query.bindparams(id=customer_id))
    return reason
