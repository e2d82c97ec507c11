"""Streams a view out, and remembers the files that it went to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.schema import carried_columns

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


@contextmanager
def read_view(database: Database, view: str, limit: int | None) -> Iterator["pa.RecordBatchReader"]:
    """Yield one run's rows, in order, and in the same types from either database."""
    import pyarrow as pa

    with database.reading() as connection:
        names = list(connection.exec_driver_sql(f"SELECT * FROM {view} LIMIT 0").keys())
        types = {name: kind for kind, group in _TYPES.items() for name in group}
        types |= {each.name: _CARRIED_TYPES[each.kind] for each in carried_columns(connection)}
    kinds = [types.get(name, "string") for name in names]
    wanted = pa.schema(zip(names, map(pa.type_for_alias, kinds), strict=True))
    query = f"SELECT * FROM {view} ORDER BY {_ORDER[view]}" + (f" LIMIT {limit:d}" if limit else "")
    with database.arrow_cursor() as cursor:
        batches = database.read_arrow(cursor, query, wanted)
        typed = (batch.rename_columns(names).cast(wanted) for batch in batches)
        yield pa.RecordBatchReader.from_batches(wanted, typed)


def record_export(database: Database, path: str, digest: str) -> None:
    row = {"path": path, "digest": digest}
    database.execute(
        sa.delete(schema.exports).filter_by(**row), sa.insert(schema.exports).values(row)
    )


def exported_files(database: Database) -> dict[str, set[str]]:
    """Return each path, with the digest of everything that was ever written there."""
    files: dict[str, set[str]] = {}
    for path, digest in database.rows(sa.select(schema.exports).order_by("path")):
        files.setdefault(path, set()).add(digest)
    return files
