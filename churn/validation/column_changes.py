"""Measures how one column changed between two dates, customer by customer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from churn.extracts.id_index import Mask
from churn.validation.customer_sample import Values, category_codes
from churn.validation.tallies import BLANKS

# A number has moved far if it changed by this factor, and by this share of the column's spread.
# A price rise, or one more month of tenure, does not.
FAR_FACTOR = 1.3
FAR_SPREAD = 0.25
# How closely customers' factors must agree to count as one change of units.
FACTOR_TOLERANCE = 0.08
# A new category that takes more of the customers than this is a renaming, and no new plan.
MAX_NEW_PLAN_SHARE = 0.35
PLACEHOLDERS = (*BLANKS, "unknown", "undefined", "missing", "default", "error", "other", "0", "-1")


class ColumnChange(BaseModel):
    """The shares are of the customers listed on both dates. It holds no customer's value."""

    changed: float = 0
    # Moved far, or to another category.
    far: float = 0
    blanked: float = 0
    # Moved far onto one value, such as a default, beyond those who left that value.
    piled: float = 0
    # Moved far by one common factor.
    rescaled: float = 0
    factor: float = 1
    # Whose old value is now in the row above more often than below, or the other way round.
    shifted: float = 0
    rose: float = 0
    fell: float = 0
    # One minus the rank correlation of the old values with the new: 1 if they are unrelated.
    disorder: float = 0
    # Changed to an unrelated value, in a column where many others stayed exactly as they were.
    replaced: float = 0
    # The mean size of the values, on each date.
    old_level: float = 0
    level: float = 0
    # Whether the customers who didn't pile up show that the column moves every day.
    is_restless: bool = False


def measure_categories(old: Values, new: Values, known: Values | None = None) -> ColumnChange:
    """Measure a category or a flag. `known` are the codes of the categories that aren't new."""
    filled = ~np.isnan(old) & ~np.isnan(new)
    changed = filled & (old != new)
    far = changed & ~_joined_a_new_plan(old, new, changed, known)
    return ColumnChange(
        changed=changed.mean(),
        far=far.mean(),
        blanked=_blanked(old, new),
        piled=_pile(old, new, far)[1],
    )


def measure_numbers(old: Values, new: Values) -> ColumnChange:
    blanked, filled = _blanked(old, new), ~np.isnan(old) & ~np.isnan(new)
    share, old, new = filled.mean(), old[filled], new[filled]
    if not len(old):
        return ColumnChange(blanked=blanked)
    levels: dict[str, Any] = {"old_level": _level(old), "level": _level(new)}
    if not (changed := old != new).any():
        return ColumnChange(blanked=blanked, **levels)
    far = is_far(old, new)
    target, piled = _pile(old, new, far)
    factor, rescaled = _common_factor(old, new, far)
    others = new != target
    # Days since some event go up by one for everybody who isn't back at zero.
    counts_days = _rise_in_step(old[others], new[others]) and np.median(np.abs(old)) <= 90
    return ColumnChange(
        changed=share * changed.mean(),
        far=share * far.mean(),
        blanked=blanked,
        piled=share * piled,
        rescaled=share * rescaled,
        factor=factor,
        rose=share * np.mean(new > old),
        fell=share * np.mean(new < old),
        disorder=1 - _rank_correlation(old, new),
        replaced=share * _replaced(old, new, changed),
        is_restless=bool(counts_days or _mean(far[others]) > 0.2),
        **levels,
    )


def measure_shift(old: Values, new: Values, beside: Sequence[Values], is_category: bool) -> float:
    """Return the share of customers whose value has moved one row up or down the file."""
    if not beside:
        return 0
    if is_category:
        found = [(old == other) & (old != new) for other in beside]
    else:
        found = [2 * np.abs(old - other) < np.abs(old - new) for other in beside]
    # By chance, it is found above as often as below. Not so in a sorted column that counts up.
    lean = abs(float(found[0].mean() - found[1].mean()))
    return (
        lean if is_category else min(lean, 4 * float(min(np.mean(new > old), np.mean(new < old))))
    )


