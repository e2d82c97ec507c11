"""Connects to SQLite or PostgreSQL, and words the failures without secrets or customers' values."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from adbc_driver_manager import Error as BulkLoadError

from churn.errors import ChurnError, PassingError, UnreachableError

# Long enough to outwait another process's bulk load.
SQLITE_WAIT_SECONDS = 600
CONNECT_SECONDS = 8
# Without these, a connection to a machine that has vanished waits for hours.
KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 6}

URL_EXAMPLE = "postgresql://user:password@host:5432/name or sqlite:///churn.db"
_NO_ROOM = re.compile("disk is full|disk I/O error|No space left|File too large|quota exceeded")


class Database:
    """One scores database. It keeps no connection open between transactions."""

    def __init__(self, url: str, folder: Path) -> None:
        """Take a SQLAlchemy URL; a relative SQLite path starts at `folder`."""
        self.url = _parse(url, folder)
        self.is_sqlite = self.url.drivername == "sqlite"
        options: dict[str, Any] = (
            {"timeout": SQLITE_WAIT_SECONDS, "isolation_level": None}
            if self.is_sqlite
            else {
                name: self.url.query.get(name, default)
                for name, default in {"connect_timeout": CONNECT_SECONDS, **KEEPALIVES}.items()
            }
        )
        self.engine = sa.create_engine(
            self.url, poolclass=sa.NullPool, hide_parameters=True, connect_args=options
        )
        self._has_answered = False
        sa.event.listen(self.engine, "connect", self._note_answer)
        if self.is_sqlite:
            sa.event.listen(self.engine, "do_connect", self._create_private_file)
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    def __str__(self) -> str:
        if self.is_sqlite:
            return f"the SQLite database {self.file}"
        host = self.url.host or self.url.query.get("host", "this machine")
        port = f":{self.url.port}" if self.url.port else ""
        return f'the PostgreSQL database "{self.url.database or ""}" at {host}{port}'

    @property
    def file(self) -> Path:
        return Path(self.url.database or "")

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.explaining_failures(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, schema changes included."""
        with self.explaining_failures(), self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.OperationalError as error:
            raise self._fault("use", error.orig) from None
        except (BulkLoadError, OSError) as error:
            raise self._fault("write to", error) from None
        except sa.exc.DBAPIError as error:
            raise ChurnError(
                f"A statement failed in {self}: {_cause(error.orig)}",
                "Check that CHURN_DATABASE_URL names a database where this user may create tables.",
            ) from None

    def _fault(self, action: str, error: BaseException | None) -> ChurnError:
        if full := _NO_ROOM.search(_cause(error)):
            return ChurnError(
                f"There is no room left to write to {self} ({full[0]}).",
                "Free some space on its disk, or have the disk checked, and run again.",
            )
        return (PassingError if self._has_answered else UnreachableError)(
            f"Can't {action} {self}: {_cause(error)}",
            "Check that it is running, and that CHURN_DATABASE_URL is right.",
        )

    def _note_answer(self, *_: object) -> None:
        self._has_answered = True

    def _create_private_file(self, *_: object) -> None:
        if not self.file.exists():
            self.file.touch(0o600)


def _parse(text: str, folder: Path) -> sa.URL:
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise ChurnError("CHURN_DATABASE_URL is not a URL.", f"Write {URL_EXAMPLE}.") from None
    if "@" in (url.host or ""):
        raise ChurnError('The password in CHURN_DATABASE_URL holds an "@".', "Write it as %40.")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=str(folder / str(url.database)))
    raise ChurnError(
        "CHURN_DATABASE_URL names neither PostgreSQL nor a SQLite file.", f"Write {URL_EXAMPLE}."
    )


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # It takes effect only in a new file. Large pages make the nightly load a fifth quicker.
    connection.execute("PRAGMA page_size = 16384")
    # With a write-ahead log, readers and the nightly load never wait for each other.
    connection.execute("PRAGMA journal_mode = WAL")


def _cause(error: BaseException | None) -> str:
    """Keep the first line: drivers put the offending row's values on the lines after it."""
    return str(error).strip().partition("\n")[0]
