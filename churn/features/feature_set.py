"""A model's features, for any as-of date. Training, scoring and explaining all come here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.id_index import Ids
from churn.extracts.placeholders import find_placeholders
from churn.features.changes import Change, ChangeFeatures
from churn.settings.contract import Column, Contract
from churn.text import words_of


@dataclass(frozen=True)
class FeatureSet:
    """The contract's own features, and those that are derived. It is saved with the model."""

    contract: Contract
    changes: tuple[Change, ...] = ()

    @property
    def names(self) -> list[str]:
        return [*self.contract.features, *(change.name for change in self.changes)]

    @property
    def captions(self) -> dict[str, str]:
        captions = self.contract.captions
        return captions | {
            each.name: f"{each.days}-day change in {captions.get(each.column, each.column)}"
            for each in self.changes
        }

    @property
    def blank_wordings(self) -> dict[str, str]:
        """What a reason says of each date that may be a placeholder, in place of "is blank"."""
        return {
            name: "has no end date" if _is_an_end(name, column) else "has no date"
            for name, column in self.contract.features.items()
            if column.placeholders
        }

    def with_placeholders(self, rows: pa.Table, as_of: date | None) -> Self:
        """Return a copy that takes the placeholder dates of these training rows for blanks."""
        columns = {}
        for name, column in self.contract.features.items():
            if column.type == "date" and as_of:
                found = tuple(sorted({*column.placeholders, *find_placeholders(rows[name], as_of)}))
                columns[name] = column.model_copy(update={"placeholders": found})
        return replace(self, contract=self.contract.with_columns(columns))

    def as_of(
        self,
        day: date | None,
        snapshots: Mapping[date, Path] | None = None,
        only: Ids | None = None,
    ) -> "DateFeatures":
        """Load what that day's features need from the past: of everyone, or `only` of these ids.

        A labelled table may have no date, and has no snapshots.
        """
        changes = ChangeFeatures(
            self.changes, snapshots or {}, self.contract, day or date.max, only
        )
        return DateFeatures(self.contract, day, changes)


@dataclass(frozen=True)
class DateFeatures:
    """Builds one date's features for batch after batch, from several threads at once."""

    contract: Contract
    as_of: date | None
    changes: ChangeFeatures

    @property
    def notes(self) -> list[str]:
        return self.changes.notes

    def build(self, rows: pa.Table) -> pa.Table:
        """Return the features of typed rows. A date becomes the days before the as-of date."""
        features = {}
        for name, column in self.contract.features.items():
            if column.type != "date":
                features[name] = rows[name]
            elif self.as_of is None:
                raise ChurnError(
                    f'The date column "{name}" needs the as-of date of this data.',
                    f"Give it with --as-of, or add left_out under [columns.{name}] in churn.toml.",
                )
            else:
                days = pc.days_between(rows[name], pa.scalar(self.as_of))
                if column.placeholders:
                    unreal = pc.is_in(rows[name], pa.array(column.placeholders, pa.date32()))
                    days = pc.if_else(unreal, None, days)
                features[name] = days.cast(pa.float64())
        ids = rows[self.contract.id] if self.contract.id in rows.column_names else None
        return self.changes.add_to(pa.table(features), ids)


def _is_an_end(name: str, column: Column) -> bool:
    named = re.search(r"\b(end|expir|until)", words_of(name))
    return bool(named) or max(column.placeholders) > date.today()
