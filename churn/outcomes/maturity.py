"""When the answer to "did they leave within the horizon?" can be trusted."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.settings.outcomes import OutcomeSettings

MIN_SILENCE_DAYS = 7
# Chance alone gives a gap this many times the usual one about once in 100,000 events.
USUAL_GAPS_IN_A_SILENCE = 5
# A stalled feed may still trickle, for instance with cancellations that were dated in advance.
TRICKLE = 0.1
USUAL_PERIOD_DAYS = 365

EPOCH = date(1970, 1, 1)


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
        first, last = as_of + timedelta(1), as_of + timedelta(self.horizon_days)
        silent = any(start <= last and first <= end for start, end in self.silences)
        return self.complete_from <= first and last <= self.complete_through and not silent


def find_maturity(left_on: pa.ChunkedArray, settings: OutcomeSettings, today: date) -> Maturity:
    lag = settings.label_lag_days
    days = left_on.drop_null().cast(pa.int32()).to_numpy().astype(np.int64)
    now = (today - EPOCH).days
    # Placeholders such as 0001-01-01 say nothing about the feed, and neither does the future.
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
        f"The churn events all but stop from {_date(start)} to {_date(end)}. "
        "Dates whose horizon touches those days are left out."
        for start, end in silences
        if end > now - settings.history_days
    ]
    if now - days[-1] >= length:
        notes.append(f"The newest churn event is of {_date(days[-1])}: has the feed stalled?")
    return Maturity(
        settings.horizon_days,
        complete_from=_date(days[0] - usual_gap + 1),
        # Events that were still on their way when a feed stalled are missing too.
        complete_through=_date(days[-1] - lag),
        silences=tuple((_date(start - lag), _date(end)) for start, end in silences),
        notes=tuple(notes),
    )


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


def _date(day: int) -> date:
    return EPOCH + timedelta(int(day))
