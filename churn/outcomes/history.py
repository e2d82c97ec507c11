"""Snapshots and churn events together: who could be scored on a date, and who then left."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.extracts.id_index import IdIndex, Ids, IsErased, Mask, hash_ids, nobody
from churn.extracts.source import Source
from churn.files import file_lock
from churn.outcomes.absences import find_absences
from churn.outcomes.events import Events, read_events, with_kept_events
from churn.outcomes.maturity import Maturity, find_maturity
from churn.outcomes.population import Population, SnapshotPopulation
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
    """What is known on `today`. Snapshots and events dated later have no effect."""

    snapshots: Mapping[date, Path]
    events: Events
    settings: OutcomeSettings
    today: date
    cache: Path | None = None

    @cached_property
    def maturity(self) -> Maturity:
        return find_maturity(self.events.rows["left_on"], self.settings, self.today)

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
        """Return who left on or before that date, and has not come back. They are not eligible."""
        day = pa.scalar(as_of)
        never_gone = pc.field("gone_on").is_null() | (pc.field("gone_on") >= day)
        left = self.absences.filter((pc.field("left_on") <= day) & never_gone)["id"]
        running = pc.field("left_on").is_null() | (pc.field("left_on") > day)
        subscribed = self.events.rows.filter((pc.field("started_on") <= day) & running)["id"]
        return Leavers(left.filter(pc.invert(pc.is_in(left, subscribed))))

    def left_within_horizon(self, as_of: date) -> Leavers:
        """Return who left after that date, up to and including the horizon's last day."""
        return Leavers(self.ids_leaving_after(as_of))

    def ids_leaving_after(self, as_of: date) -> Ids:
        if not self.maturity.is_mature(as_of):
            raise ChurnError(
                f"The outcomes of {as_of} are not known yet.",
                "Wait until the churn events cover its horizon and the label lag.",
            )
        last = as_of + timedelta(self.settings.horizon_days)
        within = (pc.field("left_on") > pa.scalar(as_of)) & (pc.field("left_on") <= pa.scalar(last))
        return self.events.rows.filter(within)["id"]

    @cached_property
    def absences(self) -> pa.Table:
        return find_absences(self.events.departures, self.snapshots, self.cache)


def open_history(
    source: Source,
    settings: OutcomeSettings,
    snapshots: Mapping[date, Path],
    today: date,
    folder: Path,
    erased: IsErased = nobody,
) -> History:
    """Read the events, with those that earlier runs kept in `folder`. It writes nothing."""
    for name in (EVENTS_FILE, ABSENCES_FILE):
        refuse_to_replace(folder / name)
    events = with_kept_events(
        read_events(source, settings), folder / EVENTS_FILE, _read_as(settings)
    )
    events = replace(events, rows=events.rows.filter(~erased(events.rows["id"])))
    return History(snapshots, events, settings, today, folder / ABSENCES_FILE)


def keep_history(history: History, folder: Path) -> None:
    """Save the events in case the source forgets them, and what was seen of comebacks."""
    events = history.events.departures.replace_schema_metadata(
        {"read_as": _read_as(history.settings)}
    )
    for name, rows in ((EVENTS_FILE, events), (ABSENCES_FILE, history.absences)):
        if rows.schema.metadata:
            with file_lock(folder / name):
                write_snapshot(folder / name, [rows], "id")


def _read_as(settings: OutcomeSettings) -> str:
    return settings.model_dump_json(include={"id", "date", "format"})
