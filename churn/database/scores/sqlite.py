"""Score tables on SQLite, where swapping a view is transactional and waits for no reader."""

from typing import TYPE_CHECKING, ClassVar

import sqlalchemy as sa

from churn.database import schema
from churn.database.carried import Carried, carried_columns
from churn.database.connection import SQLITE_WAIT_SECONDS
from churn.database.scores.base import ScoreTables, table_of

if TYPE_CHECKING:
    import pyarrow as pa
    from adbc_driver_manager.dbapi import Connection

# SQLite refuses a UNION of more than 500 parts.
UNION_PARTS = 400
# It also sizes the runs of an index's sort, which is three times as quick while they fit in the
# processor's cache.
CACHE_KIB = 4096

_NO_ROWS = """
    SELECT 0 AS run_id, '' AS customer_id, 0.0 AS churn_probability, 0 AS risk_rank,
        0 AS reason_1, 0 AS reason_2, 0 AS reason_3, 0.0 AS customer_value WHERE false
"""


class SqliteTables(ScoreTables):
    fixed_views: ClassVar[dict[str, str]] = {}
    rows_are_visible = "true"
    listed_row = "_churn_live_rows"

    def load(
        self, run_id: int, scores: "pa.RecordBatchReader", unscored: "pa.RecordBatchReader"
    ) -> None:
        table = table_of(run_id)
        with self.database.reading() as connection:
            carried = "".join(
                f", {each.stored_as} {each.kind}"
                for each in carried_columns(connection)
                if each.stored_as in scores.schema.names
            )
        with self.bulk() as cursor:
            cursor.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            cursor.execute("PRAGMA threads = 2")
            # Rows arrive in key order, so the table is its own index by customer.
            cursor.execute(
                f"""CREATE TABLE {table} (
                    customer_id TEXT PRIMARY KEY, churn_probability REAL NOT NULL,
                    risk_rank INTEGER NOT NULL, reason_1 INTEGER, reason_2 INTEGER,
                    reason_3 INTEGER, customer_value REAL {carried}
                ) WITHOUT ROWID"""
            )
            cursor.adbc_ingest(table, scores, mode="append")
            cursor.execute(f"CREATE INDEX {table}_by_rank ON {table} (risk_rank)")
            cursor.adbc_ingest(schema.unscored.name, unscored, mode="append")

    def follow_runs(self, connection: sa.Connection) -> None:
        carried = [each.stored_as for each in carried_columns(connection)]
        for which in ("live", "previous"):
            run_id = connection.scalar(sa.text(f"SELECT run_id FROM _churn_{which}_run"))
            rows = table_of(run_id) if run_id else f"({_NO_ROWS})"
            present = connection.exec_driver_sql(f"SELECT * FROM {rows} LIMIT 0").keys()
            blanks = "".join(f", NULL AS {name}" for name in carried if name not in present)
            self.replace_view(connection, f"_churn_{which}_rows", f"SELECT *{blanks} FROM {rows}")
        parts = [
            f"SELECT {run_id} AS run_id, customer_id, churn_probability, risk_rank"
            f" FROM {table_of(run_id)}"
            for run_id in connection.scalars(sa.text("SELECT run_id FROM _churn_published"))
        ]
        groups = [
            f"SELECT * FROM ({' UNION ALL '.join(parts[start : start + UNION_PARTS])})"
            for start in range(0, len(parts), UNION_PARTS)
        ]
        self.replace_view(connection, "_churn_all_rows", " UNION ALL ".join(groups) or _NO_ROWS)

    def add_column(self, connection: sa.Connection, column: Carried) -> None:
        """Each table is made with the columns of its own night."""

    def drop(self, connection: sa.Connection, run_id: int) -> None:
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table_of(run_id)}")

    def tidy(self) -> None:
        """SQLite folds its write-ahead log back in by itself."""

    def replace_view(self, connection: sa.Connection, name: str, query: str) -> None:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")

    def _connect(self) -> "Connection":
        from adbc_driver_sqlite import dbapi

        # ADBC brings its own copy of SQLite, and two copies in one process drop each other's file
        # locks. So nothing else in this process may use the database while this is open.
        connection = dbapi.connect(self.database.file.as_uri())
        connection.execute(f"PRAGMA busy_timeout = {SQLITE_WAIT_SECONDS * 1000}").close()
        return connection
