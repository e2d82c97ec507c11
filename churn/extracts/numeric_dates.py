"""Dates that are written as numbers: Unix times, and a spreadsheet's day numbers."""

import re
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.day_numbers import EPOCH

EXCEL_DAY_ZERO = date(1899, 12, 30)
# Up to the year 2173, and the placeholders 2999-12-31 and 9999-12-31.
EXCEL_DAYS = r"^(\d{1,5}|401768|2958465)([.,]\d+)?$"
UNIX_TIME = r"^-?(\d{9,19}(\.\d*)?|\d\.\d{6,}e\+?(09|1\d)|\d(\.\d+)?e\+1[5-8])$"
# The year 9999 is still below this in seconds, and 1980 is above it in milliseconds.
MAX_SECONDS = 3e11
DAY = 86_400


def read_numeric_date(text: str, from_spreadsheet: bool) -> date | None:
    """Return the date that a number stands for, or None if it is no such number."""
    if from_spreadsheet and re.match(EXCEL_DAYS, text):
        return EXCEL_DAY_ZERO + timedelta(int(float(text.replace(",", "."))))
    if re.match(UNIX_TIME, text):
        return EPOCH + timedelta(int(_unix_days(np.array([float(text)]))[0]))
    return None


def unix_times_as_days(text: pa.Array) -> pa.Array:
    """Rewrite Unix times as YYYY-MM-DD, all at once: nearly every cell is different."""
    if not pc.match_substring_regex(text.drop_null()[:100], UNIX_TIME).true_count:
        return text
    # Fourteen digits from 19 or 20 are a date and a time of day.
    times = pc.and_not(
        pc.match_substring_regex(text, UNIX_TIME),
        pc.match_substring_regex(text, r"^(19|20)\d{12}$"),
    ).fill_null(False)
    days = _unix_days(text.filter(times).cast(pa.float64()).to_numpy())
    coded = pa.array(days.astype(np.int32)).dictionary_encode()
    spelt = coded.dictionary.cast(pa.date32()).cast(pa.string()).take(coded.indices)
    return pc.replace_with_mask(text, times, spelt)


def _unix_days(times: np.ndarray) -> np.ndarray:
    """Return the day in UTC. A time's size shows its unit, from seconds to nanoseconds."""
    thousands = np.searchsorted(MAX_SECONDS * 1000.0 ** np.arange(3), np.abs(times))
    return np.asarray(np.floor(times / (DAY * 1000.0**thousands)).clip(-719_162, 2_932_896))