def is_far(old: Values, new: Values) -> Mask:
    low, high = np.nanquantile(old, [0.1, 0.9])
    # For a bell curve, this is the standard deviation. Outliers don't move it.
    spread, distance = (high - low) / 2.56, np.abs(new - old)
    smaller = np.minimum(np.abs(old), np.abs(new))
    return np.asarray(distance > np.maximum(FAR_SPREAD * spread, (FAR_FACTOR - 1) * smaller))


def _rise_in_step(old: Values, new: Values) -> bool:
    steps, counts = np.unique((new - old).round(1), return_counts=True)
    return bool(len(old) and steps[counts.argmax()] >= 1 and counts.max() > len(old) / 2)


def _blanked(old: Values, new: Values) -> float:
    return max(float(np.isnan(new).mean() - np.isnan(old).mean()), 0)


def _pile(old: Values, new: Values, far: Mask) -> tuple[float, float]:
    """Return the value that gained most by far moves, and the share of customers that it gained."""
    values, codes = np.unique(np.concatenate([new[far], old[far]]), return_inverse=True)
    gains = np.bincount(codes, np.repeat([1, -1], far.sum()))
    return (values[gains.argmax()], gains.max() / len(old)) if len(values) else (np.nan, 0)


def _common_factor(old: Values, new: Values, far: Mask) -> tuple[float, float]:
    """Return the factor that most far moves share, and the share of customers who have it."""
    usable = far & (old != 0) & (new != 0)
    if not usable.any():
        return 1, 0
    ratios = new[usable] / old[usable]
    factor = float(np.quantile(ratios, 0.5, method="lower"))
    by_it, by_inverse = (np.abs(ratios / f - 1) <= FACTOR_TOLERANCE for f in (factor, 1 / factor))
    # Small counts double by chance, but they halve as often, and they do other things too.
    if by_it.mean() < 0.6 or len(np.unique(old[usable][by_it])) < 3:
        return 1, 0
    return factor, (by_it.sum() - (by_inverse & ~by_it).sum()) / len(old)


def _replaced(old: Values, new: Values, changed: Mask) -> float:
    values, counts = np.unique(old, return_counts=True)
    # Zero often follows zero in a column that is new every day.
    steady = ~changed & (old != values[counts.argmax()])
    if len(values) < 30 or steady.mean() < 0.3 or changed.sum() < 20:
        return 0
    return float(changed.mean()) if _rank_correlation(old[changed], new[changed]) < 0.2 else 0


def _joined_a_new_plan(old: Values, new: Values, changed: Mask, known: Values | None) -> Mask:
    """Mark those who moved to a new category, from categories that live on."""
    if known is None:
        return np.zeros(len(old), np.bool_)
    is_new = ~(np.isin(new, known) & np.isin(new, old)) & ~np.isin(
        new, category_codes(PLACEHOLDERS)
    )
    joined = changed & is_new
    _, codes = np.unique(old, return_inverse=True)
    emptied = np.bincount(codes, joined) >= 0.8 * np.bincount(codes)
    return np.asarray(joined & ~emptied[codes] & (joined.mean() <= MAX_NEW_PLAN_SHARE))


def _rank_correlation(old: Values, new: Values) -> float:
    """Return Spearman's correlation. It is 1 if either side has one value, and so no order."""
    ranks = []
    for values in (old, new):
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) == 1:
            return 1
        ranks.append((counts.cumsum() - counts / 2)[codes])
    return float(np.corrcoef(*ranks)[0, 1])


def _level(values: Values) -> float:
    sizes = np.abs(values)
    return float(np.minimum(sizes, np.quantile(sizes, 0.99)).mean())


def _mean(mask: Mask) -> float:
    return float(mask.mean()) if len(mask) else 0
