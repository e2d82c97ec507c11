"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TABLES_WITHOUT_ID_STATISTICS = (
    "_churn_older_rows",
    "_churn_unscored",
    "_churn_selections",
    "_churn_enrolments",
)


def upgrade() -> None:
    _create_tables()
    if op.get_bind().dialect.name == "postgresql":
        for parent in ("_churn_recent_rows", "_churn_older_rows"):
            _create_partitioned_scores(parent)
        for table in _TABLES_WITHOUT_ID_STATISTICS:
            # The planner's statistics are samples of values, and would outlast an erasure.
            op.execute(f"ALTER TABLE ONLY {table} ALTER customer_id SET STATISTICS 0")
    else:
        _refuse_unclear_dates()


def _refuse_unclear_dates() -> None:
    """SQLite would take "03/02/2026" as a time, and then compare it wrongly."""
    for event in ("INSERT", "UPDATE"):
        op.execute(
            f"""CREATE TRIGGER _churn_contacts_{event.lower()} BEFORE {event} ON churn_contacts
            WHEN date(NEW.contacted_at) IS NULL OR NEW.contacted_at NOT GLOB '????-??-??*'
            BEGIN SELECT RAISE(ABORT, 'Write contacted_at as YYYY-MM-DD, or leave it out.'); END"""
        )


def _create_partitioned_scores(name: str) -> None:
    # The "C" collation is byte order: the order that rows arrive in, and that breaks ties in rank.
    op.execute(
        f"""CREATE TABLE {name} (
            churn_probability double precision NOT NULL, run_id integer NOT NULL,
            risk_rank integer NOT NULL, reason_1 integer, reason_2 integer, reason_3 integer,
            customer_id text COLLATE "C" NOT NULL, customer_value double precision
        ) PARTITION BY LIST (run_id)"""
    )
    op.execute(f"CREATE UNIQUE INDEX {name}_by_customer ON {name} (customer_id, run_id)")
    # The views read one night at a time, and within a night each id is unique.
    op.execute(f"ALTER TABLE ONLY {name} ALTER customer_id SET (n_distinct_inherited = -1)")
    op.execute(f"CREATE INDEX {name}_by_rank ON {name} (risk_rank)")


