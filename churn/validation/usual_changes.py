"""What usually changes from one extract to the next, learned from the project's own nights."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from statistics import median

from pydantic import BaseModel

from churn.validation.column_changes import ColumnChange

# With this many alike, the largest is taken for a one-off that somebody accepted.
NIGHTS_TO_IGNORE_ONE = 8
MONTH_TO_DATE = re.compile(r"(^|[^a-z])mtd|(this|current|curr?)[\W_]?month|month[\W_]?to[\W_]?date")


class NightChange(BaseModel):
    """How an extract differed from the one before it. It is stored with each published night."""

    since: date
    as_of: date
    columns: dict[str, ColumnChange] = {}
    # The shares of customers who vanished with no churn event: overall, and of the worst segment.
    lost: float = 0
    lost_segment: float = 0

    @property
    def days(self) -> int:
        return max((self.as_of - self.since).days, 1)

    @cached_property
    def dates(self) -> list[date]:
        return [self.as_of - timedelta(back) for back in range(min(self.days, 31))]

    @cached_property
    def weekdays(self) -> set[int]:
        return {day.weekday() for day in self.dates}

    @cached_property
    def month_days(self) -> set[int]:
        """The days of the month that it covers. A month's last day counts as 0."""
        return {day.day * ((day + timedelta(1)).day != 1) for day in self.dates}

    @property
    def turns_the_month(self) -> bool:
        # Monthly jobs run on the last day, the first, or the first working day.
        return not self.month_days.isdisjoint({0, 1, 2, 3})


Figure = Callable[[NightChange], float | None]


@dataclass(frozen=True)
class Usual:
    """What earlier nights lead us to expect of tonight."""

    earlier: Sequence[NightChange]
    tonight: NightChange

    @cached_property
    def knows_the_rhythm(self) -> bool:
        """Whether such a night has been seen: its weekday, and a month's turn if it is one."""
        weekdays = {weekday for night in self.earlier for weekday in night.weekdays}
        month_days = {day for night in self.earlier for day in night.month_days}
        unseen_turn = self.tonight.turns_the_month and not month_days >= {0, 1, 2, 3}
        return self.tonight.weekdays <= weekdays and not unseen_turn

    def highest(self, figure: Figure) -> float:
        """Return the most that nights like tonight have shown, allowing for the days it covers."""
        tonight, highs = self.tonight, [0.0]
        nearby = {day + step for day in tonight.month_days for step in (-1, 0, 1)}
        plain = [night for night in self.earlier if night.days > 7 or not night.turns_the_month]
        for nights, ignored in (
            (plain, NIGHTS_TO_IGNORE_ONE),
            (
                [night for night in plain if night.weekdays & tonight.weekdays],
                NIGHTS_TO_IGNORE_ONE // 2,
            ),
            ([night for night in self.earlier if night.month_days & nearby], math.inf),
            (
                [
                    night
                    for night in self.earlier
                    if night.turns_the_month and tonight.turns_the_month
                ],
                math.inf,
            ),
        ):
            found = sorted(value for value in map(figure, nights) if value is not None)
            highs += found[:-1] if len(found) >= ignored else found
        days = sum(night.days for night in self.earlier)
        rate = sum(figure(night) or 0 for night in self.earlier) / max(days, 1)
        return max(*highs, rate * tonight.days)

    def typical(self, figure: Figure) -> float | None:
        found = [value for value in map(figure, self.earlier) if value is not None]
        return median(found) if found else None

    def changes_of(self, name: str) -> list[ColumnChange]:
        return [night.columns[name] for night in self.earlier if name in night.columns]

    def is_counter(self, name: str) -> bool:
        """Say whether a number counts up from the start of each week or month."""
        if is_named_as_counter(name):
            return True
        nights = [night for night in (*self.earlier, self.tonight) if name in night.columns]
        if any(1 in night.month_days and _is_reset(night.columns[name]) for night in nights):
            return True
        # A lifetime total grows too, but by far less than a day's part of a month.
        growing = [
            change.fell < 0.1 * change.rose
            and (change.level - change.old_level) * night.as_of.day
            > 0.4 * night.days * change.old_level
            for night in self.earlier
            if (change := night.columns.get(name)) and 1 not in night.month_days
        ]
        return len(growing) > 0 and sum(growing) > len(growing) / 2

    def ebbs_and_flows(self, name: str) -> bool:
        """Say whether a number often goes down for many customers, as a balance does."""
        tonight = self.tonight.columns[name]
        typical = self.typical(of_column(name, "fell"))
        return (tonight.fell if typical is None else typical) > 0.15

    def is_restless(self, name: str) -> bool:
        """Say whether a column moves far for many customers on most nights, as daily usage does."""
        return (self.typical(of_column(name, "far")) or 0) > 0.15 or self.is_counter(name)


def is_named_as_counter(name: str) -> bool:
    return bool(MONTH_TO_DATE.search(name.lower()))


def of_column(name: str, measure: str) -> Figure:
    return lambda night: getattr(night.columns[name], measure) if name in night.columns else None


def _is_reset(change: ColumnChange) -> bool:
    """Say whether nearly all values fell back, each to a small amount of its own."""
    is_small = 0 < change.level < 0.2 * change.old_level
    return is_small and change.rose < 0.05 * change.fell and not change.rescaled
