"""Finds columns that give the answer away, by their values or by where they are blank."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.extracts.cells import parse_categories
from churn.metrics import auc_and_lift

ROWS_PER_CLASS = 20_000
MIN_ROWS_PER_CLASS = 5
FOLDS = 5
BINS = 32

# A strong honest column ranks well, but leaves doubt about most customers. A leak leaves none.
LEAKING_AUC = 0.97
CERTAIN = 0.98
MIN_CERTAIN_ROWS = 20


@dataclass(frozen=True)
class _Outcomes:
    left: NDArray[np.bool_]
    folds: NDArray[np.int64]
    leavers: int
    stayers: int
    # How many stayers each sampled one stands for, beside a sampled leaver.
    stayer_weight: float

    def only_leavers(self, leavers: Any, stayers: Any) -> NDArray[np.bool_]:
        """Say which groups of rows, given their counts, are all but certain to have left."""
        certain = leavers >= CERTAIN * (leavers + stayers * self.stayer_weight)
        # Where nearly everyone leaves, a group of leavers alone is no surprise.
        rare = (stayers + 1) / self.stayers <= 0.05 * leavers / self.leavers
        return np.asarray(certain & rare & (leavers >= MIN_CERTAIN_ROWS))


def find_leaks(features: pa.Table, churned: NDArray[np.bool_]) -> dict[str, str]:
    """Return the reason for each column that alone tells who left. It quotes no value."""
    random = np.random.default_rng(0)
    classes = [np.flatnonzero(churned), np.flatnonzero(~churned)]
    if min(map(len, classes)) < MIN_ROWS_PER_CLASS:
        return {}
    leavers, stayers = (random.permutation(rows)[:ROWS_PER_CLASS] for rows in classes)
    chosen = np.zeros(len(churned), bool)
    chosen[leavers] = chosen[stayers] = True
    outcomes = _Outcomes(
        left=churned[chosen],
        folds=random.integers(0, FOLDS, len(leavers) + len(stayers)),
        leavers=len(leavers),
        stayers=len(stayers),
        stayer_weight=len(classes[1]) / len(stayers) / (len(classes[0]) / len(leavers)),
    )
    mask = pa.array(chosen)
    leaks = {}
    for name in features.column_names:
        values, ordered = _as_numbers(features[name].filter(mask).combine_chunks())
        reason = (
            _by_blanks(np.isnan(values), outcomes)
            or _by_ranking(values, ordered, outcomes)
            or _by_certain_values(values, ordered, outcomes)
            or (_by_certain_ranges(values, outcomes) if ordered else None)
        )
        if reason:
            leaks[name] = f"gives the answer away: {reason}"
    return leaks


def _as_numbers(cells: pa.Array) -> tuple[NDArray[np.float64], bool]:
    """Return numbers, or a category's codes, with NaN for a blank; and whether order matters."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.int32())
    ordered = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    if not ordered:
        coded = parse_categories(cells, {}, ".")
        cells = pc.utf8_lower(coded.dictionary).dictionary_encode().indices.take(coded.indices)
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), ordered


def _by_blanks(blank: NDArray[np.bool_], outcomes: _Outcomes) -> str | None:
    for state, rows in (("blank", blank), ("filled in", ~blank)):
        leavers, stayers = np.sum(rows & outcomes.left), np.sum(rows & ~outcomes.left)
        of_leavers, of_stayers = leavers / outcomes.leavers, stayers / outcomes.stayers
        marks_leavers = of_leavers >= 0.2 and outcomes.only_leavers(leavers, stayers)
        # Such as a next billing date: no leaver has one, and most stayers do.
        clears_stayers = of_leavers >= 0.995 and of_stayers <= 0.4
        by_chance = ((stayers + 1) / outcomes.stayers) ** leavers if clears_stayers else 1
        if marks_leavers or by_chance < 1e-9:
            return (
                f"it is {state} for {of_leavers:.0%} of the customers who left, "
                f"and {of_stayers:.0%} of those who stayed"
            )
    return None


def _by_ranking(values: NDArray[np.float64], ordered: bool, outcomes: _Outcomes) -> str | None:
    left, blank = outcomes.left, np.isnan(values)
    if blank.all():
        return None
    aucs = []
    groups: np.ndarray = values
    if ordered:
        auc = auc_and_lift(left, np.where(blank, np.median(values[~blank]), values))[0]
        aucs.append(max(auc, 1 - auc))
        edges = np.unique(np.quantile(values[~blank], np.linspace(0, 1, BINS + 1)))
        # A value on an edge is common, so it has a group of its own.
        groups = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
    codes = np.where(blank, 0, groups + 1).astype(np.int64)
    aucs.append(auc_and_lift(left, _held_out_rates(codes, outcomes))[0])
    auc = max(aucs)
    # With few customers in a class, an honest column can rank them well by luck.
    margin = 2 * np.sqrt(auc * (1 - auc) / min(outcomes.leavers, outcomes.stayers))
    enough = outcomes.leavers * outcomes.stayers >= 400
    if enough and auc - margin >= LEAKING_AUC:
        return f"alone, it tells who left with ROC-AUC {auc:.2f}"
    return None


def _held_out_rates(codes: NDArray[np.int64], outcomes: _Outcomes) -> NDArray[np.float64]:
    """Return each row's group's churn rate in the other folds, so a rare value proves nothing."""
    cells = codes * FOLDS + outcomes.folds
    size = (codes.max() + 1) * FOLDS
    rows, leavers = (
        np.bincount(cells, weights, size).reshape(-1, FOLDS) for weights in (None, outcomes.left)
    )
    rows, leavers = (counts.sum(axis=1, keepdims=True) - counts for counts in (rows, leavers))
    return np.asarray(((leavers + outcomes.left.mean()) / (rows + 1)).ravel()[cells])


def _by_certain_values(
    values: NDArray[np.float64], ordered: bool, outcomes: _Outcomes
) -> str | None:
    """Find a value that only leavers have, such as a status of Closed."""
    distinct, leavers = np.unique(values[outcomes.left], return_counts=True)
    others = np.sort(values[~outcomes.left])
    stayers = np.searchsorted(others, distinct, "right") - np.searchsorted(others, distinct)
    marked = leavers[outcomes.only_leavers(leavers, stayers)]
    # A whole range of high values may honestly be fatal, so only one value of a number counts.
    share = (marked.max(initial=0) if ordered else marked.sum()) / outcomes.leavers
    if share >= 0.5:
        return f"{share:.0%} of the customers who left have a value that next to no one else has"
    return None


def _by_certain_ranges(values: NDArray[np.float64], outcomes: _Outcomes) -> str | None:
    """Find ranges that each class has to itself, as in a score made with the outcome in hand."""
    filled = ~np.isnan(values)
    leavers, stayers = values[filled & outcomes.left], values[filled & ~outcomes.left]
    if min(len(leavers), len(stayers)) < 100:
        return None
    if np.median(leavers) < np.median(stayers):
        leavers, stayers = -leavers, -stayers
    above = np.sum(leavers > np.quantile(stayers, 0.999, method="higher")) / outcomes.leavers
    below = np.sum(stayers < np.quantile(leavers, 0.001, method="lower")) / outcomes.stayers
    if min(above, below) >= 0.45 and above + below >= 1.15:
        return (
            f"{above:.0%} of the customers who left, and {below:.0%} of those who stayed, "
            "lie in a range that the others never reach"
        )
    return None
