"""Dates as days since 1970, for arithmetic on whole columns."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

EPOCH = date(1970, 1, 1)
# Later than any date.
NEVER = 2**22


def day_numbers(dates: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """Return the dates' numbers, with NEVER for a blank."""
    return np.asarray(dates.cast(pa.int32()).fill_null(NEVER).to_numpy(), np.int64)


def dates_of(numbers: NDArray[np.int64]) -> pa.Array:
    return pa.array(numbers.astype(np.int32), mask=numbers >= NEVER).cast(pa.date32())


def day_number(day: date) -> int:
    return (day - EPOCH).days


def date_of(number: int) -> date:
    """Return the date, or the nearest that Python has: Parquet's go beyond the year 9999."""
    return EPOCH + timedelta(min(max(int(number), day_number(date.min)), day_number(date.max)))
