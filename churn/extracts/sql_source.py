"""A SQL table or query as a source, streamed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from churn.errors import ChurnError, TransientError
from churn.extracts.cells import from_python
from churn.extracts.headers import ColumnSelection
from churn.extracts.limits import batch_rows
from churn.extracts.source import Source
from churn.settings.contract import SOURCE_ROW, Format
from churn.settings.tables import SqlSettings
from churn.sql_engine import create_engine
from churn.text import quoted


@dataclass(frozen=True)
class SqlSource(Source):
    settings: SqlSettings
    is_live = True

    @property
    def name(self) -> str:
        return f"SQL table {self.settings.table}" if self.settings.table else "SQL query"

    def batches(self, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
        return _read(self.settings, format, selection)


def _read(source: SqlSettings, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
    """Yield the selected columns from one statement, in a transaction that is never committed."""
    engine = _create_engine(source)
    url = engine.url
    place = f"{url.host}/{url.database}" if url.host and "@" not in url.host else url.database
    try:
        connection = engine.connect()
    except sa.exc.SQLAlchemyError:
        raise TransientError(
            f"The source database {place} can't be reached, or refused the login.",
            "Check that it is running, and the host, user and password in the source's URL.",
        ) from None
    try:
        with connection:
            yield from _stream(connection, source, format, selection)
    except sa.exc.NoSuchTableError:
        raise ChurnError(
            f"The source database {place} has no table {quoted(source.table or '')}.",
            "Correct the source's table in churn.toml, as NAME or SCHEMA.NAME.",
        ) from None
    except sa.exc.SQLAlchemyError as error:
        # The driver's own words can quote a customer's value, so only its code is passed on.
        cause = getattr(error, "orig", None) or error
        code = getattr(cause, "sqlite_errorname", type(cause).__name__)
        passing = getattr(error, "connection_invalidated", False) or code == "SQLITE_BUSY"
        raise (TransientError if passing else ChurnError)(
            f"Reading the {selection.source_name} from {place} failed ({code}).",
            "Run it in a SQL client, as the same user, to see the database's full message.",
        ) from None


def _create_engine(source: SqlSettings) -> sa.Engine:
    if not (text := source.url or os.environ.get(source.url_env or "")):
        raise ChurnError(
            f"The environment variable {source.url_env} is not set.",
            "Set it to the source database's URL, such as postgresql://user@host/database.",
        )
    try:
        engine = create_engine(url := sa.make_url(text))
    except ImportError as error:
        raise ChurnError(
            f"The source database needs the driver {error.name}.", "Install it beside this program."
        ) from None
    except (sa.exc.SQLAlchemyError, ValueError):
        raise ChurnError(
            "The source's database URL can't be understood.",
            "Write it like postgresql://user:password@host/database, or sqlite:///file.db.",
        ) from None
    # SQLite would create the missing file.
    is_file = engine.name == "sqlite" and "uri" not in url.query
    if is_file and not Path(url.database or "").is_file():
        raise ChurnError(f"There is no SQLite file {url.database}.", "Correct the source's URL.")
    return engine


def _stream(
    connection: sa.Connection, source: SqlSettings, format: Format, selection: ColumnSelection
) -> Iterator[pa.Table]:
    if connection.dialect.name == "postgresql":
        connection.execution_options(postgresql_readonly=True)
    elif connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
    if source.table:
        schema, _, table = source.table.rpartition(".")
        header = [c["name"] for c in sa.inspect(connection).get_columns(table, schema or None)]
        located = selection.locate(header)
        names = [sa.quoted_name(header[at], quote=True) for at in located.values()]
        statement = sa.select(sa.table(table, *map(sa.column, names), schema=schema or None))
        result = connection.execution_options(stream_results=True).execute(statement)
        positions = {name: at for at, name in enumerate(located)}
    else:
        # With no parameters, a colon or a percent sign in the query is only text.
        connection.execution_options(stream_results=True, no_parameters=True)
        result = connection.exec_driver_sql((source.query or "").strip().rstrip(";"))
        positions = selection.locate(list(result.keys()))
    first_row = 1
    with result:
        for rows in result.partitions(batch_rows(3 * len(result.keys()))):
            cells = list(zip(*rows, strict=True))
            typed = {name: from_python(cells[at], format.decimal) for name, at in positions.items()}
            yield pa.table({**typed, SOURCE_ROW: np.arange(first_row, first_row + len(rows))})
            first_row += len(rows)
