"""A model's features, for any as-of date. Training, scoring and explaining all come here."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.id_index import Ids
from churn.features.changes import Change, ChangeFeatures
from churn.settings.contract import Contract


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
                features[name] = days.cast(pa.float64())
        ids = rows[self.contract.id] if self.contract.id in rows.column_names else None
        return self.changes.add_to(pa.table(features), ids)
