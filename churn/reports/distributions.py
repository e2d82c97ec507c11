"""Each feature's distribution for leavers and for stayers, in a few rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.metrics import Outcomes

MAX_GROUPS = 8
# Reports outlive erased customers, so a value is named only if it is common.
MIN_CUSTOMERS = 5

Grouping = tuple[list[str], NDArray[np.int64]]


@dataclass(frozen=True)
class Group:
    """A value or a range: its share of the leavers and of the stayers, and its churn rate."""

    label: str
    of_leavers: float
    of_stayers: float
    churn_rate: float


def distribution(column: pa.ChunkedArray, churned: Outcomes) -> list[Group]:
    grouping = _categories if pa.types.is_dictionary(column.type) else _ranges
    labels, groups = grouping(column.combine_chunks())
    labels = [*labels, "(blank)"]
    groups[column.is_null(nan_is_null=True).to_numpy()] = len(labels) - 1
    leavers = np.bincount(groups[churned], minlength=len(labels))
    stayers = np.bincount(groups[~churned], minlength=len(labels))
    return [
        Group(label, left / leavers.sum(), stayed / stayers.sum(), left / (left + stayed))
        for label, left, stayed in zip(labels, leavers, stayers, strict=True)
        if left + stayed
    ]


def _categories(column: pa.DictionaryArray) -> Grouping:
    values = len(column.dictionary)
    codes = pc.fill_null(column.indices.cast(pa.int64()), values).to_numpy()
    counts = np.bincount(codes, minlength=values + 1)[:values]
    commonest = np.argsort(-counts, kind="stable")[:MAX_GROUPS]
    named = commonest[counts[commonest] >= MIN_CUSTOMERS]
    group_of_code = np.full(values + 1, len(named))
    group_of_code[named] = np.arange(len(named))
    others = np.count_nonzero(counts) - len(named)
    rest = f"({others:,} other value{'' if others == 1 else 's'})"
    return [*column.dictionary.take(named).to_pylist(), rest], group_of_code[codes]


def _ranges(column: pa.Array) -> Grouping:
    numbers = column.to_numpy(zero_copy_only=False)
    known = numbers[~np.isnan(numbers)]
    if len(known) < MIN_CUSTOMERS:
        return ["(any number)"], np.zeros(len(numbers), np.int64)
    values, counts = np.unique(known, return_counts=True)
    if len(values) <= MAX_GROUPS and (counts >= MIN_CUSTOMERS).all():
        return [_number(value, 12) for value in values], np.searchsorted(values, numbers)
    # A value that fills several ranges, such as zero, is followed by a cut of its own.
    at = np.searchsorted(np.cumsum(counts), np.arange(1, MAX_GROUPS) / MAX_GROUPS * len(known))
    cuts = values[np.unique(np.minimum(at + 1, len(values) - 1))]
    # As few digits as tell the cuts from each other and from the lowest value.
    digits = next(
        (n for n in range(3, 12) if len({_number(x, n) for x in (values[0], *cuts)}) > len(cuts)),
        12,
    )
    shown = [_number(cut, digits) for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(shown)]
    edges = [float(text.replace(",", "")) for text in shown]
    labels = [f"under {shown[0]}", *between, f"{shown[-1]} or more"]
    return labels, np.searchsorted(edges, numbers, side="right")


def _number(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.12g}"
