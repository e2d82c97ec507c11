"""Who left and when: read from the company's source, and kept in case the source forgets."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.reader import read_table
from churn.extracts.source import EmptySourceError, Source
from churn.settings.contract import FAULT, SOURCE_ROW, Column, Contract
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.files import read_kept

# A row with no left_on is a subscription that is still running.
SCHEMA = pa.schema({"id": pa.string(), "left_on": pa.date32(), "started_on": pa.date32()})

MAX_UNREADABLE = 0.01
MAX_WITHDRAWN = 0.05
FEW_EVENTS = 3


@dataclass(frozen=True)
class Events:
    rows: pa.Table
    # What the run's summary should say about them. It holds no customer's values.
    notes: tuple[str, ...] = ()

    @property
    def departures(self) -> pa.Table:
        return self.rows.filter(pc.field("left_on").is_valid())


def read_events(source: Source, settings: OutcomeSettings) -> Events:
    names = [name for name in (settings.date, settings.start) if name]
    columns = {name: Column(type="date") for name in names}
    contract = Contract(id=settings.id, format=settings.format, columns=columns)
    try:
        rows = read_table(source, contract, need_id=True, need_label=False)
    except EmptySourceError as error:
        # Unlike an extract, a list of leavers may be empty. Maturity won't take it at its word.
        return Events(SCHEMA.empty_table(), (error.problem,))
    good = rows.filter(rows[FAULT].is_null())
    started = good[settings.start] if settings.start else pa.nulls(len(good), pa.date32())
    events = Events(_distinct(pa.table([good[settings.id], good[settings.date], started], SCHEMA)))
    if len(good) == len(rows):
        return events
    lines = rows[SOURCE_ROW].filter(rows[FAULT].is_valid())
    problem = (
        f"{len(lines):,} of the churn events have no id or an unreadable date, "
        f"the first on line {lines[0].as_py()}."
    )
    if len(lines) > MAX_UNREADABLE * len(events.departures):
        raise ChurnError(
            f"{problem} Those customers would be counted as having stayed.",
            "Correct the events, or say how they are written under [outcomes.format] "
            "in churn.toml.",
        )
    return Events(events.rows, (f"{problem} They are left out.",))


def with_kept_events(fresh: Events, path: Path, read_as: str = "") -> Events:
    """Return the source's events and those it has lost since earlier runs.

    A few events gone from among the source's own dates are corrections, and are dropped. Older
    ones, newer ones, or many at once mean that the source was purged or cut short, unless the
    settings that it is `read_as` have changed too: then the kept events had been misread.
    """
    kept = read_kept(path) if path.exists() else SCHEMA.empty_table()
    departures = fresh.departures
    lost = kept.join(departures.select(["id", "left_on"]), ["id", "left_on"], join_type="left anti")
    if len(departures):
        span = pc.min_max(departures["left_on"])
        inside = (pc.field("left_on") > span["min"]) & (pc.field("left_on") < span["max"])
        if len(lost.filter(inside)) <= max(FEW_EVENTS, MAX_WITHDRAWN * len(kept.filter(inside))):
            lost = lost.filter(~inside)
        elif kept.schema.metadata[b"read_as"] != read_as.encode():
            lost = SCHEMA.empty_table()
    if not len(lost):
        return fresh
    note = (
        f"{len(lost):,} churn events are no longer in the source, and still count. "
        f"If they were mistakes, delete {path.parent.name}/{path.name}."
    )
    return Events(pa.concat_tables([fresh.rows, lost]), (*fresh.notes, note))


def _distinct(rows: pa.Table) -> pa.Table:
    return rows.group_by(rows.column_names, use_threads=False).aggregate([])
