"""Checks that the churn events and the extracts tell of the same leavers."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations, pairwise

import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import bdtrc

from churn.errors import ChurnError
from churn.extracts.id_index import Ids
from churn.outcomes.history import History

MAX_PERIODS = 12
MAX_CUSTOMERS = 100_000
MIN_UNEXPLAINED = 8
# The chance that a period within the limit shows so many. Many periods are tried.
MAX_CHANCE = 0.001


@dataclass(frozen=True)
class Period:
    """Counts from one snapshot to a later one. Those of a large company are from a sample."""

    first: date
    last: date
    # Of the first snapshot's customers: those who vanished, and those of them with no event.
    vanished: int
    unexplained: int
    # The period's churn events, and those of customers whom neither snapshot has.
    events: int
    unmatched: int
    # The share of the customers that was followed.
    sampled: float = 1

    def __add__(self, later: "Period") -> "Period":
        return Period(
            self.first,
            later.last,
            self.vanished + later.vanished,
            self.unexplained + later.unexplained,
            self.events + later.events,
            self.unmatched + later.unmatched,
            (self.sampled + later.sampled) / 2,
        )

    @property
    def suggests_other_ids(self) -> bool:
        """Whether there is about one event of nobody for each customer who lacks one."""
        return 0.5 <= self.unmatched * self.sampled / max(self.unexplained, 1) <= 2

    def refusal(self) -> ChurnError:
        cause = (
            "The two seem to spell ids differently. Export them in the same way, or check id "
            "under [outcomes] in churn.toml."
            if self.suggests_other_ids
            else "Check that the events hold every kind of leaving, and that no extract is short. "
            "If so many do drop out for other reasons, raise max_unexplained under [outcomes] in "
            "churn.toml."
        )
        return ChurnError(
            f"{self.unexplained / self.vanished:.0%} of the customers who vanished from the "
            f"extracts between {self.first} and {self.last} have no churn event "
            f"({self.unexplained:,} of {self.vanished:,}), and would count as having stayed. "
            f"{self.unmatched / max(self.events, 1):.0%} of that period's events match nobody "
            f"({self.unmatched:,} of {self.events:,}).",
            cause,
        )


def require_agreement(history: History) -> None:
    """Refuse events that would label many leavers as stayers."""
    if period := find_disagreement(history):
        raise period.refusal()
    if mature := history.mature_dates:
        require_matching_ids(history, mature[-1])


def find_disagreement(history: History) -> Period | None:
    """Return the stretch of time in which most clearly too many vanish with no event, if any.

    Events that match nobody are no fault alone: the extracts may cover a part of the company.
    """
    periods, limit = (
        _without_a_short_ending(list(_periods(history))),
        history.settings.max_unexplained,
    )
    stretches = [
        sum(periods[start + 1 : end], periods[start])
        for start, end in combinations(range(len(periods) + 1), 2)
    ]
    faulty = [each for each in stretches if _has_too_many(each, periods, limit)]
    return max(faulty, key=lambda each: each.unexplained - limit * each.vanished, default=None)


def describe_unmatched(history: History) -> list[str]:
    """Say so if many of the events are about customers whom the extracts don't have."""
    periods = list(_periods(history))
    unmatched, events = sum(p.unmatched for p in periods), sum(p.events for p in periods)
    if unmatched < max(MIN_UNEXPLAINED, events / 4):
        return []
    return [
        f"{unmatched / events:.0%} of the churn events match nobody in the extracts. If those "
        "cover the whole company, check that the two spell ids in the same way."
    ]


def _has_too_many(stretch: Period, periods: list[Period], limit: float) -> bool:
    """Say whether the share with no event is over the limit, and not by chance."""
    if stretch.unexplained < max(MIN_UNEXPLAINED, limit * stretch.vanished):
        return False
    others = [each for each in periods if not stretch.first <= each.first < stretch.last]
    # Where the other periods agree well, chance can explain less. The prior is the limit.
    usual = (sum(each.unexplained for each in others) + 20 * limit) / (
        sum(each.vanished for each in others) + 20
    )
    expected = min(limit, usual + limit / 2)
    return bool(bdtrc(stretch.unexplained - 1, stretch.vanished, expected) < MAX_CHANCE)


