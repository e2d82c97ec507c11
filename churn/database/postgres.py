"""The PostgreSQL backend. Score tables are partitions, since attaching one waits for no reader.

The newest few belong to `_churn_recent_rows` and the rest to `_churn_older_rows`, so that a query
for today's scores plans and locks a handful of tables however long the history is.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

import sqlalchemy as sa

from churn.database import descriptions, schema
from churn.database.backend import Lock, LockName
from churn.database.connection import Database
from churn.database.locks import AdvisoryLock
from churn.database.schema import CarriedColumn, stored_runs, table_of
from churn.errors import TransientError
from churn.sql_engine import create_engine

if TYPE_CHECKING:
    import pyarrow as pa
    from adbc_driver_manager.dbapi import Connection, Cursor

RECENT = "_churn_recent_rows"
OLDER = "_churn_older_rows"
# The live date, the one before it, and the same two again after a rollback.
RECENT_DATES = 3
# A request for an exclusive lock holds up new readers, so it must give up quickly.
LOCK_TIMEOUT = "100ms"

_IS_ANALYSED = (
    f"SELECT 1 FROM pg_stats WHERE schemaname = current_schema AND tablename = '{RECENT}'"
)


class PostgresBackend(Database):
    fixed_views: ClassVar[dict[str, str]] = {
        "_churn_live_rows": f"""
            SELECT * FROM {RECENT} WHERE run_id = (SELECT run_id FROM _churn_live_run)
        """,
        "_churn_previous_rows": f"""
            SELECT customer_id, churn_probability FROM {RECENT}
            WHERE run_id = (SELECT run_id FROM _churn_previous_run)
        """,
        "_churn_all_rows": " UNION ALL ".join(
            f"SELECT run_id, customer_id, churn_probability, risk_rank FROM {parent}"
            for parent in (RECENT, OLDER)
        ),
    }
    # A statement prepared inside a long transaction doesn't know of a partition attached since.
    # It must then get the last run that it does know, whole, and not an empty new one.
    rows_are_visible = f"""(
        SELECT s.risk_rank FROM {RECENT} s WHERE s.run_id = r.run_id ORDER BY s.risk_rank LIMIT 1
    ) IS NOT NULL"""
    # LIMIT keeps it a lookup for each customer, whatever the planner guesses about the list.
    listed_row = (
        "LATERAL (SELECT * FROM _churn_live_rows s WHERE s.customer_id = c.customer_id LIMIT 1)"
    )
    epoch_now = "date_part('epoch', clock_timestamp())"
    beyond_erasure = (
        "PostgreSQL's write-ahead log, its archives and server logs, and the freed space in its "
        "files until that is reused or you run VACUUM FULL",
    )

    def __init__(self, url: sa.URL, schema_name: str | None) -> None:
        if schema_name:
            options = [*url.normalized_query.get("options", ()), f'-csearch_path="{schema_name}"']
            url = url.update_query_dict({"options": " ".join(options)})
        super().__init__(create_engine(url.set(drivername="postgresql")))
        self._schema_name = schema_name

    def __str__(self) -> str:
        host = self.url.host or self.url.query.get("host", "this machine")
        port = f":{self.url.port}" if self.url.port else ""
        return f'the PostgreSQL database "{self.url.database or ""}" at {host}{port}'

    def create_schema(self) -> None:
        with self.writing() as connection:
            # Asking first, since even IF NOT EXISTS needs the right to create schemas.
            if self._schema_name and not sa.inspect(connection).has_schema(self._schema_name):
                connection.execute(sa.schema.CreateSchema(self._schema_name, if_not_exists=True))

    def write_comments(self, connection: sa.Connection) -> None:
        descriptions.write_comments(connection)

    def new_lock(self, name: LockName) -> Lock:
        return AdvisoryLock(self, name)

    def read_arrow(
        self, cursor: "Cursor", query: str, types: "pa.Schema"
    ) -> Iterator["pa.RecordBatch"]:
        cursor.execute(query)
        yield from cursor.fetch_record_batch()

    def purge_deleted_rows(self) -> None:
        with self.writing() as connection:
            for table in (schema.contacts, schema.opt_outs):
                # ANALYZE keeps the old statistics of a table that has become empty.
                connection.execute(sa.insert(table).values(customer_id=""))
                connection.exec_driver_sql(f"ANALYZE {table.name}")
                connection.execute(sa.delete(table).filter_by(customer_id=""))
        with self.reading() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            names = [t.name for t in schema.metadata.sorted_tables if "customer_id" in t.c]
            names += [RECENT, *map(table_of, stored_runs(connection))]
            connection.exec_driver_sql(f"VACUUM (ANALYZE, TRUNCATE false) {', '.join(names)}")

    def stored_bytes(self) -> int:
        query = """
            SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class
            WHERE relkind = 'r' AND relname ~ '^_?churn_' AND pg_table_is_visible(oid)
        """
        return int(self.value(sa.text(query)))

    def load_scores(
        self, run_id: int, scores: "pa.RecordBatchReader", unscored: "pa.RecordBatchReader"
    ) -> None:
        table = table_of(run_id)
        # The CHECK lets PostgreSQL attach the table without reading it.
        self._execute(
            f"CREATE TABLE {table} (LIKE {RECENT}, CHECK (run_id = {run_id}))",
            f"ALTER TABLE {table} ALTER run_id SET DEFAULT {run_id}",
        )
        with self.arrow_cursor() as cursor:
            cursor.adbc_ingest(table, scores, mode="append")
            cursor.adbc_ingest(schema.unscored.name, unscored, mode="append")
        indexes = [
            f"CREATE UNIQUE INDEX {table}_by_customer ON {table} (customer_id, run_id)",
            f"CREATE INDEX {table}_by_rank ON {table} (risk_rank)",
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._build_index, indexes))
        self._execute(f"ANALYZE {table}")

    def refresh_live_views(self, connection: sa.Connection) -> None:
        parents = self._parents(connection)
        recent = self._recent_runs(connection)
        for run_id in connection.scalars(sa.text("SELECT run_id FROM _churn_published")).all():
            parent = parents.get(table_of(run_id))
            if run_id in recent and parent != RECENT:
                self._move(connection, run_id, parent, RECENT)
            elif parent is None:
                self._move(connection, run_id, parent, OLDER)

    def add_column(self, connection: sa.Connection, column: CarriedColumn) -> None:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
        for parent in (RECENT, OLDER):
            connection.exec_driver_sql(f"ALTER TABLE {parent} ADD {column.stored_as} {column.kind}")
            # Nothing refreshes a parent's statistics, so their samples would outlast an erasure.
            connection.exec_driver_sql(
                f"ALTER TABLE ONLY {parent} ALTER {column.stored_as} SET STATISTICS 0"
            )

    def drop_scores(self, connection: sa.Connection, run_id: int) -> None:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table_of(run_id)}")

    def archive_partitions(self) -> None:
        with suppress(TransientError), self.writing() as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
            parents = self._parents(connection)
            for run_id in stored_runs(connection) - self._recent_runs(connection):
                if parents.get(table_of(run_id)) == RECENT:
                    self._move(connection, run_id, RECENT, OLDER)
            # Once is enough. Without it the planner expects the join to the previous night to give
            # billions of rows, and spends half a second compiling the query.
            if not connection.scalar(sa.text(_IS_ANALYSED)):
                connection.exec_driver_sql(f"ANALYZE {RECENT} (customer_id)")

    def replace_view(self, connection: sa.Connection, name: str, query: str) -> None:
        statement = f"CREATE OR REPLACE VIEW {name} AS {query}"
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def _recent_runs(self, connection: sa.Connection) -> set[int]:
        """Return the two newest runs of each recent date: the one shown and its rollback target."""
        query = """
            SELECT run_id FROM (
                SELECT run_id, dense_rank() OVER (ORDER BY as_of_date DESC) AS date_place,
                    rank() OVER (PARTITION BY as_of_date ORDER BY run_id DESC) AS run_place
                FROM _churn_runs WHERE status = 'published' AND kind = 'score'
            ) placed WHERE date_place <= :dates AND run_place <= 2
        """
        return set(connection.scalars(sa.text(query), {"dates": RECENT_DATES}))

    def _parents(self, connection: sa.Connection) -> dict[str, str]:
        query = f"""
            SELECT inhrelid::regclass::text, inhparent::regclass::text FROM pg_inherits
            WHERE inhparent IN ('{RECENT}'::regclass, '{OLDER}'::regclass)
        """
        return dict(connection.execute(sa.text(query)).all())

    def _move(self, connection: sa.Connection, run_id: int, old: str | None, new: str) -> None:
        table = table_of(run_id)
        if old:
            connection.exec_driver_sql(f"ALTER TABLE {old} DETACH PARTITION {table}")
        connection.exec_driver_sql(
            f"ALTER TABLE {new} ATTACH PARTITION {table} FOR VALUES IN ({run_id})"
        )

    def _build_index(self, statement: str) -> None:
        self._execute("SET LOCAL max_parallel_maintenance_workers = 0", statement)

    def _execute(self, *statements: str) -> None:
        self.execute(*map(sa.text, statements))

    def connect_arrow(self) -> "Connection":
        """Copy a live connection's settings: ADBC has its own libpq, with other defaults."""
        from adbc_driver_postgresql import dbapi
        from psycopg.conninfo import make_conninfo

        with self.reading() as connection:
            info = connection.connection.dbapi_connection.info  # type: ignore[union-attr]
            address = make_conninfo(
                info.dsn, host=info.host, port=info.port, password=info.password
            )
        bulk: Connection = dbapi.connect(address)
        return bulk
