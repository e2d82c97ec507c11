"""Snapshots and churn events together: who could be scored on a date, and who then left."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.extracts.day_numbers import dates_of, day_number, day_numbers
from churn.extracts.id_index import IdIndex, Ids, IsErased, Mask, hash_ids, nobody
from churn.extracts.source import Source
from churn.files import file_lock
from churn.outcomes.absences import KEYS, find_absences, searched_snapshots
from churn.outcomes.comebacks import back_if_listed_from, days_leavers_stay_listed
from churn.outcomes.events import Events, read_events
from churn.outcomes.kept_events import KeptEvents
from churn.outcomes.maturity import Maturity, find_maturity
from churn.outcomes.population import Population, SnapshotPopulation
from churn.outcomes.subscriptions import are_term_ends, find_departures, is_running
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.files import on_disk, refuse_to_replace, write_snapshot

EVENTS_FILE, ABSENCES_FILE = "events.parquet", "absences.parquet"

Weights = NDArray[np.float32]
# Says how many customers each of a date's rows stands for. It must not look at their outcomes.
RowWeights = Callable[[date, Ids], Weights]


class Leavers:
    """A set of customers that batches can be checked against, from several threads at once."""

    def __init__(self, ids: Ids) -> None:
        self._index = IdIndex(hash_ids(ids))

    def among(self, ids: Ids) -> Mask:
        return self._index.find_ids(ids) >= 0


@dataclass(frozen=True)
class History:
    """What is known on `today`. Nothing dated later changes a label, or who is eligible."""

    snapshots: Mapping[date, Path]
    events: Events
    settings: OutcomeSettings
    today: date
    cache: Path | None = None

    @cached_property
    def departures(self) -> pa.Table:
        """Each time that a customer left or is due to: id, left_on, started_on and back_on."""
        if not self._has_term_ends:
            return self._last_ends
        # The end of a term is a leaving only once the time to renew it has passed.
        wait = timedelta(self.settings.grace_days + 1 if self.settings.start else 0)
        return self._last_ends.filter(pc.field("left_on") <= pa.scalar(self.today - wait))

    @cached_property
    def maturity(self) -> Maturity:
        rows, signs_of_life = self.events.rows, self.departures["left_on"]
        has_terms = self._has_term_ends or not rows["left_on"].null_count
        if self.settings.start and has_terms and len(self.events.ended) > 2 * len(self._last_ends):
            # Terms go on ending in a table that has stalled. It is their renewals that stop.
            signs_of_life = rows["started_on"]
        return find_maturity(signs_of_life, self.settings, self.today)

    @cached_property
    def population(self) -> Population:
        return SnapshotPopulation(on_disk(self.snapshots))

    @property
    def mature_dates(self) -> list[date]:
        # A date is left out whole: keeping its early leavers would inflate the churn rate.
        return sorted(filter(self.maturity.is_mature, self.population.dates()))

    @property
    def notes(self) -> tuple[str, ...]:
        lost = len(self.snapshots) - len(on_disk(self.snapshots))
        note = f"The files of {lost:,} snapshots are missing, so those dates are left out."
        return self.events.notes + self.maturity.notes + ((note,) if lost else ())

    def with_horizon(self, days: int) -> "History":
        if days == self.settings.horizon_days:
            return self
        return replace(self, settings=self.settings.model_copy(update={"horizon_days": days}))

    def already_left(self, as_of: date) -> Leavers:
        """Return who is not eligible on that date, even though its extract may list them.

        Ask it about listed customers. For those who are missing, see `left_between`.
        """
        return Leavers(self._ids_not_eligible(as_of))

    def left_between(self, first: date, last: date) -> Leavers:
        """Return who left on those two days or between them, whether or not that is mature."""
        return Leavers(self.ids_leaving_between(first, last))

    def left_within_horizon(self, as_of: date) -> Leavers:
        """Return who left after that date, up to and including the horizon's last day."""
        return Leavers(self.ids_leaving_after(as_of))

    def notices(self, as_of: date) -> pa.Table:
        """Return id and leaves_on for the eligible customers who are known to leave later."""
        # Where the events have moved on since that date, what happened meanwhile is hindsight.
        is_past = not self.maturity.why_incomplete(as_of + timedelta(1), as_of + timedelta(1))
        after = self.today if is_past else as_of
        ahead = self.departures.filter(pc.field("left_on") > pa.scalar(after))
        if len(ahead):
            ahead = ahead.filter(pc.invert(pc.is_in(ahead["id"], self._ids_not_eligible(as_of))))
        first = ahead.group_by("id", use_threads=False).aggregate([("left_on", "min")])
        return pa.table({"id": first["id"], "leaves_on": first["left_on_min"]})

    def ids_leaving_after(self, as_of: date) -> Ids:
        if not self.maturity.is_mature(as_of):
            raise ChurnError(
                f"The outcomes of {as_of} are not known yet.",
                "Wait until the churn events cover its horizon and the label lag.",
            )
        horizon = timedelta(self.settings.horizon_days)
        return self.ids_leaving_between(as_of + timedelta(1), as_of + horizon)

    def ids_leaving_between(self, first: date, last: date) -> Ids:
        # A term that has just run out explains a missing customer, though it may yet be renewed.
        last, day = min(last, self.today) if self._has_term_ends else last, pc.field("left_on")
        return self._last_ends.filter((day >= pa.scalar(first)) & (day <= pa.scalar(last)))["id"]

    @cached_property
    def past_departures(self) -> pa.Table:
        return self.departures.filter(pc.field("left_on") <= pa.scalar(self.today))

    @cached_property
    def absences(self) -> pa.Table:
        return find_absences(self.past_departures, self._snapshots_so_far, self.cache)

    @cached_property
    def listed_days(self) -> int | None:
        """How long the extracts go on listing a leaver. None if no limit is known."""
        searched = list(searched_snapshots(self._snapshots_so_far))
        return days_leavers_stay_listed(self.absences, searched, self.settings.label_lag_days)

    @cached_property
    def lists_running_subscriptions(self) -> bool:
        """Whether the events show who is a customer, so that the extracts needn't be searched."""
        return self._running > self._newest_size / 2

    def _ids_not_eligible(self, as_of: date) -> Ids:
        day, away = day_number(as_of), self._times_away
        left_on, back_on = day_numbers(away["left_on"]), day_numbers(away["back_on"])
        return away["id"].filter((left_on <= day) & (day < back_on))

    @cached_property
    def _times_away(self) -> pa.Table:
        """The departures, with back_on brought forward to when being listed shows a comeback."""
        if self.lists_running_subscriptions:
            return self.departures
        days = back_if_listed_from(self.absences, self.listed_days, self.settings.label_lag_days)
        back_on = dates_of(np.minimum(days, day_numbers(self.absences["back_on"])))
        past = self.absences.select(KEYS).append_column("back_on", back_on)
        ahead = self.departures.filter(pc.field("left_on") > pa.scalar(self.today))
        return pa.concat_tables([past, ahead.select(past.column_names)])

    @property
    def _snapshots_so_far(self) -> dict[date, Path]:
        return {day: path for day, path in self.snapshots.items() if day <= self.today}

    @cached_property
    def _last_ends(self) -> pa.Table:
        return find_departures(self.events.rows, self.settings.grace_days)

    @cached_property
    def _has_term_ends(self) -> bool:
        return are_term_ends(self._last_ends, max(self._newest_size, self._running), self.today)

    @cached_property
    def _running(self) -> int:
        return int(is_running(self.events.rows, self.today).sum())

    @cached_property
    def _newest_size(self) -> int:
        dates = [day for day in self.population.dates() if day <= self.today]
        return self.population.size(max(dates)) if dates else 0


