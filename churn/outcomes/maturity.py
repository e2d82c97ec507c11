"""When the answer to "did they leave within the horizon?" can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.extracts.day_numbers import date_of, day_number, day_numbers
from churn.settings.outcomes import OutcomeSettings

MIN_SILENCE_DAYS = 7
# Chance alone gives a gap this many times the usual one about once in 100,000 events.
USUAL_GAPS_IN_A_SILENCE = 5
# A stalled feed may still trickle, for instance with cancellations that were dated in advance.
TRICKLE = 0.1
USUAL_PERIOD_DAYS = 365


@dataclass(frozen=True)
class Maturity:
    """The days for which the churn events are complete."""

    horizon_days: int
    complete_from: date
    complete_through: date
    silences: tuple[tuple[date, date], ...] = ()
    # What the run's summary should say about a feed that has stalled.
    notes: tuple[str, ...] = ()

    def is_mature(self, as_of: date) -> bool:
        return self.why_immature(as_of) is None

    def why_immature(self, as_of: date) -> str | None:
        return self.why_incomplete(as_of + timedelta(1), as_of + timedelta(self.horizon_days))

    def why_incomplete(self, first: date, last: date) -> str | None:
        """Say why some of the events of those days may be missing, if they may."""
        if self.complete_from == date.max:
            return "there are no churn events"
        if last > self.complete_through:
            return f"the churn events are complete only up to {self.complete_through}"
        if first < self.complete_from:
            return f"the churn events reach back only to {self.complete_from}"
        for start, end in self.silences:
            if start <= last and first <= end:
                return f"churn events are missing from {start} to {end}"
        return None


def find_maturity(left_on: pa.ChunkedArray, settings: OutcomeSettings, today: date) -> Maturity:
    """Judge from the days of the events how far the feed can be trusted."""
    # An ended subscription may be renewed for as long as the grace period lasts.
    lag = max(settings.label_lag_days, settings.grace_days if settings.start else 0)
    days, now = day_numbers(left_on.drop_null()), day_number(today)
    # Stray dates such as 0001-01-01 say nothing about the feed, and neither does the future.
    days = np.sort(days[(days >= 0) & (days <= now)])
    if not len(days):
        note = f"There are no churn events up to {today}."
        return Maturity(settings.horizon_days, date.max, date.min, notes=(note,))
    if settings.completeness == "calendar":
        return Maturity(settings.horizon_days, date.min, today - timedelta(lag))

    gaps = np.diff(np.unique(days[days > days[-1] - USUAL_PERIOD_DAYS]))
    usual_gap = int(np.quantile(gaps, 0.9, method="lower")) if len(gaps) else 1
    length = max(MIN_SILENCE_DAYS, USUAL_GAPS_IN_A_SILENCE * usual_gap)
    silences = _find_silences(days, length)
    notes = [
        f"The churn events all but stop from {date_of(start)} to {date_of(end)}. "
        "Dates whose horizon touches those days are left out."
        for start, end in silences
        if end > now - settings.history_days
    ]
    if now - days[-1] >= length:
        notes.append(f"The newest churn event is of {date_of(days[-1])}: has the feed stalled?")
    return Maturity(
        settings.horizon_days,
        complete_from=date_of(days[0] - usual_gap + 1),
        # Events that were still on their way when a feed stalled are missing too.
        complete_through=date_of(days[-1] - lag),
        silences=tuple((date_of(start - lag), date_of(end)) for start, end in silences),
        notes=tuple(notes),
    )


def describe_left_out(reasons: Mapping[date, str | None]) -> list[str]:
    """Return a line for each reason why dates aren't learned from."""
    groups: dict[str, list[date]] = {}
    for day, reason in sorted(reasons.items()):
        if reason:
            groups.setdefault(reason, []).append(day)
    return [f"Left out of training, since {why}: {_listed(days)}." for why, days in groups.items()]


def _listed(days: list[date]) -> str:
    few = ", ".join(map(str, days))
    return few if len(days) <= 6 else f"{len(days):,} dates from {days[0]} to {days[-1]}"


def _find_silences(days: NDArray[np.int64], length: int) -> list[tuple[int, int]]:
    """Return the first and last day of each stretch with a trickle of events or none."""
    counts = np.bincount(days - days[0])
    if len(counts) < length:
        return []
    period = np.ones(length, np.int64)
    totals = np.convolve(counts, period, "valid")
    usual = np.median(totals[totals > 0][-USUAL_PERIOD_DAYS:])
    silent = np.convolve(totals <= TRICKLE * usual, period) > 0
    edges = np.flatnonzero(np.diff(silent, prepend=False, append=False)) + days[0]
    return [(int(start), int(end) - 1) for start, end in edges.reshape(-1, 2)]
