"""Streams a view out, and remembers the files that it went to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import sqlalchemy as sa

from churn.database import schema
from churn.database.carried import carried_columns
from churn.database.connection import Database
from churn.database.scores import score_tables

if TYPE_CHECKING:
    import pyarrow as pa

_ORDER = {"churn_scores": "risk_rank", "churn_call_list": "priority"}
_TYPES = {
    "int64": ("priority", "risk_rank", "run_id", "horizon_days"),
    "float64": (
        *("churn_probability", "risk_percentile", "previous_probability", "probability_change"),
        *("customer_value", "value_at_risk"),
    ),
    "date32": ("as_of_date", "previous_as_of_date"),
    "bool": ("model_changed",),
}
_CARRIED_TYPES = {"text": "string", "double precision": "float64", "date": "date32"}
# SQLite's driver guesses types from the first rows, so a first row shows it each column's.
_SAMPLES = {"int64": "0", "float64": "0.0", "date32": "''", "bool": "0", "string": "''"}


@contextmanager
def read_view(database: Database, view: str, most: int | None) -> Iterator["pa.RecordBatchReader"]:
    """Yield one run's rows, in order, and in the same types from either database."""
    import pyarrow as pa

    with database.reading() as connection:
        names = list(connection.exec_driver_sql(f"SELECT * FROM {view} LIMIT 0").keys())
        types = {name: kind for kind, group in _TYPES.items() for name in group}
        types |= {each.name: _CARRIED_TYPES[each.kind] for each in carried_columns(connection)}
    kinds = [types.get(name, "string") for name in names]
    wanted = pa.schema(zip(names, map(pa.type_for_alias, kinds), strict=True))
    query = f"SELECT * FROM {view} ORDER BY {_ORDER[view]}" + (f" LIMIT {most:d}" if most else "")
    if database.is_sqlite:
        samples = ", ".join(_SAMPLES[kind] for kind in kinds)
        # Without a LIMIT, SQLite feels free to ignore a subquery's order.
        query = f"SELECT {samples} UNION ALL SELECT * FROM ({query}{'' if most else ' LIMIT -1'})"
    with score_tables(database).bulk() as cursor:
        if database.is_sqlite:
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": 65_536})
        cursor.execute(query)
        batches = (
            batch.slice(int(database.is_sqlite and not number)).rename_columns(names).cast(wanted)
            for number, batch in enumerate(cursor.fetch_record_batch())
        )
        yield pa.RecordBatchReader.from_batches(wanted, batches)


def record_export(database: Database, path: str, digest: str) -> None:
    row = {"path": path, "digest": digest}
    with database.writing() as connection:
        connection.execute(sa.delete(schema.exports).filter_by(**row))
        connection.execute(sa.insert(schema.exports).values(row))


def exported_files(database: Database) -> dict[str, set[str]]:
    """Return each path, with the digest of everything that was ever written there."""
    files: dict[str, set[str]] = {}
    with database.reading() as connection:
        for path, digest in connection.execute(sa.select(schema.exports).order_by("path")):
            files.setdefault(path, set()).add(digest)
    return files
