"""Finds columns that give the answer away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

ROWS_PER_CLASS = 10_000
MIN_ROWS_PER_CLASS = 10
# One column that alone ranks customers this well was written after the outcome was known.
LEAKING_AUC = 0.93
Z = 2.5


def find_leaks(features: pa.Table, churned: NDArray[np.bool_]) -> dict[str, str]:
    """Return the reason for each column that alone all but tells who left."""
    random = np.random.default_rng(0)
    classes = [np.flatnonzero(churned), np.flatnonzero(~churned)]
    if min(map(len, classes)) < MIN_ROWS_PER_CLASS:
        return {}
    rows = np.sort(np.concatenate([random.permutation(c)[:ROWS_PER_CLASS] for c in classes]))
    left, folds = churned[rows], random.integers(0, 5, len(rows))
    leaks = {}
    for name in features.column_names:
        cells = features[name].take(rows).combine_chunks()
        if reason := _judge(cells, left, folds):
            leaks[name] = reason
    return leaks


def _judge(cells: pa.Array, left: NDArray[np.bool_], folds: np.ndarray) -> str | None:
    if pa.types.is_dictionary(cells.type):
        codes = cells.indices.fill_null(-1).to_numpy() + 1
    else:
        codes = pc.rank(cells, tiebreaker="dense").to_numpy().astype(np.int64)
    rates = np.zeros(len(codes))
    for fold in range(5):
        fit = folds != fold
        size = codes.max() + 1
        total = np.bincount(codes[fit], minlength=size)
        rate = (np.bincount(codes[fit], left[fit], size) + left.mean()) / (total + 1)
        rates[~fit] = rate[codes[~fit]]
    auc = max(_auc(rates, left), _auc(codes, left), _auc(-codes, left))
    return f"gives the answer away: alone it has ROC-AUC {auc:.2f}" if auc > LEAKING_AUC else None


def _auc(scores: np.ndarray, left: NDArray[np.bool_]) -> float:
    stayers = np.sort(scores[~left])
    below = np.searchsorted(stayers, scores[left]) + np.searchsorted(stayers, scores[left], "right")
    return float(below.mean() / 2 / len(stayers))
