"""What the columns of an extract mean, and how its files are written."""

from collections.abc import Mapping
from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from churn.settings.section import Section
from churn.text import match_key

# Columns that the reader adds to each batch.
SOURCE_ROW = "__source_row"
FAULT = "__fault"
CHURNED = "__churned"

# The fault of a sum below the table. It is no customer, so it says nothing against the extract.
TOTALS_ROW = "a totals row, not a customer"

# The date_format that adds a spreadsheet's day numbers to the usual spellings.
EXCEL = "excel"

ColumnType = Literal["number", "category", "date"]
DateOrder = Literal["day-first", "month-first"]


class Format(Section):
    """How the files are written."""

    encoding: str = "utf-8"
    delimiter: str = Field(default=",", pattern=r"^[\x01-\x09\x0e-!#-~]$")
    decimal: Literal[".", ","] = "."
    thousands: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError('unknown encoding; try "utf-8", "windows-1252" or "utf-16"') from None
        return encoding

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal == self.thousands:
            raise ValueError("decimal and thousands must differ")
        return self


class Column(Section):
    """One column besides the id and the label."""

    type: ColumnType
    caption: str | None = None
    aliases: tuple[str, ...] = ()
    map: dict[str, str] = Field(default_factory=dict)
    date_format: str | None = None
    # The day that a month such as 2026-07 is read as.
    month_day: Literal["first", "last"] = "first"
    # Dates that stand for none. Training adds those that it finds, and saves them with the model.
    placeholders: tuple[date, ...] = ()
    left_out: str | None = None
    keep: bool = False

    @field_validator("map")
    @classmethod
    def _no_chains(cls, pairs: dict[str, str]) -> dict[str, str]:
        # Snapshots hold mapped values and are read again, so mapping twice must change nothing.
        folded = {match_key(old): match_key(new) for old, new in pairs.items()}
        if any(folded.get(new, new) != new for new in folded.values()):
            raise ValueError("a value that others are mapped to can't itself be mapped")
        return pairs

    @property
    def has_own_spelling(self) -> bool:
        return self.date_format not in (None, "", EXCEL)

    @property
    def is_feature(self) -> bool:
        return self.keep or self.left_out is None


class Contract(Section):
    """The columns of a company's extracts."""

    id: str | None = None
    label: str | None = None
    positive: str | tuple[str, ...] | None = None
    negative: tuple[str, ...] = ()
    id_aliases: tuple[str, ...] = ()
    label_aliases: tuple[str, ...] = ()
    format: Format = Format()
    columns: dict[str, Column]

    @property
    def positives(self) -> tuple[str, ...]:
        """The values of the label that mean that a customer left."""
        return (self.positive,) if isinstance(self.positive, str) else self.positive or ()

    @property
    def features(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if column.is_feature}

    def with_columns(self, columns: Mapping[str, Column]) -> Self:
        """Return a copy with these columns added or replaced."""
        return self.model_copy(update={"columns": {**self.columns, **columns}})

    def leaving_out(self, reasons: Mapping[str, str]) -> Self:
        return self.with_columns(
            {
                name: self.columns[name].model_copy(update={"left_out": reason, "keep": False})
                for name, reason in reasons.items()
            }
        )

    @property
    def captions(self) -> dict[str, str]:
        return {name: column.caption or name for name, column in self.columns.items()}
