"""Reduces batches to a few weighted values on which Great Expectations gives the same verdict.

A category is reduced to its distinct values. For a number, a check's bounds cut the number line
into stretches; all values in a stretch get one verdict, so one of them stands for the rest.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf, nextafter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from churn.extracts.cells import count_values
from churn.validation.suite import Expectation, Suite

BLANKS = {"expect_column_values_to_not_be_null", "expect_column_values_to_be_null"}
UNIQUE = "expect_column_values_to_be_unique"
MEAN = "expect_column_mean_to_be_between"
EXTREMES = {"expect_column_min_to_be_between", "expect_column_max_to_be_between"}
ROW_COUNTS = {"expect_table_row_count_to_be_between", "expect_table_row_count_to_equal"}
_BOUNDS = {
    "expect_column_values_to_be_between",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_not_be_in_set",
}
_TEXTS = {
    "expect_column_values_to_match_regex",
    "expect_column_values_to_not_match_regex",
    "expect_column_values_to_match_regex_list",
    "expect_column_values_to_not_match_regex_list",
    "expect_column_value_lengths_to_be_between",
    "expect_column_value_lengths_to_equal",
}
_DISTINCT = {
    "expect_column_distinct_values_to_be_in_set",
    "expect_column_distinct_values_to_contain_set",
    "expect_column_distinct_values_to_equal_set",
    "expect_column_unique_value_count_to_be_between",
}
# The checks that judge row by row, and so take `mostly`.
BY_ROW = BLANKS | _BOUNDS | _TEXTS | {UNIQUE}
_STREAMED = {
    "id": BLANKS | {UNIQUE},
    "number": BLANKS | _BOUNDS | EXTREMES | {MEAN},
    "date": BLANKS | _BOUNDS | EXTREMES | _DISTINCT | {UNIQUE},
    "category": BLANKS | _BOUNDS | _TEXTS | _DISTINCT | {UNIQUE},
}

Weighted = list[tuple[Any, int]]


@dataclass
class Tally:
    """What a suite needs to know of some rows. Tallies of batches add up to that of the file."""

    rows: int = 0
    blanks: Counter[str] = field(default_factory=Counter)
    values: dict[str, Counter[Any]] = field(default_factory=lambda: defaultdict(Counter))
    sums: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    extremes: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __iadd__(self, other: Self) -> Self:
        self.rows += other.rows
        self.blanks.update(other.blanks)
        for column, counts in other.values.items():
            self.values[column].update(counts)
        for column, (low, high) in other.extremes.items():
            self.sums[column] += other.sums[column]
            lowest, highest = self.extremes.get(column, (low, high))
            self.extremes[column] = (min(low, lowest), max(high, highest))
        return self


def streams(expectation: Expectation, suite: Suite) -> bool:
    """Whether a tally is enough to judge it."""
    kwargs, column = expectation.kwargs, expectation.column
    if kwargs.get("row_condition") or any(isinstance(value, dict) for value in kwargs.values()):
        return False
    if not isinstance(column, str):
        return expectation.type in ROW_COUNTS
    kind = suite.kind_of(column)
    plain_bounds = all(isinstance(bound, int | float) for bound in _bounds(expectation))
    return expectation.type in _STREAMED[kind] and (kind != "number" or plain_bounds)


def tally_rows(rows: pa.Table, suite: Suite) -> Tally:
    tally = Tally(rows.num_rows)
    cuts: dict[str, list[float]] = defaultdict(list)
    for each in suite.expectations:
        if each.column and each.type not in BLANKS and streams(each, suite):
            cuts[each.column] += _bounds(each)
        for name in each.columns:
            tally.blanks[name] = rows[name].null_count
    for name, bounds in cuts.items():
        filled = rows[name].combine_chunks().drop_null()
        if suite.kind_of(name) == "id" or not len(filled):
            continue
        if suite.kind_of(name) == "number":
            numbers = filled.to_numpy()
            tally.sums[name] = float(numbers.sum())
            tally.extremes[name] = low, high = float(numbers.min()), float(numbers.max())
            inside = sorted({float(bound) for bound in bounds if low <= bound <= high})
            tally.values[name] = _count_stretches(numbers, low, inside)
        else:
            tally.values[name] = count_values(filled)
    return tally


def representative_values(
    expectation: Expectation, suite: Suite, tally: Tally, sharing_an_id: int
) -> Weighted:
    """Return values for a streamed column check to judge, each with the rows that it stands for."""
    column = str(expectation.column)
    kind, blanks = suite.kind_of(column), tally.blanks[column]
    filled = tally.rows - blanks
    if expectation.type in BLANKS:
        return [("filled", filled), (None, blanks)]
    if kind == "id":
        return [("shared", sharing_an_id), ("shared", 0), ("own", filled - sharing_an_id)]
    if expectation.type == MEAN:
        return [(tally.sums[column] / filled, filled)]
    if kind == "number" and expectation.type in EXTREMES:
        return [(extreme, 0) for extreme in tally.extremes[column]]
    counts: Counter[Any] = Counter()
    for value, count in tally.values[column].items():
        counts[suite.respell(column, value) if kind == "category" else value] += count
    repeated = [(value, 0) for value, count in counts.items() if count > 1]
    return [*counts.items(), *(repeated if expectation.type == UNIQUE else [])]


def _bounds(expectation: Expectation) -> list[Any]:
    kwargs = expectation.kwargs
    members = kwargs.get("value_set") or []
    bounds = [kwargs.get("min_value"), kwargs.get("max_value")]
    return [b for b in bounds + (members if isinstance(members, list) else [""]) if b is not None]


def _count_stretches(numbers: Any, low: float, cuts: list[float]) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    representative, counted = low, 0
    for cut in cuts:
        below, up_to = np.count_nonzero(numbers < cut), np.count_nonzero(numbers <= cut)
        counts[representative] += int(below - counted)
        counts[cut] += int(up_to - below)
        representative, counted = nextafter(cut, inf), int(up_to)
    counts[representative] += len(numbers) - counted
    return +counts
