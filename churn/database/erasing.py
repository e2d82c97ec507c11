"""Removes customers from every table, and from what the database keeps beside its tables."""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.runs import record_action
from churn.database.scores import score_tables
from churn.database.scores.base import table_of
from churn.database.scores.postgres import RECENT
from churn.errors import PassingError

IDS_AT_ONCE = 10_000
READER_WAIT_SECONDS = 10

_TABLES = {
    "call list entries": schema.selections,
    "campaign enrolments": schema.enrolments,
    "contacts": schema.contacts,
    "opt-outs": schema.opt_outs,
}


def register_size(database: Database) -> int:
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.max(schema.erasures.c.register_size))) or 0


def record_erasure(database: Database, customers: int, size: int, by: str) -> None:
    with database.writing() as connection:
        row = {"erased_at": schema.now(), "register_size": size}
        connection.execute(sa.insert(schema.erasures).values(row))
        record_action(connection, "erase", f"{customers:,} customers", by, "")


def delete_customers(
    database: Database, ids: Sequence[str], reason: str
) -> tuple[Counter[str], set[str]]:
    """Return how many rows of each kind went, and which of the ids had any."""
    removed: Counter[str] = Counter()
    found: set[str] = set()
    unscored, runs = schema.unscored, schema.runs

    def change(kind: str, statement: sa.Delete | sa.Update) -> int:
        id, count = statement.table.c.customer_id, 0
        for start in range(0, len(ids), IDS_AT_ONCE):
            wanted = id.in_(ids[start : start + IDS_AT_ONCE])
            found.update(connection.scalars(sa.select(id).where(wanted)))
            count += connection.execute(statement.where(wanted)).rowcount
        removed[kind] += count
        return count

    with database.writing() as connection:
        for run_id in score_tables(database).stored_runs(connection):
            rows = sa.table(table_of(run_id), sa.column("customer_id"))
            if count := change("scores", sa.delete(rows)):
                # Every row of the run's extract stays accounted for.
                stubs = [{"run_id": run_id, "reason": reason}] * count
                connection.execute(sa.insert(unscored), stubs)
                moved = {
                    "rows_scored": runs.c.rows_scored - count,
                    "rows_erased": runs.c.rows_erased + count,
                }
                connection.execute(sa.update(runs).filter_by(run_id=run_id).values(moved))
        change("unscored rows", sa.update(unscored).values(customer_id=None, reason=reason))
        for kind, table in _TABLES.items():
            change(kind, sa.delete(table))
    return removed, found


def scrub(database: Database) -> None:
    """Deleting leaves copies: in SQLite's free pages and log, and in PostgreSQL's statistics."""
    (_scrub_sqlite if database.is_sqlite else _scrub_postgresql)(database)


def _scrub_sqlite(database: Database) -> None:
    with database.reading() as connection:
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {READER_WAIT_SECONDS * 1000}")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise PassingError(
                f"The rows are deleted, but an open query keeps an old copy of {database} alive.",
                "Close it and run churn erase again, or let the next scoring run finish the job.",
            )


def _scrub_postgresql(database: Database) -> None:
    with database.writing() as connection:
        for table in (schema.contacts, schema.opt_outs):
            # ANALYZE keeps the old statistics of a table that has become empty.
            connection.execute(sa.insert(table).values(customer_id=""))
            connection.exec_driver_sql(f"ANALYZE {table.name}")
            connection.execute(sa.delete(table).filter_by(customer_id=""))
    with database.reading() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        names = [RECENT, *(table.name for table in (*_TABLES.values(), schema.unscored))]
        names += map(table_of, score_tables(database).stored_runs(connection))
        connection.exec_driver_sql(f"VACUUM (ANALYZE, TRUNCATE false) {', '.join(names)}")
