"""Runs statements, and words their failures without secrets or customers' values."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa
from adbc_driver_manager import Error as BulkLoadError

from churn.database import schema
from churn.database.backend import Backend
from churn.errors import ChurnError, TransientError, UnreachableError

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Cursor

# For callers that pass a transaction along and write no SQL.
Connection: TypeAlias = sa.Connection

_NO_ROOM = re.compile("disk is full|disk I/O error|No space left|File too large|quota exceeded")


class Database(Backend):
    """One scores database. It keeps no connection open between transactions."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine, self.url = engine, engine.url
        self._has_answered = False
        self._tables: set[str] = set()
        sa.event.listen(engine, "connect", self._note_answer)

    def has_table(self, name: str = schema.REVISION_TABLE) -> bool:
        if name not in self._tables and self.exists():
            with self.reading() as connection:
                if sa.inspect(connection).has_table(name):
                    self._tables.add(name)
        return name in self._tables

    def rows(self, query: sa.Executable) -> list[sa.Row[*tuple[Any, ...]]]:
        """Return a query's rows. A database that is yet to be created has none."""
        if not self.has_table():
            return []
        with self.reading() as connection:
            return list(connection.execute(query))

    def records(self, query: sa.Executable) -> list[dict[str, Any]]:
        return [row._asdict() for row in self.rows(query)]

    def values(self, query: sa.Executable) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def value(self, query: sa.Executable) -> Any:
        return next(iter(self.values(query)), None)

    def execute(self, *statements: sa.Executable) -> None:
        with self.writing() as connection:
            for statement in statements:
                connection.execute(statement)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.explaining_failures(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, schema changes included."""
        with self.explaining_failures(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def arrow_cursor(self) -> Iterator["Cursor"]:
        """One transaction on a connection that speaks Arrow."""
        with self.explaining_failures(), self.connect_arrow() as connection:
            with connection.cursor() as cursor:
                yield cursor
            connection.commit()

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
                f"A statement failed in {self}: {_first_line(error.orig)}",
                "Check that CHURN_DATABASE_URL names a database where this user may create tables.",
            ) from None

    def _fault(self, action: str, error: BaseException | None) -> ChurnError:
        if full := _NO_ROOM.search(_first_line(error)):
            return ChurnError(
                f"There is no room left to write to {self} ({full[0]}).",
                "Free some space on its disk, or have the disk checked, and run again.",
            )
        return (TransientError if self._has_answered else UnreachableError)(
            f"Can't {action} {self}: {_first_line(error)}",
            "Check that it is running, and that CHURN_DATABASE_URL is right.",
        )

    def _note_answer(self, *_: object) -> None:
        self._has_answered = True


def _first_line(error: BaseException | None) -> str:
    # Drivers put the offending row's values on the lines after it.
    return str(error).strip().partition("\n")[0]
