"""Finds the dates that systems write in place of none, such as 9999-12-31 and 1900-01-01."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

EPOCH = date(1970, 1, 1)
# Nothing about a living customer is dated beyond these, however few rows say so.
EARLIEST, MAX_DAYS_AHEAD = date(1902, 1, 1), 70 * 365
FAR_DAYS = 2 * 366
MIN_ROWS, MIN_SHARE = 3, 0.01
# How many times more rows it has than all the dates within FAR_DAYS of it.
MIN_EXCESS = 5


def find_placeholders(dates: pa.Array | pa.ChunkedArray, today: date) -> list[date]:
    """Return the impossible dates, and those that many rows share, far from today and the rest."""
    days, counts = np.unique(day_numbers(dates.drop_null()), return_counts=True)
    totals, now = np.append(0, counts.cumsum()), day_number(today)

    def rows_within(reach: int) -> NDArray[np.int64]:
        after, before = np.searchsorted(days, days + reach + 1), np.searchsorted(days, days - reach)
        return np.asarray(totals[after] - totals[before])

    # A time zone can move some of a placeholder's rows by a day.
    own = rows_within(1)
    alone = own >= MIN_EXCESS * (rows_within(FAR_DAYS) - own)
    many = own >= max(MIN_ROWS, MIN_SHARE * totals[-1])
    # Zero in Unix time needs no crowd, but it may be a birthday among others.
    suspect = (many | (np.abs(days) <= 1)) & alone & (np.abs(days - now) > FAR_DAYS)
    impossible = (days < day_number(EARLIEST)) | (days > now + MAX_DAYS_AHEAD)
    return [date_of(day) for day in days[suspect | impossible]]


def day_numbers(dates: pa.Array | pa.ChunkedArray, blank: int = 0) -> NDArray[np.int64]:
    """Return dates as days since 1970."""
    return np.asarray(dates.cast(pa.int32()).fill_null(blank).to_numpy(), np.int64)


def day_number(day: date) -> int:
    return (day - EPOCH).days


def date_of(number: int) -> date:
    return EPOCH + timedelta(int(number))
