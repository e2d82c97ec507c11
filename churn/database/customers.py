"""Looks customers up in the views, as a retention team would."""

from datetime import date
from typing import Any

import sqlalchemy as sa

from churn.database.connection import Database

RISKIEST = """\
SELECT customer_id, churn_probability, risk_band, reason_1, reason_2, reason_3
FROM churn_scores ORDER BY risk_rank LIMIT 10"""


def riskiest(database: Database) -> list[dict[str, Any]]:
    with database.reading() as connection:
        return [dict(row) for row in connection.execute(sa.text(RISKIEST)).mappings()]


def are_stale(database: Database) -> bool:
    with database.reading() as connection:
        return bool(connection.scalar(sa.text("SELECT is_stale FROM churn_status")))


def score_history(database: Database, customer_id: str) -> list[tuple[date, float, int, str]]:
    query = sa.text(
        "SELECT as_of_date, churn_probability, risk_rank, model_version FROM churn_score_history"
        " WHERE customer_id = :id ORDER BY as_of_date"
    ).columns(as_of_date=sa.Date)
    with database.reading() as connection:
        rows = connection.execute(query, {"id": customer_id})
        return [(day, probability, rank, version) for day, probability, rank, version in rows]


def why_unscored(database: Database, customer_id: str) -> str | None:
    query = sa.text("SELECT reason FROM churn_unscored WHERE customer_id = :id")
    with database.reading() as connection:
        reason: str | None = connection.scalar(query, {"id": customer_id})
    return reason
