"""The views that retention teams query. Only a newly carried column changes their definitions."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import sqlalchemy as sa

from churn.database import descriptions, retention_views, schema
from churn.database.connection import Database
from churn.database.schema import CarriedColumn, carried_columns
from churn.errors import TransientError

ATTEMPTS = 10
PAUSE_SECONDS = 0.4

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
        r.rows_scored, r.finished_at, r.rows_scored + r.rows_erased AS rows_ranked
    FROM _churn_runs r
    WHERE r.status = 'published' AND r.kind = 'score' AND {rows_are_visible}
    ORDER BY r.as_of_date DESC, r.run_id DESC LIMIT 1
"""

_PREVIOUS_RUN = """
    SELECT r.run_id, r.as_of_date, r.model_version
    FROM _churn_runs r
    WHERE r.status = 'published' AND r.kind = 'score'
        AND r.as_of_date < (SELECT as_of_date FROM _churn_live_run)
    ORDER BY r.as_of_date DESC, r.run_id DESC LIMIT 1
"""

# Bands are shares of the customers, so they mean the same at 1% churn as at 30%.
_BAND = """CASE WHEN s.risk_rank - 1 < r.rows_ranked / 10.0 THEN 'high'
    WHEN s.risk_rank - 1 < r.rows_ranked * 3 / 10.0 THEN 'medium' ELSE 'low' END"""

# Given r.run_id instead, PostgreSQL may look a code up among every night's reasons.
_REASONS = "\n".join(
    f"LEFT JOIN _churn_reasons r{n} ON r{n}.code = s.reason_{n}"
    f" AND r{n}.run_id = (SELECT run_id FROM _churn_live_run)"
    for n in (1, 2, 3)
)

_SCORES = """
    SELECT s.customer_id, r.as_of_date, s.churn_probability, s.risk_rank, {band} AS risk_band,
        r1.reason AS reason_1, r2.reason AS reason_2, r3.reason AS reason_3,
        r.model_version, r.run_id, r.horizon_days,
        100 - 100 * CAST(s.risk_rank - 1 AS double precision) / r.rows_ranked AS risk_percentile,
        (SELECT as_of_date FROM _churn_previous_run) AS previous_as_of_date,
        p.churn_probability AS previous_probability,
        s.churn_probability - p.churn_probability AS probability_change,
        r.model_version <> (SELECT model_version FROM _churn_previous_run) AS model_changed,
        s.customer_value, s.churn_probability * s.customer_value AS value_at_risk {carried}
    FROM _churn_live_rows s
    CROSS JOIN _churn_live_run r
    LEFT JOIN _churn_previous_rows p ON p.customer_id = s.customer_id
    {reasons}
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
        r.run_id IS NULL OR {is_stale} AS is_stale,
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


def definitions(database: Database, carried: Sequence[CarriedColumn] = ()) -> dict[str, str]:
    """Return each view's query, the ones that others build on first."""
    parts = {
        "band": _BAND,
        "reasons": _REASONS,
        "is_stale": f"{database.epoch_now} - r.as_of_epoch > p.stale_after_hours * 3600",
        # Last, because PostgreSQL can only add a view's columns at the end.
        "carried": "".join(f", s.{each.stored_as} AS {each.sql_name}" for each in carried),
        "listed_row": database.listed_row,
    }
    texts = {each.name: f"s.{each.stored_as}" for each in carried if each.kind == "text"}
    return {
        "_churn_published": _PUBLISHED,
        "_churn_live_run": _LIVE_RUN.format(rows_are_visible=database.rows_are_visible),
        "_churn_previous_run": _PREVIOUS_RUN,
        **database.fixed_views,
        "churn_scores": _SCORES.format(**parts),
        "churn_call_list": retention_views.CALL_LIST.format(**parts),
        "churn_segments": retention_views.segments({"risk_band": _BAND, **texts}),
        "churn_campaign_effect": retention_views.CAMPAIGN_EFFECT,
        "churn_score_history": _HISTORY,
        "churn_unscored": _UNSCORED,
        "churn_drift": _DRIFT,
        "churn_model_performance": _PERFORMANCE,
        "churn_status": _STATUS.format(**parts),
    }


def digest(database: Database) -> str:
    return hashlib.sha256(repr([definitions(database), descriptions.source()]).encode()).hexdigest()


def create(connection: sa.Connection, database: Database) -> None:
    for name, query in definitions(database, carried_columns(connection)).items():
        database.replace_view(connection, name, query)
    database.refresh_live_views(connection)
    database.write_comments(connection)


def carry(database: Database, kinds: Mapping[str, str]) -> dict[str, CarriedColumn]:
    """Add the columns that the views lack. Any that a reader is in the way of are left out."""
    for _ in range(ATTEMPTS):
        with database.reading() as connection:
            known = {each.name.lower(): each for each in carried_columns(connection)}
        missing = [name for name in kinds if name.lower() not in known]
        if not missing:
            break
        try:
            with database.writing() as connection:
                for slot, name in enumerate(missing, len(known) + 1):
                    column = CarriedColumn(slot, name, kinds[name])
                    database.add_column(connection, column)
                    connection.execute(sa.insert(schema.carried).values(asdict(column)))
                create(connection, database)
        except TransientError:
            time.sleep(PAUSE_SECONDS)
    return {name: known[name.lower()] for name in kinds if name.lower() in known}