def _create_tables() -> None:
    op.create_table(
        "_churn_actions",
        sa.Column("action_id", sa.Integer(), nullable=False),
        sa.Column("done_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("done_by", sa.Text(), nullable=False),
        sa.Column("because", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("action_id"),
    )
    op.create_table(
        "_churn_call_lists",
        sa.Column("run_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("as_of_date", sa.Date(), nullable=False),
        sa.Column("cool_down_from", sa.Date(), nullable=False),
        sa.Column("campaign_id", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_table(
        "_churn_campaigns",
        sa.Column("campaign_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("control_share", sa.Float(), nullable=False),
        sa.Column("horizon_days", sa.Integer(), nullable=False),
        sa.Column("started_on", sa.Date(), nullable=False),
        sa.Column("ended_on", sa.Date(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("enrolled_through", sa.Date(), nullable=True),
        sa.Column("verdict_on", sa.Date(), nullable=True),
        sa.Column("is_final", sa.Boolean(), nullable=False),
        sa.Column("treated_customers", sa.BigInteger(), nullable=True),
        sa.Column("control_customers", sa.BigInteger(), nullable=True),
        sa.Column("treated_churn_rate", sa.Float(), nullable=True),
        sa.Column("control_churn_rate", sa.Float(), nullable=True),
        sa.Column("difference", sa.Float(), nullable=True),
        sa.Column("difference_low", sa.Float(), nullable=True),
        sa.Column("difference_high", sa.Float(), nullable=True),
        sa.Column("value_saved", sa.Float(), nullable=True),
        sa.Column("value_saved_low", sa.Float(), nullable=True),
        sa.Column("value_saved_high", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("campaign_id"),
    )
    op.create_table(
        "_churn_carried",
        sa.Column("slot", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("slot"),
    )
    op.create_table(
        "_churn_drift",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("feature", sa.Text(), nullable=False),
        sa.Column("psi", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "feature"),
    )
    op.create_table(
        "_churn_enrolments",
        sa.Column("customer_id", sa.Text(), nullable=False),
        sa.Column("campaign_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("enrolled_on", sa.Date(), nullable=False),
        sa.Column("is_control", sa.Boolean(), nullable=False),
        sa.Column("customer_value", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("customer_id", "campaign_id"),
    )
    op.create_table(
        "_churn_erasures",
        sa.Column("erased_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("register_size", sa.Integer(), nullable=False),
    )
    op.create_table(
        "_churn_exports",
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("path", "digest"),
    )
    op.create_table(
        "_churn_gaps",
        sa.Column("as_of_date", sa.Date(), nullable=False),
        sa.PrimaryKeyConstraint("as_of_date"),
    )
    op.create_table(
        "_churn_models",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("registered_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("checksum", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("promoted", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "_churn_performance",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("as_of_date", sa.Date(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("horizon_days", sa.Integer(), nullable=False),
        sa.Column("segment", sa.Text(), nullable=True),
        sa.Column("customers", sa.BigInteger(), nullable=False),
        sa.Column("leavers", sa.BigInteger(), nullable=False),
        sa.Column("predicted_rate", sa.Float(), nullable=False),
        sa.Column("actual_rate", sa.Float(), nullable=False),
        sa.Column("auc", sa.Float(), nullable=True),
        sa.Column("top_decile_lift", sa.Float(), nullable=True),
        sa.Column("brier_score", sa.Float(), nullable=False),
    )
    op.create_table(
        "_churn_project",
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("stale_after_hours", sa.Float(), nullable=False),
        sa.Column("views_digest", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("project_id"),
    )
    op.create_table(
        "_churn_reasons",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("code", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "code"),
    )
    op.create_table(
        "_churn_runs",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("flow_run_id", sa.Text(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("as_of_date", sa.Date(), nullable=True),
        sa.Column("as_of_epoch", sa.BigInteger(), nullable=True),
        sa.Column("model_version", sa.Text(), nullable=True),
        sa.Column("horizon_days", sa.Integer(), nullable=True),
        sa.Column("learned_through", sa.Date(), nullable=True),
        sa.Column("rows_read", sa.BigInteger(), nullable=True),
        sa.Column("rows_scored", sa.BigInteger(), nullable=True),
        sa.Column("rows_erased", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("customers", sa.BigInteger(), nullable=True),
        sa.Column("content", sa.JSON(), nullable=True),
        sa.Column("contract", sa.JSON(), nullable=True),
        sa.Column("settings_digest", sa.Text(), nullable=True),
        sa.Column("checks", sa.JSON(), nullable=True),
        sa.Column("score_counts", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("run_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("_churn_runs_by_date", "_churn_runs", ["as_of_date", "run_id"], unique=False)
    op.create_table(
        "_churn_selections",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("customer_id", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("run_id", "customer_id"),
    )
    op.create_table(
        "_churn_unscored",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("customer_id", sa.Text(), nullable=True),
        sa.Column("source_row", sa.BigInteger(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
    )
    op.create_index("_churn_unscored_by_run", "_churn_unscored", ["run_id"], unique=False)
    op.create_table(
        "churn_contacts",
        sa.Column("customer_id", sa.Text(), nullable=False),
        sa.Column(
            "contacted_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("CURRENT_TIMESTAMP"),
            nullable=False,
        ),
        sa.Column("contacted_by", sa.Text(), nullable=True),
        sa.Column("channel", sa.Text(), nullable=True),
        sa.Column("note", sa.Text(), nullable=True),
    )
    op.create_index(
        "_churn_contacts_by_customer",
        "churn_contacts",
        ["customer_id", "contacted_at"],
        unique=False,
    )
    op.create_index("_churn_contacts_by_time", "churn_contacts", ["contacted_at"], unique=False)
    op.create_table(
        "churn_opt_outs",
        sa.Column("customer_id", sa.Text(), nullable=False),
        sa.Column(
            "opted_out_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("CURRENT_TIMESTAMP"),
            nullable=False,
        ),
        sa.Column("note", sa.Text(), nullable=True),
    )
    op.create_index("_churn_opt_outs_by_customer", "churn_opt_outs", ["customer_id"], unique=False)
    op.create_table(
        "_churn_champions",
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("rolled_back", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["version"],
            ["_churn_models.version"],
        ),
        sa.PrimaryKeyConstraint("place"),
    )
