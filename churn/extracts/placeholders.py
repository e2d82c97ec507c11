"""Finds the dates that systems write in place of none, such as 9999-12-31 and 1900-01-01."""

from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.extracts.day_numbers import date_of, day_number, day_numbers

EARLIEST, MAX_DAYS_AHEAD = date(1902, 1, 1), 70 * 365
FAR_DAYS = 2 * 366
# How many times more rows a placeholder has than all the dates within FAR_DAYS of it.
MIN_EXCESS = 5


def find_placeholders(dates: pa.Array | pa.ChunkedArray, today: date) -> list[date]:
    """Return the dates that many rows share, far from today and from the other dates."""
    days, counts = np.unique(day_numbers(dates.drop_null()), return_counts=True)
    totals = np.append(0, counts.cumsum())

    def rows_within(reach: int) -> NDArray[np.int64]:
        after, before = np.searchsorted(days, days + reach + 1), np.searchsorted(days, days - reach)
        return np.asarray(totals[after] - totals[before])

    # A time zone can move some of a placeholder's rows by a day.
    own = rows_within(1)
    alone = own >= MIN_EXCESS * (rows_within(FAR_DAYS) - own)
    found = alone & (own >= many_rows(totals[-1])) & (np.abs(days - day_number(today)) > FAR_DAYS)
    if found.sum() >= (~found).sum():
        # A column of a few dates, such as those of the price lists, has nothing but such ones.
        found &= is_unreal(days, today)
    return [date_of(day) for day in days[found]]


def is_unreal(days: NDArray[np.int64], today: date) -> NDArray[np.bool_]:
    """Mark the days on which no contract ends: beyond a lifetime, or zero in Unix time."""
    latest = day_number(today) + MAX_DAYS_AHEAD
    return (days < day_number(EARLIEST)) | (days > latest) | (np.abs(days) <= 1)


def many_rows(rows: int) -> float:
    return min(max(3, 0.01 * rows), 20)
