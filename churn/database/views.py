"""The views that retention teams query. Publishing changes their rows, never their definitions."""

import hashlib

import sqlalchemy as sa

from churn.database.connection import Database
from churn.database.scores import score_tables

# A later run of a date supersedes the earlier ones, which stay as rollback targets.
_PUBLISHED = """
    SELECT r.run_id, r.kind, r.as_of_date, r.model_version
    FROM _churn_runs r
    WHERE r.status = 'published' AND NOT EXISTS (
        SELECT 1 FROM _churn_runs later
        WHERE later.as_of_date = r.as_of_date AND later.run_id > r.run_id
            AND later.status = 'published')
"""

_LIVE_RUN = """
    SELECT r.run_id, r.as_of_date, r.as_of_epoch, r.model_version, r.horizon_days, r.rows_read,
        r.rows_scored, r.finished_at
    FROM _churn_runs r
    WHERE r.status = 'published' AND r.kind = 'score' AND {rows_are_visible}
    ORDER BY r.as_of_date DESC, r.run_id DESC LIMIT 1
"""

_SCORES = """
    SELECT s.customer_id, r.as_of_date, s.churn_probability, s.risk_rank,
        CASE WHEN s.risk_rank - 1 < r.rows_scored / 10.0 THEN 'high'
            WHEN s.risk_rank - 1 < r.rows_scored * 3 / 10.0 THEN 'medium'
            ELSE 'low' END AS risk_band,
        r1.reason AS reason_1, r2.reason AS reason_2, r3.reason AS reason_3,
        r.model_version, r.run_id, r.horizon_days
    FROM _churn_live_rows s
    CROSS JOIN _churn_live_run r
    LEFT JOIN _churn_reasons r1 ON r1.run_id = r.run_id AND r1.code = s.reason_1
    LEFT JOIN _churn_reasons r2 ON r2.run_id = r.run_id AND r2.code = s.reason_2
    LEFT JOIN _churn_reasons r3 ON r3.run_id = r.run_id AND r3.code = s.reason_3
"""

_HISTORY = """
    SELECT s.customer_id, r.as_of_date, s.churn_probability, s.risk_rank, r.model_version,
        r.run_id, r.kind = 'backfill' AS is_backfilled
    FROM _churn_all_rows s JOIN _churn_published r ON r.run_id = s.run_id
"""

_UNSCORED = """
    SELECT u.customer_id, u.source_row, u.reason, r.as_of_date, r.run_id
    FROM _churn_live_run r JOIN _churn_unscored u ON u.run_id = r.run_id
"""

_DRIFT = """
    SELECT r.as_of_date, d.feature, d.psi, r.model_version, r.run_id
    FROM _churn_published r JOIN _churn_drift d ON d.run_id = r.run_id
"""

_PERFORMANCE = """
    SELECT p.as_of_date, p.model_version, p.segment, p.horizon_days, p.customers, p.leavers,
        p.predicted_rate, p.actual_rate, p.auc, p.top_decile_lift, p.brier_score, p.run_id
    FROM _churn_performance p JOIN _churn_runs r ON r.run_id = p.run_id
    WHERE r.status <> 'rolled back'
"""

# Staleness is worked out when asked, because a dead job can't set a flag.
_STATUS = """
    SELECT r.as_of_date, coalesce(r.rows_scored, 0) AS rows_scored, r.model_version,
        r.run_id IS NULL OR {epoch_now} - r.as_of_epoch > p.stale_after_hours * 3600 AS is_stale,
        f.failure AS last_failure, f.finished_at AS last_failure_at,
        coalesce(r.rows_read - r.rows_scored, 0) AS rows_unscored,
        r.finished_at AS published_at, r.run_id
    FROM _churn_project p
    LEFT JOIN _churn_live_run r ON true
    LEFT JOIN (
        SELECT f.failure, f.finished_at FROM _churn_runs f
        WHERE f.status = 'failed' AND f.run_id > (
            SELECT coalesce(max(later.run_id), 0) FROM _churn_runs later
            WHERE later.kind = f.kind AND later.status NOT IN ('failed', 'running'))
        ORDER BY f.run_id DESC LIMIT 1
    ) f ON true
"""


def definitions(database: Database) -> dict[str, str]:
    """Return each view's query, the ones that others build on first."""
    tables = score_tables(database)
    epoch_now = "strftime('%s')" if database.is_sqlite else "date_part('epoch', clock_timestamp())"
    return {
        "_churn_published": _PUBLISHED,
        "_churn_live_run": _LIVE_RUN.format(rows_are_visible=tables.rows_are_visible),
        **tables.fixed_views,
        "churn_scores": _SCORES,
        "churn_score_history": _HISTORY,
        "churn_unscored": _UNSCORED,
        "churn_drift": _DRIFT,
        "churn_model_performance": _PERFORMANCE,
        "churn_status": _STATUS.format(epoch_now=epoch_now),
    }


def digest(database: Database) -> str:
    return hashlib.sha256(repr(definitions(database)).encode()).hexdigest()


def create(connection: sa.Connection, database: Database) -> None:
    tables = score_tables(database)
    for name, query in definitions(database).items():
        tables.replace_view(connection, name, query)
    tables.follow_runs(connection)
