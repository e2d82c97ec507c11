"""What SQLite and PostgreSQL each have to do with a run's table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

import sqlalchemy as sa

from churn.database.carried import Carried
from churn.database.connection import Database

if TYPE_CHECKING:
    import pyarrow as pa
    from adbc_driver_manager.dbapi import Connection, Cursor


def table_of(run_id: int) -> str:
    return f"_churn_rows_{run_id:d}"


class ScoreTables(ABC):
    """Keeps three views true: `_churn_live_rows`, `_churn_previous_rows` and `_churn_all_rows`."""

    fixed_views: ClassVar[Mapping[str, str]]
    # A condition on the run `r`: can the statement that is asking see this run's table?
    rows_are_visible: ClassVar[str]
    # Where to look up the live score of the selected customer `c`.
    listed_row: ClassVar[str]

    def __init__(self, database: Database) -> None:
        self.database = database

    def stored_runs(self, connection: sa.Connection) -> set[int]:
        names = sa.inspect(connection).get_table_names()
        return {int(found[1]) for name in names if (found := re.fullmatch(_TABLE, name))}

    @contextmanager
    def bulk(self) -> Iterator["Cursor"]:
        """One transaction on a connection that speaks Arrow."""
        with self.database.explaining_failures(), self._connect() as connection:
            with connection.cursor() as cursor:
                yield cursor
            connection.commit()

    def read_run(self, run_id: int) -> "pa.Table":
        with self.bulk() as cursor:
            cursor.execute(f"SELECT customer_id, churn_probability FROM {table_of(run_id)}")
            return cursor.fetch_arrow_table()

    @abstractmethod
    def _connect(self) -> "Connection":
        """Open an ADBC connection."""

    @abstractmethod
    def load(
        self, run_id: int, scores: "pa.RecordBatchReader", unscored: "pa.RecordBatchReader"
    ) -> None:
        """Store and index scores that arrive sorted by id, where no reader sees them yet."""

    @abstractmethod
    def follow_runs(self, connection: sa.Connection) -> None:
        """Show the runs that are published now. Call it in the transaction that changed them."""

    @abstractmethod
    def add_column(self, connection: sa.Connection, column: Carried) -> None:
        """Make room for a carried column in the tables to come, without holding readers up."""

    @abstractmethod
    def drop(self, connection: sa.Connection, run_id: int) -> None:
        """Remove a run's table, if it has one."""

    @abstractmethod
    def tidy(self) -> None:
        """Do upkeep that may be skipped while a reader is in its way."""

    @abstractmethod
    def replace_view(self, connection: sa.Connection, name: str, query: str) -> None:
        """Define a view, keeping users' own views and grants on it."""


_TABLE = r"_churn_rows_(\d+)"
