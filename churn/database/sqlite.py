"""The SQLite backend. Swapping a view is transactional there, and waits for no reader."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from churn.database import schema
from churn.database.backend import Lock, LockName
from churn.database.connection import Database
from churn.database.locks import SqliteLock
from churn.database.schema import CarriedColumn, carried_columns, table_of
from churn.errors import TransientError
from churn.sql_engine import create_engine

if TYPE_CHECKING:
    import pyarrow as pa
    from adbc_driver_manager.dbapi import Connection, Cursor

# Long enough to outwait another process's bulk load.
WAIT_SECONDS = 600
READER_WAIT_SECONDS = 10
# The driver guesses types from the first rows, so a first row shows it each column's.
_SAMPLES = {"int64": "0", "double": "0.0", "bool": "0"}
# SQLite refuses a UNION of more than 500 parts.
UNION_PARTS = 400
# It also sizes the runs of an index's sort, which is three times as quick while they fit in the
# processor's cache.
CACHE_KIB = 4096

_NO_ROWS = """
    SELECT 0 AS run_id, '' AS customer_id, 0.0 AS churn_probability, 0 AS risk_rank,
        0 AS reason_1, 0 AS reason_2, 0 AS reason_3, 0.0 AS customer_value WHERE false
"""


class SqliteBackend(Database):
    epoch_now = "strftime('%s')"

    def __init__(self, file: Path) -> None:
        url = sa.URL.create("sqlite", database=str(file))
        super().__init__(create_engine(url, timeout=WAIT_SECONDS, isolation_level=None))
        self.file = file
        sa.event.listen(self.engine, "do_connect", self._create_private_file)
        sa.event.listen(self.engine, "connect", _configure)

    def __str__(self) -> str:
        return f"the SQLite database {self.file}"

    def exists(self) -> bool:
        return self.file.exists()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with super().writing() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def new_lock(self, name: LockName) -> Lock:
        return SqliteLock(self.file, name)

    def read_arrow(
        self, cursor: "Cursor", query: str, types: "pa.Schema"
    ) -> Iterator["pa.RecordBatch"]:
        samples = ", ".join(_SAMPLES.get(str(kind), "''") for kind in types.types)
        cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": 65_536})
        # Without a LIMIT, SQLite feels free to ignore a subquery's order.
        ordered = query if " LIMIT " in query else f"{query} LIMIT -1"
        cursor.execute(f"SELECT {samples} UNION ALL SELECT * FROM ({ordered})")
        for number, batch in enumerate(cursor.fetch_record_batch()):
            yield batch.slice(int(not number))

    def purge_deleted_rows(self) -> None:
        with self.reading() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {READER_WAIT_SECONDS * 1000}")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise TransientError(
                    f"The rows are deleted, but an open query keeps an old copy of {self} alive.",
                    "Close it and run churn erase again, or let the next scoring run finish it.",
                )

    def stored_bytes(self) -> int:
        return self.file.stat().st_size

    def load_scores(
        self, run_id: int, scores: "pa.RecordBatchReader", unscored: "pa.RecordBatchReader"
    ) -> None:
        table = table_of(run_id)
        with self.reading() as connection:
            carried = "".join(
                f", {each.stored_as} {each.kind}"
                for each in carried_columns(connection)
                if each.stored_as in scores.schema.names
            )
        with self.arrow_cursor() as cursor:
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

    def refresh_live_views(self, connection: sa.Connection) -> None:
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

    def add_column(self, connection: sa.Connection, column: CarriedColumn) -> None:
        """Each table is made with the columns of its own night."""

    def drop_scores(self, connection: sa.Connection, run_id: int) -> None:
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table_of(run_id)}")

    def replace_view(self, connection: sa.Connection, name: str, query: str) -> None:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")

    def connect_arrow(self) -> "Connection":
        from adbc_driver_sqlite import dbapi

        # ADBC brings its own copy of SQLite, and two copies in one process drop each other's file
        # locks. So nothing else in this process may use the database while this is open.
        connection = dbapi.connect(self.file.as_uri())
        connection.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}").close()
        return connection

    def _create_private_file(self, *_: object) -> None:
        if not self.file.exists():
            self.file.touch(0o600)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # It takes effect only in a new file. Large pages make the nightly load a fifth quicker.
    connection.execute("PRAGMA page_size = 16384")
    # With a write-ahead log, readers and the nightly load never wait for each other.
    connection.execute("PRAGMA journal_mode = WAL")
