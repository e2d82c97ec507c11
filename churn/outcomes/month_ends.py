"""Tells whether the rows of a monthly table are as of each month's first day, or its last."""

from calendar import monthrange
from collections.abc import Collection, Mapping
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.snapshots.files import listed_in

MIN_LEAVERS = 5


def date_months(
    snapshots: Mapping[date, Path], departures: pa.Table, today: date, kept: Collection[date] = ()
) -> dict[date, date]:
    """Return the as-of date of each snapshot. `kept` are the dates that the project already has.

    Month-end rows filed under the first day would show the model what happened next.
    """
    if not are_months(snapshots):
        return {day: day for day in snapshots}
    listed_before = listed_after = 0
    days = sorted(snapshots)
    for before, day in pairwise(days):
        left = (pc.field("left_on") > pa.scalar(day)) & (pc.field("left_on") < _last_day(day))
        ids = departures.filter(left)["id"]
        known = listed_in(snapshots[before], ids)
        listed_before += int(np.count_nonzero(known))
        listed_after += int(np.count_nonzero(known & listed_in(snapshots[day], ids)))
    if listed_before >= MIN_LEAVERS:
        # Those who left in the course of a month are in its rows only if they date from its start.
        is_end = listed_after < listed_before / 2
    else:
        is_end = sum(day == _last_day(day) for day in kept) > len(kept) / 2
    return {day: min(_last_day(day), today) if is_end else day for day in days}


def are_months(days: Collection[date]) -> bool:
    return all(day.day == 1 for day in days)


def describe_months(days: Collection[date]) -> list[str]:
    """Say which day of the month was taken, if these are the dates of a monthly table."""
    if are_months(days):
        return ["Each month's rows are taken to be as of its first day."]
    if all(day == _last_day(day) for day in sorted(days)[: max(len(days) - 1, 1)]):
        return ["Each month's rows are taken to be as of its last day."]
    return []


def _last_day(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])