def _periods(history: History) -> Iterator[Period]:
    """Follow a sample of each chosen snapshot's customers into the next two."""
    dates = _choose_dates(history)
    if len(dates) < 2:
        return
    known = history.ids_leaving_between(date.min, date.max)
    leaving = {
        first: history.ids_leaving_between(first + timedelta(1), last).unique()
        for first, last in pairwise(dates)
    }
    # An extract that drops leavers late tells of events from before the period.
    delay = timedelta(max((history.listed_days or 0) - history.settings.label_lag_days, 0))
    samples: dict[date, pa.Array] = {}
    missing: dict[date, pa.Array] = {}
    for number, day in enumerate(dates):
        step = history.population.size(day) // MAX_CUSTOMERS + 1
        followed = dates[max(number - 2, 0) : number]
        events = [each for each in dates[max(number - 1, 0) : number + 1] if each in leaving]
        sought = [*(missing[each] for each in followed), *(leaving[each] for each in events)]
        samples[day], found = _read(history, day, step, _joined(sought))
        missing[day] = samples[day]
        for each in followed:
            # Whoever is in the next snapshot but one was only missing from a short extract.
            missing[each] = _except(missing[each], found)
        for each in events:
            leaving[each] = _except(leaving[each], found)
    for first, last in pairwise(dates):
        if not history.maturity.why_incomplete(first + timedelta(1) - delay, last):
            yield Period(
                first,
                last,
                vanished=len(missing[first]),
                unexplained=len(_except(missing[first], known)),
                events=len(history.ids_leaving_between(first + timedelta(1), last).unique()),
                unmatched=len(leaving[first]),
                sampled=len(samples[first]) / max(history.population.size(first), 1),
            )


def _choose_dates(history: History) -> list[date]:
    """Return evenly spaced snapshots of the time that training uses, and the newest of all."""
    mature, dates = history.mature_dates, sorted(history.population.dates())
    if not mature:
        return []
    first = max(mature[0], mature[-1] - timedelta(history.settings.history_days))
    covered = [day for day in dates if first <= day <= history.maturity.complete_through]
    apart, chosen = max((covered[-1] - covered[0]).days // MAX_PERIODS, 7), covered[:1]
    for day in covered:
        if (day - chosen[-1]).days >= apart:
            chosen.append(day)
    return sorted({*chosen, covered[-1], max(day for day in dates if day <= history.today)})


def _without_a_short_ending(periods: list[Period]) -> list[Period]:
    """Drop the last period if its events are as many as usual: then its extract is to blame.

    No later snapshot may have shown yet that the missing customers are still there.
    """
    if len(periods) < 2:
        return periods
    earlier, last = sum(periods[1:-1], periods[0]), periods[-1]
    usual, now = ((p.events - p.unmatched) / (p.last - p.first).days for p in (earlier, last))
    is_sound = earlier.unexplained <= 0.1 * earlier.vanished
    return periods[:-1] if is_sound and now >= 0.75 * usual else periods


def _read(history: History, day: date, step: int, sought: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return every so-manyth id of that date, and those of the sought ids that it has."""
    sample, found = [], []
    for ids in history.population.ids(day):
        sample.append(ids[::step])
        found.append(ids.filter(pc.is_in(ids, sought)))
    return _joined(sample).drop_null().unique(), _joined(found)


def _joined(parts: list[pa.Array]) -> pa.Array:
    return pa.chunked_array(parts, pa.string()).combine_chunks()


def _except(ids: Ids, others: Ids) -> Ids:
    return ids.filter(pc.invert(pc.is_in(ids, others)))


def require_matching_ids(history: History, as_of: date) -> None:
    """Refuse events whose ids are spelt otherwise than the extract's: those leavers would stay."""
    leaving = history.ids_leaving_after(as_of).unique()
    loose = _loosely(leaving)
    similar = pa.chunked_array(
        [ids.filter(pc.is_in(_loosely(ids), loose)) for ids in history.population.ids(as_of)],
        pa.string(),
    )
    matched = similar.filter(pc.is_in(similar, leaving))
    # An id also spelt rightly is no loss: the kept copy may hold an earlier, wrong export.
    exact = len(_loosely(matched).unique())
    misspelt = len(_loosely(similar).unique()) - exact
    if misspelt > max(2, 0.02 * exact):
        raise ChurnError(
            f"{misspelt:,} customers who left after {as_of} have an id in the churn events that "
            "differs from the extract's in its leading zeros or its letter case.",
            "Export the ids as text, spelt the same way in both.",
        )
    if len(leaving) and not exact:
        raise ChurnError(
            f"None of the {len(leaving):,} customers who left after {as_of} is in that day's "
            "extract.",
            "Check that id under [outcomes] in churn.toml names the column with the same ids, and "
            "that past extracts still hold the customers who have left since.",
        )


def _loosely(ids: Ids) -> Ids:
    return pc.utf8_ltrim(pc.utf8_lower(ids), "0")
