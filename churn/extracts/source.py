"""What every source of rows can do, be it a file, a SQL query or a data frame."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import date, datetime

import pyarrow as pa

from churn.errors import ChurnError
from churn.extracts.headers import ColumnSelection
from churn.extracts.layout import Layout
from churn.settings.contract import Format


class EmptySourceError(ChurnError):
    """The source is there, and has no rows."""


class Source(ABC):
    # Whether it gives the rows as they are now, which can't be filed under an earlier date.
    is_live = False

    @property
    @abstractmethod
    def name(self) -> str:
        """A short name that is safe to log."""

    @property
    def is_dated(self) -> bool:
        """Whether it has one delivery for each date."""
        return False

    @abstractmethod
    def batches(self, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
        """Yield the selected columns, untyped, with SOURCE_ROW and perhaps FAULT."""

    def dates(self) -> list[date]:
        """Return the dates that have a delivery, the oldest first."""
        return []

    def on(self, as_of: date) -> "Source":
        """Return that date's delivery."""
        return self

    def date_of(self, delivery: "Source") -> date | None:
        """Return the date that this source would have delivered it for, if that can be told."""
        return None

    def fingerprint(self) -> object:
        """Return something that changes when the source is written to, if there is such a thing."""
        return None

    def wait(self, deadline: datetime, settle_seconds: float) -> None:
        """Return once the delivery is there, and has stopped changing."""
        return

    def layout(self, format: Format, selection: ColumnSelection) -> Layout | None:
        """Return the separator and the header's place, if it is a delimited file."""
        return None
