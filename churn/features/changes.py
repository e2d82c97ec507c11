"""Features that say how a number has moved since an earlier snapshot."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.extracts.hashing import Hashes
from churn.extracts.id_index import IdIndex, Ids, hash_ids
from churn.settings.contract import Contract
from churn.settings.section import Section
from churn.snapshots.files import on_disk, read_snapshot

Values = NDArray[np.float32]


class Change(Section):
    """A column's value now, less its value some days ago."""

    column: str
    days: int

    @property
    def name(self) -> str:
        return f"{self.column} ({self.days}-day change)"


def earlier_date(dates: Iterable[date], as_of: date, days: int) -> date | None:
    """Return the date nearest to so many days before, if one is within a quarter of that."""
    misses = {day: abs((as_of - day).days - days) for day in sorted(dates)}
    return min(
        (day for day, miss in misses.items() if miss <= days / 4),
        key=misses.__getitem__,
        default=None,
    )


class ChangeFeatures:
    """Adds one as-of date's changes to batch after batch, from several threads at once.

    A customer or a value missing on either day has not changed. A blank means only that there is
    no earlier snapshot with that column, so such a night doesn't make everybody look new.
    """

    def __init__(
        self,
        changes: Iterable[Change],
        snapshots: Mapping[date, Path],
        contract: Contract,
        as_of: date,
        only: Ids | None = None,
    ) -> None:
        """Hold the earlier values in memory: of every customer, or `only` of these."""
        self._changes = tuple(changes)
        snapshots = on_disk(snapshots)
        self.since = {c.days: earlier_date(snapshots, as_of, c.days) for c in self._changes}
        self._earlier = {
            days: _EarlierValues(
                snapshots[day], contract, [c.column for c in self._changes if c.days == days], only
            )
            for days, day in self.since.items()
            if day
        }

    @property
    def notes(self) -> list[str]:
        return [
            f"There is no snapshot from about {days} days before, so changes count as unknown."
            for days, day in self.since.items()
            if day is None
        ]

    def add_to(self, features: pa.Table, ids: Ids | None) -> pa.Table:
        hashes = hash_ids(ids if self._earlier else pa.array([]))
        found = {days: earlier.index.find(hashes) for days, earlier in self._earlier.items()}
        for change in self._changes:
            moved = pa.nulls(len(features), pa.float64())
            if change.days in found and change.column in self._earlier[change.days].values:
                before = self._earlier[change.days].values[change.column][found[change.days]]
                moved = pa.array(_difference(_single(features[change.column]), before))
            features = features.append_column(change.name, moved)
        return features


class _EarlierValues:
    def __init__(self, path: Path, contract: Contract, names: list[str], only: Ids | None) -> None:
        wanted = None if only is None else IdIndex(hash_ids(only))
        numbers = [name for name, column in contract.features.items() if column.type == "number"]
        names = [name for name in names if name in numbers]
        hashes: list[Hashes] = [np.empty(0, np.uint64)]
        parts: dict[str, list[Values]] = {name: [] for name in names}
        # Judged on every row, or one customer's change would depend on who else was asked for.
        filled: set[str] = set()
        for rows in read_snapshot(path, contract, names):
            filled.update(name for name in names if rows[name].null_count < len(rows))
            batch = hash_ids(rows[contract.id])
            chosen = slice(None) if wanted is None else wanted.find(batch) >= 0
            hashes.append(batch[chosen])
            for name in names:
                parts[name].append(_single(rows[name])[chosen])
        everyone = np.concatenate(hashes)
        hashes.clear()
        self.index = IdIndex(everyone)
        repeats, others = self.index.repeats()
        self.values = {}
        for name in filled:
            # The last place is where a customer who isn't found lands.
            values = np.concatenate([*parts.pop(name), np.full(1, np.nan, np.float32)])
            # An id whose rows disagree has no value, whatever their order.
            values[self.index.find(everyone[repeats[values[repeats] != values[others]]])] = np.nan
            self.values[name] = values


def _single(column: pa.ChunkedArray) -> Values:
    """Return the values in single precision, which halves the memory that a night's take."""
    with np.errstate(over="ignore"):
        return np.asarray(column.to_numpy(), np.float32)


def _difference(now: Values, before: Values) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(now.astype(np.float64) - before, nan=0, posinf=0, neginf=0)
