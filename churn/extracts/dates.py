"""Cells as dates. Day and month are never swapped on a guess."""

import re
from calendar import monthrange
from collections import Counter
from datetime import date, datetime
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.cells import Parsed, as_text, convert_distinct
from churn.extracts.day_numbers import day_number
from churn.extracts.numbers import BLANKS
from churn.extracts.numeric_dates import read_numeric_date, unix_times_as_days
from churn.settings.contract import EXCEL, Column, DateOrder
from churn.text import match_key

NOT_A_DATE = "is not a date, or needs another date_order or date_format"
EITHER_ORDER = "could be day-first or month-first"

# What systems write for no date, where a date is text or a number.
ZEROS = ("0000-00-00", "00000000", "99999999", "0", "0.0", "-1", "-1.0")
MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
TIME = (
    r"(?i),?[T ]\s*\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|utc|gmt|[-+]\d\d(:?\d\d)?)?\s*$"
)
YEAR_FIRST = re.compile(
    r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?|(\d{4})(\d\d)(\d\d)(?:\.0+)?"
    r"|((?:19|20)\d\d)(\d\d)(\d\d)\d{6}"
)
MONTH_FORMS = [
    re.compile(
        r"(?P<year>(?:19|20|99)\d\d)(?:[-/m年]|(?=\d\d(?:\.0+)?$))(?P<month>\d\d?)(?:月|\.0+)?"
    ),
    re.compile(r"(?P<month>\d\d?(?=[-/])|[a-z]+)[-/., ]+(?P<year>(?:19|20|99)\d\d)"),
    re.compile(r"(?P<year>(?:19|20|99)\d\d)[-/ ](?P<month>[a-z]+)"),
]
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
NAMED_MONTH = re.compile(
    r"(?:[a-z]{3,9},? )??(?:(\d\d?)(?:st|nd|rd|th)?[-/. ]*([a-z]+)|([a-z]+)[-/. ]+(\d\d?)"
    r"(?:st|nd|rd|th)?\b)[-/., ]*(\d{4}|\d\d)"
)


def parse_dates(cells: pa.Array, column: Column, order: DateOrder | None) -> Parsed:
    """Return date32 values. A time of day is dropped, and its zone is not converted."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return Parsed(_within_the_calendar(cells.cast(pa.date32(), safe=False)))
    targets = {match_key(old): new for old, new in column.map.items()}

    def convert(text: str) -> date | str | None:
        text = targets.get(match_key(text), text) if targets else text
        return _read_date(text, order, column.date_format, column.month_day)

    results, indices = convert_distinct(cells if column.has_own_spelling else _days(cells), convert)
    values = pa.array([r if isinstance(r, date) else None for r in results], pa.date32())
    faults = {
        problem: pa.array([result == problem for result in results], pa.bool_()).take(indices)
        for problem in (NOT_A_DATE, EITHER_ORDER)
        if problem in results
    }
    return Parsed(values.take(indices), faults)


def _within_the_calendar(dates: pa.Array) -> pa.Array:
    """Bring "infinity", and 9999-12-31 in another time zone, back to the years 1 to 9999."""
    days, first, last = dates.view(pa.int32()), day_number(date.min), day_number(date.max)
    span = pc.min_max(days).as_py()
    if span["min"] is None or first <= span["min"] <= span["max"] <= last:
        return dates
    days = pc.max_element_wise(days, first, skip_nulls=False)
    return pc.min_element_wise(days, last, skip_nulls=False).cast(pa.int32()).cast(pa.date32())


def has_unclear_dates(cells: pa.Array, column: Column) -> bool:
    """Say whether any cell could be day-first or month-first."""
    if not pa.types.is_dictionary(cells.type) and pa.types.is_temporal(cells.type):
        return False
    year_last = pc.invert(pc.match_substring_regex(as_text(cells), r"^\d{4}"))
    return EITHER_ORDER in parse_dates(cells.filter(year_last), column, None).faults


def count_orders(cells: pa.Array) -> Counter[DateOrder]:
    """Count the distinct dates that make sense in one order only, such as 25/12/2024."""
    counts: Counter[DateOrder] = Counter()
    for text in _days(cells).unique().drop_null().to_pylist():
        day_first = isinstance(_read_date(text, "day-first", None), date)
        if day_first != isinstance(_read_date(text, "month-first", None), date):
            counts["day-first" if day_first else "month-first"] += 1
    return counts


def proven_order(counts: Counter[DateOrder]) -> DateOrder | None:
    """Return the order that the dates themselves prove, if they all agree."""
    return next(iter(counts)) if len(counts) == 1 else None


def _days(cells: pa.Array) -> pa.Array:
    """Drop times of day, so that few distinct values are left to parse."""
    text = as_text(cells)
    if not pc.match_substring(text, ":").true_count:
        return unix_times_as_days(text)
    if not pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)").false_count:
        return pc.utf8_slice_codeunits(text, 0, 10)
    return pc.replace_substring_regex(text, TIME, "")


@lru_cache(maxsize=1 << 16)
def _read_date(
    text: str, order: DateOrder | None, spelling: str | None, month_day: str = "first"
) -> date | str | None:
    """Return the date, None for a blank, or the problem."""
    key = match_key(text)
    if key in BLANKS or key in ZEROS:
        return None
    try:
        if spelling and spelling != EXCEL:
            return datetime.strptime(text.strip(), spelling).date()
        if found := YEAR_FIRST.fullmatch(key):
            return date(*(int(part) for part in found.groups() if part))
        if found := NAMED_MONTH.fullmatch(key):
            month = MONTHS[found[2] or found[3]]
            return date(_year(found[5]), month, int(found[1] or found[4]))
        if found := YEAR_LAST.fullmatch(key):
            first, second = int(found[1]), int(found[2])
            if (
                order is None
                and first != second
                and 0 < min(first, second) <= max(first, second) <= 12
            ):
                return EITHER_ORDER
            day_first = order == "day-first" if order else first > 12
            day, month = (first, second) if day_first else (second, first)
            return date(_year(found[3]), month, day)
        if found := next(filter(None, (form.fullmatch(key) for form in MONTH_FORMS)), None):
            year, month = int(found["year"]), MONTHS.get(found["month"]) or int(found["month"])
            return date(year, month, 1 if month_day == "first" else monthrange(year, month)[1])
        return read_numeric_date(key, spelling == EXCEL) or NOT_A_DATE
    except (ValueError, KeyError, OverflowError, re.error):
        return NOT_A_DATE


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else datetime.strptime(digits, "%y").year
