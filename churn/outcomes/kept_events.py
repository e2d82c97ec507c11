"""A copy of who has left, in case the source forgets. Each row names the run that first kept it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.day_numbers import day_number, day_numbers
from churn.extracts.id_index import Mask, hash_ids
from churn.files import file_lock
from churn.outcomes.events import SCHEMA, Events, placeholder_ends
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.files import listed_in, read_kept, write_snapshot

KEYS = ["id", "left_on"]
MAX_WITHDRAWN = 0.05
FEW_EVENTS = 3
# Among this many events in the order of their dates, most are lost only where the feed was cut.
NEIGHBOURS = 9


@dataclass(frozen=True)
class KeptEvents:
    path: Path
    settings: OutcomeSettings
    # What these runs were the first to keep is ignored.
    rolled_back: Collection[int] = ()

    def add_to(self, fresh: Events, today: date, newest: tuple[date, Path] | None = None) -> Events:
        """Return the source's events and those it has lost. `newest` is the latest snapshot."""
        kept, read_as = self._read()
        # Earlier releases kept placeholders, and notices, which may simply be withdrawn.
        unreal = pa.array([*fresh.placeholders, *placeholder_ends(kept, today)], pa.date32())
        real = (pc.field("left_on") <= pa.scalar(today)) & ~pc.field("left_on").isin(unreal)
        kept = kept.filter(real)
        present = fresh.ended.select(KEYS)
        present = present.append_column("present", pa.repeat(True, len(present)))
        kept = kept.join(present, KEYS, use_threads=False)
        lost = kept["present"].is_null().to_numpy()
        days = day_numbers(present["left_on"])
        days = days[days <= day_number(today)]
        if lost.any() and len(days):
            kept_days = day_numbers(kept["left_on"])
            inside = (kept_days > days.min()) & (kept_days < days.max())
            if (lost & inside).sum() <= max(FEW_EVENTS, MAX_WITHDRAWN * inside.sum()):
                lost = lost & (~inside | _in_a_stretch(kept, lost))
            elif read_as != self._read_as:
                return fresh  # the settings have been corrected, so the copy had been misread
            if newest:
                lost = lost & ~_disproved(kept, lost & (kept_days > days.min()), *newest)
        if not lost.any():
            return fresh
        note = (
            f"{lost.sum():,} churn events are no longer in the source, and still count. "
            f"If they were mistakes, delete {self.path.parent.name}/{self.path.name}."
        )
        rows = pa.concat_tables([fresh.rows, kept.filter(lost).select(SCHEMA.names)])
        return replace(fresh, rows=rows, notes=(*fresh.notes, note))

    def save(self, departures: pa.Table, run_id: int | None, since: int | None = None) -> None:
        """Replace the copy. New rows go under this run, and so do those kept after run `since`."""
        with file_lock(self.path):
            earlier = self._read()[0].select([*KEYS, "kept_by"])
            if since is not None:
                earlier = earlier.filter(pc.field("kept_by") <= since)
            earlier = earlier.group_by(KEYS, use_threads=False).aggregate([("kept_by", "min")])
            rows = departures.select(SCHEMA.names).join(earlier, KEYS, use_threads=False)
            kept_by = rows["kept_by_min"].fill_null(run_id or 0)
            rows = rows.select(SCHEMA.names).append_column("kept_by", kept_by)
            rows = rows.replace_schema_metadata({"read_as": self._read_as})
            write_snapshot(self.path, [rows], "id")

    @property
    def _read_as(self) -> str:
        return self.settings.model_dump_json(include={"id", "date", "format"})

    def _read(self) -> tuple[pa.Table, str]:
        """Return the rows that count, and the settings that they were read with."""
        rows = read_kept(self.path) if self.path.exists() else SCHEMA.empty_table()
        read_as = (rows.schema.metadata or {}).get(b"read_as", b"").decode()
        if "kept_by" not in rows.column_names:
            rows = rows.append_column("kept_by", pa.array(np.zeros(len(rows), np.int64)))
        withdrawn = pc.field("kept_by").isin(pa.array(list(self.rolled_back), pa.int64()))
        return rows.filter(~withdrawn).replace_schema_metadata(), read_as


def _in_a_stretch(kept: pa.Table, lost: Mask) -> Mask:
    """Mark the events around which most are lost. Corrections are scattered."""
    if len(kept) < NEIGHBOURS:
        return np.zeros(len(kept), np.bool_)
    order = np.lexsort((hash_ids(kept["id"]), day_numbers(kept["left_on"])))
    window, marks = np.ones(NEIGHBOURS), np.empty(len(kept), np.bool_)
    mostly_lost = np.convolve(lost[order], window, "valid") > NEIGHBOURS / 2
    marks[order] = np.convolve(mostly_lost, window) > 0
    return marks


def _disproved(kept: pa.Table, lost: Mask, day: date, snapshot: Path) -> Mask:
    """Mark the lost events of listed customers, if the extract lists most of them and few leavers.

    Such events came from a bad feed, which has been corrected.
    """
    marks = np.zeros(len(kept), np.bool_)
    due = day_numbers(kept["left_on"]) <= day_number(day)
    real = kept["present"].is_valid().to_numpy() & due
    if (lost & due).any() and real.any():
        listed = listed_in(snapshot, kept["id"])
        if listed[lost & due].mean() > 0.9 and listed[real].mean() < 0.25:
            marks = lost & listed
    return marks
