"""When each leaver dropped out of the extracts, searched for in the snapshots."""

import json
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

from churn.snapshots.files import listed_in, on_disk, read_kept

# Of snapshots larger than this, one a week is searched, so that most nights read one at most.
LARGE_SNAPSHOT_BYTES = 16_000_000
# An absence is confirmed by another snapshot this much later: one extract may be short.
CONFIRMED_AFTER = np.timedelta64(7, "D")
UNKNOWN = np.datetime64("NaT", "D")

KEYS = ["id", "left_on"]
FOUND = {
    # The first snapshot, from left_on, that lacks the id.
    "missed_on": pa.date32(),
    # The first of an unbroken series that lack it, and the one that confirmed that series.
    "gone_on": pa.date32(),
    "confirmed_on": pa.date32(),
    # Whether the last snapshot before left_on had the id. Extracts may cover only a region.
    "was_listed": pa.bool_(),
}


def find_absences(
    departures: pa.Table, snapshots: Mapping[date, Path], cache: Path | None = None
) -> pa.Table:
    """Return each departure's KEYS, back_on and FOUND.

    The cache is an earlier result, which spares reading the same snapshots again. The result has
    metadata if it differs from the cache.
    """
    stamps = searched_snapshots(snapshots)
    rows, searched = _recall(departures, cache)
    first_unread = _first_difference(stamps, searched)
    left_on, missed_on, gone_on, confirmed_on = (
        rows[name].to_numpy().copy() for name in ("left_on", "missed_on", "gone_on", "confirmed_on")
    )
    is_new = rows["known"].is_null().to_numpy()
    has_changed = is_new.any() or first_unread != date.max
    if first_unread <= max(searched, default=date.min):
        # The past has changed. Only what was found in snapshots since pruned can't be redone.
        is_new = is_new | ~(confirmed_on < np.datetime64(first_unread))
        oldest = np.datetime64(min(stamps, default=first_unread))
        missed_on[is_new & (missed_on >= oldest)] = UNKNOWN
        gone_on[is_new] = confirmed_on[is_new] = UNKNOWN

    was_listed = rows["was_listed"].cast(pa.int8()).fill_null(-1).to_numpy().copy()
    before = np.searchsorted(np.array(list(stamps), "datetime64[D]"), left_on) - 1
    for number, day in enumerate(stamps):
        now = np.datetime64(day)
        pending = np.isnat(confirmed_on) & (left_on <= now) & (is_new | (day >= first_unread))
        # This can wait for a night that has a new snapshot to read anyway.
        unplaced = (before == number) & (was_listed < 0) & (first_unread != date.max)
        if not (wanted := pending | unplaced).any():
            continue
        listed = np.zeros(len(rows), np.bool_)
        listed[wanted] = listed_in(snapshots[day], rows["id"].filter(wanted))
        was_listed[unplaced] = listed[unplaced]
        absent = pending & ~listed
        gone_on[pending & listed] = UNKNOWN
        missed_on[absent & np.isnat(missed_on)] = now
        gone_on[absent & np.isnat(gone_on)] = now
        confirmed_on[absent & (gone_on + CONFIRMED_AFTER <= now)] = now

    found = [missed_on, gone_on, confirmed_on, pa.array(was_listed > 0, mask=was_listed < 0)]
    read = {"read": json.dumps([*stamps.values()])} if has_changed else None
    given = rows.select([*KEYS, "back_on"])
    return pa.table([*given.columns, *found], [*given.column_names, *FOUND], metadata=read)


def searched_snapshots(snapshots: Mapping[date, Path]) -> dict[date, str]:
    """Return the dates to search, oldest first, each with text that changes when its file does."""
    stamps, weeks = {}, set()
    for day, path in sorted(on_disk(snapshots).items()):
        status, week = path.stat(), day.toordinal() // 7
        if week not in weeks or status.st_size <= LARGE_SNAPSHOT_BYTES:
            stamps[day] = f"{day} {status.st_size} {status.st_mtime_ns}"
        weeks.add(week)
    return stamps


def _first_difference(stamps: Mapping[date, str], searched: Mapping[date, str]) -> date:
    """Return the first date whose snapshot is new, replaced or withdrawn. Pruning is no change."""
    oldest = min(stamps, default=date.max)
    days = (day for day in {*stamps, *searched} if stamps.get(day) != searched.get(day))
    return min((day for day in days if day >= oldest), default=date.max)


def _recall(departures: pa.Table, cache: Path | None) -> tuple[pa.Table, dict[date, str]]:
    rows = departures.group_by([*KEYS, "back_on"], use_threads=False).aggregate([])
    if cache is None or not cache.exists():
        for name, kind in (FOUND | {"known": pa.bool_()}).items():
            rows = rows.append_column(name, pa.nulls(len(rows), kind))
        return rows, {}
    earlier = read_kept(cache)
    stamps = json.loads(earlier.schema.metadata[b"read"])
    searched = {date.fromisoformat(stamp.split()[0]): stamp for stamp in stamps}
    if "confirmed_on" not in earlier.column_names:
        # Earlier releases believed one snapshot, so those that are still there are searched again.
        for name in ("missed_on", "confirmed_on"):
            earlier = earlier.append_column(name, earlier["gone_on"])
        earlier = earlier.append_column("was_listed", pa.nulls(len(earlier), pa.bool_()))
        searched = dict.fromkeys(searched, "")
    earlier = earlier.select([*KEYS, *FOUND]).append_column("known", pa.repeat(True, len(earlier)))
    return rows.join(earlier, KEYS, use_threads=False), searched
