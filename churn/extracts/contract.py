"""What the columns of an extract mean, and how its files are written."""

from typing import Literal

from churn.section import Section

# Columns that the reader adds to each batch.
SOURCE_ROW = "__source_row"
FAULT = "__fault"
CHURNED = "__churned"

ColumnType = Literal["number", "category", "date"]


class Format(Section):
    """How the files are written."""

    encoding: str = "utf-8"


class Column(Section):
    """One column besides the id and the label."""

    type: ColumnType
    caption: str | None = None
    aliases: tuple[str, ...] = ()
    map: dict[str, str] = {}
    left_out: str | None = None
    keep: bool = False

    @property
    def is_feature(self) -> bool:
        return self.keep or self.left_out is None


class Contract(Section):
    """The columns of a company's extracts."""

    id: str | None = None
    label: str | None = None
    positive: str | None = None
    negative: tuple[str, ...] = ()
    format: Format = Format()
    columns: dict[str, Column]

    @property
    def features(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.is_feature}

    @property
    def captions(self) -> dict[str, str]:
        return {name: column.caption or name for name, column in self.columns.items()}
