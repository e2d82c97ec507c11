"""From which day a leaver who is listed in an extract has come back.

Being listed is no proof alone: many extracts go on listing leavers, for days or for ever.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.extracts.day_numbers import NEVER, day_number, day_numbers
from churn.extracts.id_index import hash_ids

# Fewer leavers say nothing of the extracts' habits, so one absence is taken at its word.
MIN_LEAVERS = 10
MAX_LEAVERS = 4000
# A share is taken over at least this many looks, each for one leaver in one snapshot.
MIN_LOOKS = 20
# Leavers count as dropped once no more than this share is listed. Those have come back.
MAX_LISTED = 0.15
LONG_AGO_DAYS = 90


def back_if_listed_from(
    absences: pa.Table, listed_days: int | None, lag_days: int
) -> NDArray[np.int64]:
    """Return the day number for each departure, or NEVER."""
    back = day_numbers(absences["missed_on" if _are_few(absences) else "confirmed_on"]) + 1
    if listed_days is None:
        return back
    # The extracts may hear of a leaving as late as the events do.
    return np.minimum(back, day_numbers(absences["left_on"]) + max(listed_days, lag_days) + 1)


def days_leavers_stay_listed(
    absences: pa.Table, searched: Sequence[date], lag_days: int
) -> int | None:
    """Return how long the extracts go on listing a leaver, or None if no limit is known."""
    if not searched or _are_few(absences):
        return None
    coverage = pc.mean(absences["was_listed"]).as_py()
    rows = _sample_with_next_departure(absences)
    # Leavers from outside the extracts' region would pass for ones that had been dropped.
    rows = rows.filter(rows["was_listed"].fill_null(coverage is None or coverage >= 0.8))
    left_on, missed_on, gone_on, confirmed_on, next_on = (
        day_numbers(rows[name])[:, None]
        for name in ("left_on", "missed_on", "gone_on", "confirmed_on", "next_on")
    )
    # One row for each leaver, and one column for each snapshot.
    days = np.array([day_number(day) for day in searched])
    ages = days - left_on
    looked = (ages >= 0) & (days < next_on)
    listed = looked & (days < gone_on) & (days != missed_on)
    if len(used := np.flatnonzero(looked.any(axis=0))) > 1:
        # The snapshot that lists the fewest may be a short one, so it has no say.
        looked[:, used[np.argmin(listed.sum(axis=0)[used] / looked.sum(axis=0)[used])]] = False

    if (limit := _age_when_dropped(ages[looked], listed[looked])) is None:
        return None
    sooner = listed[looked & (ages < limit)]
    if sooner.sum() > max(4, MAX_LISTED * len(sooner)):
        limit += limit // 4 + lag_days  # some are dropped later than most
    # Whoever was listed and then dropped, with no new event, had not come back.
    dropped = ((confirmed_on < NEVER) & (next_on > confirmed_on))[:, 0]
    if dropped.any():
        lingered = np.where(listed, ages, -1).max(axis=1)[dropped]
        if (longest := int(np.quantile(lingered, 0.99, method="higher"))) >= 0:
            limit = max(limit, longest + lag_days)
    return limit if coverage is not None else max(limit, LONG_AGO_DAYS)


def _are_few(absences: pa.Table) -> bool:
    return len(absences) < MAX_LEAVERS and len(absences["id"].unique()) < MIN_LEAVERS


def _age_when_dropped(ages: NDArray[np.int64], listed: NDArray[np.bool_]) -> int | None:
    """Return the fewest days after leaving at which hardly any leaver is listed."""
    looks = np.append(0, np.bincount(ages).cumsum())
    found = np.append(0, np.bincount(ages, listed).cumsum())
    ends = np.searchsorted(looks, looks + MIN_LOOKS)
    starts = np.flatnonzero(ends < len(looks))
    shares = (found[ends[starts]] - found[starts]) / (looks[ends[starts]] - looks[starts])
    if not len(low := starts[shares <= MAX_LISTED]):
        return None
    return int(np.searchsorted(looks, looks[low[0]] + MIN_LOOKS // 2)) - 1


def _sample_with_next_departure(absences: pa.Table) -> pa.Table:
    """Return the departures of a sample of customers, each with the day of the next one."""
    hashes, days = hash_ids(absences["id"]), day_numbers(absences["left_on"])
    most = min(MAX_LEAVERS, len(hashes)) - 1
    chosen = np.flatnonzero(hashes <= np.partition(hashes, most)[most])
    order = chosen[np.lexsort((days[chosen], hashes[chosen]))]
    again = np.append(hashes[order][1:] == hashes[order][:-1], False)
    next_on = pa.array(np.roll(days[order], -1).astype(np.int32), mask=~again)
    return absences.take(order).append_column("next_on", next_on)