def open_history(
    source: Source,
    settings: OutcomeSettings,
    snapshots: Mapping[date, Path],
    today: date,
    folder: Path,
    erased: IsErased = nobody,
    rolled_back: Collection[int] = (),
) -> History:
    """Read the events, with those that earlier runs kept in `folder`. It writes nothing."""
    for name in (EVENTS_FILE, ABSENCES_FILE):
        refuse_to_replace(folder / name)
    kept = KeptEvents(folder / EVENTS_FILE, settings, rolled_back)
    newest = max(on_disk(snapshots).items(), default=None)
    events = kept.add_to(read_events(source, settings, today), today, newest)
    events = replace(events, rows=events.rows.filter(~erased(events.rows["id"])))
    return History(snapshots, events, settings, today, folder / ABSENCES_FILE)


def keep_history(
    history: History,
    folder: Path,
    run_id: int | None = None,
    rolled_back: Collection[int] = (),
    since: int | None = None,
) -> None:
    """Save who has left in case the source forgets, and what was seen of comebacks."""
    kept = KeptEvents(folder / EVENTS_FILE, history.settings, rolled_back)
    kept.save(history.past_departures, run_id, since)
    if not history.lists_running_subscriptions and history.absences.schema.metadata:
        with file_lock(folder / ABSENCES_FILE):
            write_snapshot(folder / ABSENCES_FILE, [history.absences], "id")
