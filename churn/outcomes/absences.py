"""When each leaver dropped out of the extracts. One who is listed after that has come back.

Being listed is no proof alone: many extracts go on listing leavers, for days or for ever.
"""

import json
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.id_index import Mask
from churn.snapshots.files import on_disk, read_ids, read_kept

# Of snapshots larger than this, one a week is searched, so that most nights read one at most.
LARGE_SNAPSHOT_BYTES = 16_000_000
LONG_AGO = np.timedelta64(90, "D")
MIN_OLD_LEAVERS = 20
MAX_COMEBACKS = 0.25


def find_absences(
    departures: pa.Table, snapshots: Mapping[date, Path], cache: Path | None = None
) -> pa.Table:
    """Return id, left_on and gone_on: the first snapshot, from left_on, that lacks the id.

    The cache is an earlier result, which spares reading the same snapshots again. The result has
    metadata if it differs from the cache.
    """
    stamps = _choose_snapshots(snapshots)
    witnesses = {day: snapshots[day] for day in stamps}
    rows, searched = _recall(departures, cache)
    first_unread = min((day for day in witnesses if stamps[day] not in searched), default=date.max)
    left_on = rows["left_on"].to_numpy()
    gone_on = rows["gone_on"].to_numpy().copy()
    gone_on[gone_on >= np.datetime64(first_unread)] = np.datetime64("NaT")
    is_new = rows["known"].is_null().to_numpy()

    for number, (day, path) in enumerate(witnesses.items()):
        pending = np.isnat(gone_on) & (left_on <= np.datetime64(day))
        if day < first_unread:
            pending &= is_new
        if not pending.any():
            continue
        if number == 0:
            listed = _listed(rows["id"], path)
            # Nobody saw these go. But if the extracts have dropped most of them, the rest are back.
            old = left_on < np.datetime64(day) - LONG_AGO
            if old.sum() >= MIN_OLD_LEAVERS and listed[old].mean() <= MAX_COMEBACKS:
                gone_on[old] = np.datetime64(day) - 1
                pending &= ~old
            absent = ~listed[pending]
        else:
            absent = ~_listed(rows["id"].filter(pending), path)
        gone_on[np.flatnonzero(pending)[absent]] = day

    absences = rows.select(["id", "left_on"]).append_column("gone_on", pa.array(gone_on))
    has_changed = is_new.any() or first_unread != date.max
    read = {"read": json.dumps([*stamps.values()])} if has_changed else None
    return absences.replace_schema_metadata(read)


def _choose_snapshots(snapshots: Mapping[date, Path]) -> dict[date, str]:
    """Return the dates to search, oldest first, each with text that changes when its file does."""
    stamps, weeks = {}, set()
    for day, path in sorted(on_disk(snapshots).items()):
        status, week = path.stat(), day.toordinal() // 7
        if week not in weeks or status.st_size <= LARGE_SNAPSHOT_BYTES:
            stamps[day] = f"{day} {status.st_size} {status.st_mtime_ns}"
        weeks.add(week)
    return stamps


def _recall(departures: pa.Table, cache: Path | None) -> tuple[pa.Table, set[str]]:
    keys = ["id", "left_on"]
    rows = departures.group_by(keys, use_threads=False).aggregate([])
    if cache is None or not cache.exists():
        rows = rows.append_column("gone_on", pa.nulls(len(rows), pa.date32()))
        return rows.append_column("known", pa.nulls(len(rows), pa.bool_())), set()
    earlier = read_kept(cache)
    searched = set(json.loads(earlier.schema.metadata[b"read"]))
    earlier = earlier.append_column("known", pa.repeat(True, len(earlier)))
    return rows.join(earlier, keys, use_threads=False), searched


def _listed(ids: pa.ChunkedArray, snapshot: Path) -> Mask:
    # The few ids go in the hash table, and the snapshot's many stream past it.
    found = [part.filter(pc.is_in(part, ids)) for part in read_ids(snapshot)]
    listed: Mask = pc.is_in(ids, pa.chunked_array(found, pa.string())).to_numpy()
    return listed
