"""A stable sample of customers: those whose ids have the lowest hashes, night after night."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.extracts.hashing import Hashes, hash_columns
from churn.extracts.id_index import Mask, hash_ids
from churn.settings.contract import CHURNED, FAULT

MAX_SAMPLE_ROWS = 25_000
MAX_SAMPLE_CELLS = 1_000_000

# Numbers as they are, and categories as codes. NaN is a blank.
Values = NDArray[np.float64]


class CustomerSampler:
    """Keeps the sample of a stream of batches, and the rows before and after each sampled one."""

    def __init__(self, neighbours: bool = False) -> None:
        self._parts: dict[int, list[pa.Table]] = {
            step: [] for step in ((0, -1, 1) if neighbours else (0,))
        }
        self._hashes, self._cutoff = np.empty(0, np.uint64), np.uint64(2**64 - 1)

    def add(self, rows: pa.Table, id_hashes: Hashes) -> None:
        chosen = np.flatnonzero(id_hashes <= self._cutoff)
        for step, parts in self._parts.items():
            parts.append(rows.take((chosen + step).clip(0, len(rows) - 1)))
        self._hashes = np.concatenate([self._hashes, id_hashes[chosen]])
        if len(self._hashes) > 2 * sample_size(rows.num_columns):
            self.samples()

    def samples(self) -> list[pa.Table]:
        """Return the sampled rows, and then their neighbours if those were asked for."""
        if len(self._hashes) > (size := sample_size(self._parts[0][0].num_columns)):
            self._cutoff = np.partition(self._hashes, size - 1)[size - 1]
        chosen = self._hashes <= self._cutoff
        self._hashes = self._hashes[chosen]
        for parts in self._parts.values():
            parts[:] = [pa.concat_tables(parts).filter(chosen).combine_chunks()]
        return [parts[0] for parts in self._parts.values()]


def sample_size(columns: int) -> int:
    return min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // columns)


@dataclass(frozen=True)
class Sample:
    """One date's sampled customers, each once and in the order of their hashes."""

    as_of: date
    hashes: Hashes
    # Their features, and the other columns that the project uses.
    columns: pa.Table
    # Whether the row has no fault, and whether the customer is still with us, as known tonight.
    is_sound: Mask
    is_active: Mask
    # Whether it holds all of the date's customers.
    is_complete: bool
    # The columns that are dates, as days before the as-of date.
    dates: Collection[str]
    # The same columns of the rows before and after each customer's, in tonight's extract.
    neighbours: Sequence[pa.Table] = ()

    @classmethod
    def of(
        cls,
        as_of: date,
        rows: pa.Table,
        columns: Sequence[pa.Table],
        has_left: Mask,
        is_complete: bool,
    ) -> Self:
        """Take typed rows, and their columns as a model sees them, and then any neighbours'."""
        ids, is_sound = rows[0], rows[FAULT].is_null().to_numpy()
        if CHURNED in rows.column_names:
            has_left = has_left | rows[CHURNED].fill_null(False).to_numpy()
        named = np.flatnonzero(ids.is_valid().to_numpy(zero_copy_only=False))
        hashes, first = np.unique(hash_ids(ids)[named], return_index=True)
        at, dates = named[first], [f.name for f in rows.schema if f.type == pa.date32()]
        own, *neighbours = (table.take(at) for table in columns)
        return cls(as_of, hashes, own, is_sound[at], ~has_left[at], is_complete, dates, neighbours)

    @cached_property
    def values(self) -> dict[str, Values]:
        return {name: _as_values(self.columns[name]) for name in self.columns.column_names}

    def is_category(self, name: str) -> bool:
        return bool(pa.types.is_dictionary(self.columns[name].type))


@dataclass(frozen=True)
class Pair:
    """Two dates' samples, lined up by customer."""

    then: Sample
    now: Sample
    # The rows, in each, of the active customers who are sound on both dates.
    rows_then: NDArray[np.intp]
    rows_now: NDArray[np.intp]
    # Which of the earlier customers should be listed now, and which of those aren't.
    expected: Mask
    missing: Mask

    @classmethod
    def of(cls, then: Sample, now: Sample) -> Self:
        _, before, after = np.intersect1d(then.hashes, now.hashes, True, return_indices=True)
        compared = then.is_sound[before] & now.is_sound[after] & now.is_active[after]
        # A sample says nothing about the ids beyond its last hash.
        expected = then.is_active & (now.is_complete | (then.hashes <= now.hashes.max(initial=0)))
        missing = expected.copy()
        missing[before] = False
        return cls(then, now, before[compared], after[compared], expected, missing)

    @property
    def names(self) -> list[str]:
        """The columns that can be compared: the earlier date may not have had them all."""
        shared = [name for name in self.now.values if name in self.then.values]
        return [name for name in shared if not np.isnan(self.old(name)).all()]

    def old(self, name: str) -> Values:
        return self.then.values[name][self.rows_then]

    def new(self, name: str) -> Values:
        return self.now.values[name][self.rows_now]

    def beside(self, name: str) -> list[Values]:
        """Return the new values in the rows before and after each customer's."""
        return [_as_values(table[name])[self.rows_now] for table in self.now.neighbours]


def category_codes(texts: Iterable[str]) -> Values:
    return _as_values(pa.chunked_array([pa.array(list(texts), pa.string()).dictionary_encode()]))


def _as_values(column: pa.ChunkedArray) -> Values:
    if not pa.types.is_dictionary(column.type):
        return np.asarray(column.to_numpy(), np.float64)
    # The low bits go, so that a float holds the rest exactly.
    codes = hash_columns(pa.table({"x": column}))["x"] >> np.uint64(11)
    return np.where(column.is_null().to_numpy(), np.nan, codes)
