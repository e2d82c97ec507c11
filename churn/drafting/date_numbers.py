"""Tells dates that are written as numbers from amounts and codes, which would read as dates too."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.dates import ZEROS
from churn.extracts.day_numbers import day_number, day_numbers
from churn.extracts.placeholders import is_unreal
from churn.text import words_of

DATE_NAME = re.compile(
    r"date|datum|fecha|\bdata\b|timestamp|epoch|\b(dt|ts|dob)\b|\b(at|on|time|day|month|since)$|"
    r"\b(created|updated|joined|sign ?up|signed|start|end|expir|renew|birth|period|until|"
    r"opened|closed|cancel|regist)|\b(last|first|next) "
)
OTHER_NAME = re.compile(
    r"\b(id|no|nr|num|number|code|key|ref|phone|mobile|tel|msisdn|zip|postcode|amount|amt|total|"
    r"sum|count|bytes|price|fee|charges?|balance|income|salary|revenue|spend|value|limit|"
    r"duration|mileage|points)\b"
)
YEARS_BACK, YEARS_AHEAD = 40, 15


def are_dates(name: str, text: pa.Array, dates: pa.Array, as_of: date | None) -> bool:
    """Say whether cells that can be read as these dates are meant as dates."""
    filled = text.filter(pc.invert(pc.is_in(text, pa.array(ZEROS))))
    if len(filled) and _share(filled, r"^-?\d+([.,]\d+)?(e\+?\d+)?$") < 0.5:
        return True
    text, today = text.filter(dates.is_valid()), as_of or date.today()
    days = day_numbers(dates.drop_null())
    real = ~is_unreal(days, today)
    text, ahead = text.filter(real), days[real] - day_number(today)
    # Placeholders are one or two values. Amounts that are too large to be dates are many.
    if len(np.unique(days[~real])) > 3 or not len(ahead):
        return False
    if _share(text, r"^(19|20)\d{6}(\d{6})?(\.0+)?$") >= 0.98:
        return True

    words = words_of(name)
    is_named = bool(DATE_NAME.search(words))
    # Beside the year 9999, some systems write a nearer one for "no end".
    values, counts = np.unique(ahead, return_counts=True)
    far = (values < -365 * YEARS_BACK) | (values > 365 * YEARS_AHEAD)
    stray = counts[far].sum() - counts[far].max(initial=0)
    if stray > 0.02 * len(ahead) or far.all():
        return False
    if OTHER_NAME.search(words) and not re.search(r"(date|\bat|\bon|time|timestamp)$", words):
        return False
    values = values[~far]
    if is_named or len(values) < 5:
        return is_named
    if _share(text, r"^\d{6}$") >= 0.98:
        return True  # hardly any other numbers all end in 01 to 12
    # With no name to go by, they must stop at the as-of date, or all be times at midnight.
    at_midnight = _share(text, r"^\d{8,}00(\.0+)?$") >= 0.98
    return bool(-(31 if _share(text, r"^\d{9}") > 0.5 else 3) <= values[-1] <= 1 or at_midnight)


def _share(text: pa.Array, pattern: str) -> float:
    return float(pc.match_substring_regex(text, pattern).true_count / len(text))
