"""Removes customers from every table."""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.runs import record_action
from churn.database.schema import table_of

ID_BATCH_SIZE = 10_000

_TABLES = {
    "call list entries": schema.selections,
    "campaign enrolments": schema.enrolments,
    "contacts": schema.contacts,
    "opt-outs": schema.opt_outs,
}


def erased_count(database: Database) -> int:
    """Return how many customers erased.json has held at most."""
    return database.value(sa.select(sa.func.max(schema.erasures.c.register_size))) or 0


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
        for start in range(0, len(ids), ID_BATCH_SIZE):
            wanted = id.in_(ids[start : start + ID_BATCH_SIZE])
            found.update(connection.scalars(sa.select(id).where(wanted)))
            count += connection.execute(statement.where(wanted)).rowcount
        removed[kind] += count
        return count

    with database.writing() as connection:
        for run_id in schema.stored_runs(connection):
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
