"""The fixed tables. A change here needs a new migration."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

# Our own name for Alembic's table: the company's applications may use the default one.
REVISION_TABLE = "_churn_revision"

metadata = sa.MetaData()

_NOW = sa.text("CURRENT_TIMESTAMP")

project = sa.Table(
    "_churn_project",
    metadata,
    sa.Column("project_id", sa.Text, primary_key=True),
    sa.Column("stale_after_hours", sa.Float, nullable=False),
    sa.Column("views_digest", sa.Text),
)

models = sa.Table(
    "_churn_models",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("registered_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("checksum", sa.Text, nullable=False),
    # Of the data and settings that it was trained with, to tell when nothing has changed.
    sa.Column("fingerprint", sa.Text),
    sa.Column("promoted", sa.Boolean, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("evidence", sa.JSON, nullable=False),
)

# The champion is the newest entry that has not been rolled back.
champions = sa.Table(
    "_churn_champions",
    metadata,
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("version", sa.Text, sa.ForeignKey(models.c.version), nullable=False),
    sa.Column("rolled_back", sa.Boolean, nullable=False),
)

# What people decided, and why: promotions, accepted checks, rollbacks.
actions = sa.Table(
    "_churn_actions",
    metadata,
    sa.Column("action_id", sa.Integer, primary_key=True),
    sa.Column("done_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("done_by", sa.Text, nullable=False),
    sa.Column("because", sa.Text, nullable=False),
)

runs = sa.Table(
    "_churn_runs",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("flow_run_id", sa.Text),
    sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("finished_at", sa.DateTime(timezone=True)),
    sa.Column("failure", sa.Text),
    sa.Column("source", sa.Text),
    sa.Column("as_of_date", sa.Date),
    # Midnight of the as-of date in the project's time zone, in seconds since 1970.
    sa.Column("as_of_epoch", sa.BigInteger),
    sa.Column("model_version", sa.Text),
    sa.Column("horizon_days", sa.Integer),
    # The last day whose outcomes the model had seen, where that is known.
    sa.Column("learned_through", sa.Date),
    sa.Column("rows_read", sa.BigInteger),
    sa.Column("rows_scored", sa.BigInteger),
    # Scored, and erased since. They have left rows_scored, and gaps in the ranks.
    sa.Column("rows_erased", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("customers", sa.BigInteger),
    sa.Column("content", sa.JSON),
    sa.Column("contract", sa.JSON),
    sa.Column("settings_digest", sa.Text),
    sa.Column("checks", sa.JSON),
    sa.Column("score_counts", sa.JSON),
    sa.Index("_churn_runs_by_date", "as_of_date", "run_id"),
    sqlite_autoincrement=True,
)

reasons = sa.Table(
    "_churn_reasons",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True),
    sa.Column("code", sa.Integer, primary_key=True),
    sa.Column("reason", sa.Text, nullable=False),
)

unscored = sa.Table(
    "_churn_unscored",
    metadata,
    sa.Column("run_id", sa.Integer, nullable=False),
    sa.Column("customer_id", sa.Text),
    sa.Column("source_row", sa.BigInteger),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Index("_churn_unscored_by_run", "run_id"),
)

drift = sa.Table(
    "_churn_drift",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True),
    sa.Column("feature", sa.Text, primary_key=True),
    sa.Column("psi", sa.Float, nullable=False),
)

# How each published night's extract differed from the one before. Shares only, no values.
night_changes = sa.Table(
    "_churn_night_changes",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("changes", sa.JSON, nullable=False),
)

performance = sa.Table(
    "_churn_performance",
    metadata,
    sa.Column("run_id", sa.Integer, nullable=False),
    sa.Column("as_of_date", sa.Date, nullable=False),
    sa.Column("model_version", sa.Text, nullable=False),
    sa.Column("horizon_days", sa.Integer, nullable=False),
    sa.Column("segment", sa.Text),
    sa.Column("customers", sa.BigInteger, nullable=False),
    sa.Column("leavers", sa.BigInteger, nullable=False),
    sa.Column("predicted_rate", sa.Float, nullable=False),
    sa.Column("actual_rate", sa.Float, nullable=False),
    sa.Column("auc", sa.Float),
    sa.Column("top_decile_lift", sa.Float),
    sa.Column("brier_score", sa.Float, nullable=False),
)

# Dates on which the schedule didn't run, and whose data can't be had afterwards.
gaps = sa.Table("_churn_gaps", metadata, sa.Column("as_of_date", sa.Date, primary_key=True))

# Every column that was ever carried into the views. None is dropped: users' views may need it.
carried = sa.Table(
    "_churn_carried",
    metadata,
    sa.Column("slot", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
)

# The two tables that retention teams write to.
contacts = sa.Table(
    "churn_contacts",
    metadata,
    sa.Column("customer_id", sa.Text, nullable=False),
    sa.Column("contacted_at", sa.DateTime(timezone=True), nullable=False, server_default=_NOW),
    sa.Column("contacted_by", sa.Text),
    sa.Column("channel", sa.Text),
    sa.Column("note", sa.Text),
    sa.Index("_churn_contacts_by_customer", "customer_id", "contacted_at"),
    sa.Index("_churn_contacts_by_time", "contacted_at"),
)

opt_outs = sa.Table(
    "churn_opt_outs",
    metadata,
    sa.Column("customer_id", sa.Text, nullable=False),
    sa.Column("opted_out_at", sa.DateTime(timezone=True), nullable=False, server_default=_NOW),
    sa.Column("note", sa.Text),
    sa.Index("_churn_opt_outs_by_customer", "customer_id"),
)

campaigns = sa.Table(
    "_churn_campaigns",
    metadata,
    sa.Column("campaign_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("control_share", sa.Float, nullable=False),
    sa.Column("horizon_days", sa.Integer, nullable=False),
    sa.Column("started_on", sa.Date, nullable=False),
    sa.Column("ended_on", sa.Date),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("enrolled_through", sa.Date),
    sa.Column("verdict_on", sa.Date),
    sa.Column("is_final", sa.Boolean, nullable=False),
    # Set once, with the verdict.
    *(sa.Column(f"{arm}_customers", sa.BigInteger) for arm in ("treated", "control")),
    *(sa.Column(f"{arm}_churn_rate", sa.Float) for arm in ("treated", "control")),
    *(
        sa.Column(f"{figure}{end}", sa.Float)
        for figure in ("difference", "value_saved")
        for end in ("", "_low", "_high")
    ),
)

# Call lists, selections and enrolments outlive their runs' scores.
call_lists = sa.Table(
    "_churn_call_lists",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("as_of_date", sa.Date, nullable=False),
    # A contact on this day or later keeps a customer off the list.
    sa.Column("cool_down_from", sa.Date, nullable=False),
    sa.Column("campaign_id", sa.Integer),
)

# Everyone whom a night's selection reached. Those in the control group have no priority.
selections = sa.Table(
    "_churn_selections",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True),
    sa.Column("customer_id", sa.Text, primary_key=True),
    sa.Column("priority", sa.Integer),
)

enrolments = sa.Table(
    "_churn_enrolments",
    metadata,
    sa.Column("customer_id", sa.Text, primary_key=True),
    sa.Column("campaign_id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Integer, nullable=False),
    sa.Column("enrolled_on", sa.Date, nullable=False),
    sa.Column("is_control", sa.Boolean, nullable=False),
    sa.Column("customer_value", sa.Float),
)

# Files that `churn export` wrote, so that `churn erase` can find them.
exports = sa.Table(
    "_churn_exports",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
)

# How many customers the project's register has held, so that its loss is noticed.
erasures = sa.Table(
    "_churn_erasures",
    metadata,
    sa.Column("erased_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("register_size", sa.Integer, nullable=False),
)


def now() -> datetime:
    return datetime.now(UTC)


def table_of(run_id: int) -> str:
    return f"_churn_rows_{run_id:d}"


def stored_runs(connection: sa.Connection) -> set[int]:
    """Return the runs that have a table of scores."""
    names = sa.inspect(connection).get_table_names()
    return {int(found[1]) for name in names if (found := re.fullmatch(r"_churn_rows_(\d+)", name))}


@dataclass(frozen=True)
class CarriedColumn:
    slot: int
    name: str
    # A type that SQLite and PostgreSQL both know: text, double precision or date.
    kind: str

    @property
    def stored_as(self) -> str:
        return f"carried_{self.slot:d}"

    @property
    def sql_name(self) -> str:
        return '"' + self.name.replace('"', '""') + '"'


def carried_columns(connection: sa.Connection) -> list[CarriedColumn]:
    query = sa.select(carried).order_by(carried.c.slot)
    return [CarriedColumn(*row) for row in connection.execute(query)]
