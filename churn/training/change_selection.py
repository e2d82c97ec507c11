"""Which change features earn their place, decided on validation rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from churn.features.changes import Change
from churn.metrics import log_losses
from churn.model.examples import Examples

MAX_CHANGES = 8
MAX_ROWS = 100_000
MIN_LEAVERS = 20
# Many columns are tried every week, so chance must rarely get one in.
STANDARD_ERRORS_NEEDED = 2.5
BINS = 5

Floats = NDArray[np.float64]


def choose_changes(
    examples: Examples, days: NDArray[np.int64], candidates: list[Change], need_gain: bool
) -> list[Change]:
    """Return the changes that best improve, on held-out customers, a model that lacks them."""
    if not candidates or (not need_gain and len(candidates) <= MAX_CHANGES):
        return candidates
    sampled = (examples.customers >> np.uint64(32)) < 2**32 * MAX_ROWS / len(examples)
    examples, days = examples.where(sampled), days[sampled]
    half = (examples.customers >> np.uint64(16)) % 2 == 0
    if min(examples.churned[half].sum(), examples.churned[~half].sum()) < MIN_LEAVERS:
        return [] if need_gain else candidates[:MAX_CHANGES]

    usual = examples.features.drop_columns([change.name for change in candidates])
    logits = _held_out_logits(usual, days, examples.churned, half)
    gains = {
        change: _gain(examples.features[change.name].to_numpy(), logits, examples, half)
        for change in candidates
    }
    best = sorted(candidates, key=lambda change: -gains[change])[:MAX_CHANGES]
    return [
        change
        for change in candidates
        if change in best and (not need_gain or gains[change] > STANDARD_ERRORS_NEEDED)
    ]


def _held_out_logits(
    features: pa.Table,
    days: NDArray[np.int64],
    churned: NDArray[np.bool_],
    half: NDArray[np.bool_],
) -> Floats:
    from sklearn.ensemble import HistGradientBoostingClassifier

    # With the date given, a change can't gain merely by telling one period from another.
    columns = [days, *(_as_numbers(column) for column in features.columns)]
    inputs = np.nan_to_num(np.column_stack(columns), nan=-1e30)
    logits = np.empty(len(churned))
    # As for the teachers: OpenMP's threads would spin beside any other busy process.
    with threadpool_limits(1):
        for fitted in (half, ~half):
            trees = HistGradientBoostingClassifier(
                max_iter=40, max_depth=3, learning_rate=0.2, early_stopping=False, random_state=0
            ).fit(inputs[fitted], churned[fitted])
            logits[~fitted] = trees.decision_function(inputs[~fitted])
    return logits


def _as_numbers(column: pa.ChunkedArray) -> Floats:
    if pa.types.is_dictionary(column.type):
        column = pc.rank(column.cast(pa.string()), tiebreaker="dense")
    return np.asarray(column.to_numpy(), np.float64)


def _gain(moved: Floats, logits: Floats, examples: Examples, half: NDArray[np.bool_]) -> float:
    """Return the fall in log-loss from knowing the change, in standard errors."""
    known = ~np.isnan(moved)
    if not known.any():
        return 0.0
    moved, logits, half, churned = moved[known], logits[known], half[known], examples.churned[known]
    # No change has a bin of its own, since it is often nearly everyone.
    edges = [-np.finfo(float).tiny, 0.0]
    if moved.any():
        edges.extend(np.quantile(moved[moved != 0], np.arange(1, BINS) / BINS))
    bins = np.searchsorted(np.unique(edges), moved)
    saved = _held_out_loss(np.zeros_like(bins), logits, churned, half)
    saved -= _held_out_loss(bins, logits, churned, half)
    # One customer's rows on several dates are not separate evidence.
    by_customer = np.bincount(np.unique(examples.customers[known], return_inverse=True)[1], saved)
    spread = by_customer.std() * np.sqrt(len(by_customer))
    return float(by_customer.sum() / spread) if spread else 0.0


def _held_out_loss(
    bins: NDArray[np.intp], logits: Floats, churned: NDArray[np.bool_], half: NDArray[np.bool_]
) -> Floats:
    """Shift each bin's log-odds by what the other half of the customers showed."""
    expected = 1 / (1 + np.exp(-logits))
    shifted = logits.copy()
    for fitted in (half, ~half):
        left, due = (
            np.bincount(bins[fitted], each[fitted], bins.max() + 1) for each in (churned, expected)
        )
        shifted[~fitted] += np.log((left + 5) / (due + 5))[bins[~fitted]]
    return log_losses(churned, shifted)
