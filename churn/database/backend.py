"""What SQLite and PostgreSQL each do in their own way."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

import sqlalchemy as sa

from churn.database.schema import CarriedColumn

if TYPE_CHECKING:
    import pyarrow as pa
    from adbc_driver_manager import dbapi

LockName = Literal["publishing", "training", "migrating"]


class Lock(Protocol):
    def take(self) -> bool:
        """Take the lock if it is free."""

    def is_held(self) -> bool:
        """Say whether we still have it. A restart of the database frees a lock."""

    def close(self) -> None: ...


class Backend(ABC):
    """Each run's scores have a table of their own, so a night's cost doesn't grow with history.

    Three views show those tables: `_churn_live_rows`, `_churn_previous_rows` and `_churn_all_rows`.
    """

    fixed_views: ClassVar[Mapping[str, str]] = {}
    # SQL: whether the statement that is asking can see the table of the run `r`.
    rows_are_visible: ClassVar[str] = "true"
    # SQL: where to look up the live score of the selected customer `c`.
    listed_row: ClassVar[str] = "_churn_live_rows"
    # SQL: the seconds since 1970.
    epoch_now: ClassVar[str]
    # Where copies of deleted rows may remain.
    beyond_erasure: ClassVar[tuple[str, ...]] = ()

    def exists(self) -> bool:
        """Say whether it can be connected to without being created."""
        return True

    def create_schema(self) -> None:
        """Create the schema that churn.toml names, where there are schemas."""
        return

    def write_comments(self, connection: sa.Connection) -> None:
        """Describe the views and their columns, where the database can show that."""
        return

    def archive_partitions(self) -> None:
        """Move older runs out of the way of today's queries, unless a reader is using them."""
        return

    @abstractmethod
    def new_lock(self, name: LockName) -> Lock:
        """Return a lock that dies with the process that holds it."""

    @abstractmethod
    def connect_arrow(self) -> "dbapi.Connection":
        """Open an ADBC connection."""

    @abstractmethod
    def read_arrow(
        self, cursor: "dbapi.Cursor", query: str, types: "pa.Schema"
    ) -> Iterator["pa.RecordBatch"]:
        """Stream a query's rows in order, in types that can be cast to these."""

    @abstractmethod
    def load_scores(
        self, run_id: int, scores: "pa.RecordBatchReader", unscored: "pa.RecordBatchReader"
    ) -> None:
        """Store and index scores that arrive sorted by id, where no reader sees them yet."""

    @abstractmethod
    def refresh_live_views(self, connection: sa.Connection) -> None:
        """Show the runs that are published now. Call it in the transaction that changed them."""

    @abstractmethod
    def add_column(self, connection: sa.Connection, column: CarriedColumn) -> None:
        """Make room for a carried column in the tables to come, without holding readers up."""

    @abstractmethod
    def drop_scores(self, connection: sa.Connection, run_id: int) -> None:
        """Remove a run's table, if it has one."""

    @abstractmethod
    def replace_view(self, connection: sa.Connection, name: str, query: str) -> None:
        """Define a view, keeping users' own views and grants on it."""

    @abstractmethod
    def purge_deleted_rows(self) -> None:
        """Remove the copies that deleting leaves behind."""

    @abstractmethod
    def stored_bytes(self) -> int: ...
