"""A company whose every leaver is known, and the files that it would export."""

import csv
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from churn.extracts.file_source import FileSource
from churn.outcomes.events import SCHEMA, Events
from churn.outcomes.history import History
from churn.settings.contract import FAULT, SOURCE_ROW
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.files import write_snapshot

TODAY = 200
MONTHLY, WEEKLY = range(0, 181, 30), range(0, 197, 7)


def day(number):
    return None if number is None else date(2025, 1, 1) + timedelta(int(number))


def customers(count=600, seed=0):
    """Return each id's day of leaving. A third leave by TODAY, and the rest have None."""
    days = np.random.default_rng(seed).integers(1, 3 * TODAY, count)
    return {f"c{n}": int(left) if left <= TODAY else None for n, left in enumerate(days)}


def leavers(people):
    return [(id, left) for id, left in people.items() if left is not None]


def listed(people, on, linger=0):
    return [id for id, left in people.items() if left is None or left + linger > on]


def snapshots(folder, ids_by_day):
    paths = {}
    for number, ids in ids_by_day.items():
        paths[day(number)] = folder / f"{day(number)}.parquet"
        faults = pa.nulls(len(ids), pa.string())
        rows = pa.table({"id": ids, SOURCE_ROW: range(len(ids)), FAULT: faults})
        write_snapshot(paths[day(number)], [rows], "id")
    return paths


def history(rows, snapshots=None, today=TODAY, cache=None, **changes):
    """Each row is an id and the day of leaving, and perhaps the day of starting."""
    dated = [dict(zip(SCHEMA.names, [id, *map(day, days)], strict=False)) for id, *days in rows]
    start = "began" if any(len(row) == 3 for row in rows) else None
    settings = OutcomeSettings(id="id", date="ended", start=start, **changes)
    events = Events(pa.Table.from_pylist(dated, SCHEMA))
    return History(snapshots or {}, events, settings, day(today), cache)


def members(group, ids):
    ids = list(ids)
    return {id for id, is_in in zip(ids, group.among(pa.array(ids)), strict=True) if is_in}


def written(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return FileSource(path)
