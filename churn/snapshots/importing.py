"""Brings past extracts in as snapshots, from dated files or from one table with a date column."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from churn.errors import ChurnError
from churn.extracts.id_index import IsErased, nobody
from churn.extracts.raw import group_batches
from churn.extracts.reader import read_batches
from churn.extracts.source import Source
from churn.files import file_lock, make_private_folder
from churn.progress import log_progress
from churn.settings.contract import FAULT, SOURCE_ROW, TOTALS_ROW, Column, Contract
from churn.snapshots.files import (
    ROW_BATCH_SIZE,
    is_ours,
    on_disk,
    read_kept,
    refuse_to_replace,
    without_rows,
    write_snapshot,
)
from churn.snapshots.new_columns import add_new_columns
from churn.text import quoted, quoted_list

STAGING = ".importing"
MAX_DATES = 4000
MAX_FAULTY = 0.01
BYTES_HELD = 100_000_000

# Takes one table's snapshots, by the date in its column. Returns each one's as-of date.
Redate = Callable[[Mapping[date, Path]], Mapping[date, date]]


@dataclass(frozen=True)
class PastExtracts:
    """A path with `{as_of}` in it, or any source and the column that dates each of its rows."""

    source: Source
    date_column: str | None = None

    def deliveries(self) -> dict[date, Source]:
        if not self.source.is_dated:
            raise ChurnError(
                f"Nothing says which date the rows of {self.source.name} belong to.",
                "Name its date column, or give a pattern such as history/customers_{as_of}.csv.",
            )
        if not (days := self.source.dates()):
            raise ChurnError(
                f"No file matches {self.source}.", "Check the path and the date's spelling."
            )
        return {day: self.source.on(day) for day in days}

    def dated_batches(self, contract: Contract, extra: Collection[str] = ()) -> Iterator[pa.Table]:
        """Yield the one table's typed rows, with the date column."""
        name = str(self.date_column)
        column = contract.columns.get(name, Column(type="date"))
        dated = column.model_copy(update={"type": "date", "left_out": None})
        contract = contract.with_columns({name: dated})
        for rows in read_batches(
            self.source, contract, need_id=True, need_label=False, extra=extra
        ):
            rows = rows.filter(
                pc.not_equal(rows[FAULT].cast(pa.string()), TOTALS_ROW).fill_null(True)
            )
            if rows[name].null_count:
                line = rows[SOURCE_ROW].filter(rows[name].is_null())[0]
                raise ChurnError(
                    f"{quoted(name)} on line {line} of {self.source.name} is not a date.",
                    "Give every row the date of the extract that it belongs to.",
                )
            yield rows


def imported_snapshots(folder: Path) -> dict[date, Path]:
    """Return each date's imported snapshot. The user's own files with such names are left out."""
    found = {}
    for path in sorted(folder.glob("????-??-??.parquet")):
        with suppress(ValueError):
            if is_ours(path) is not False:
                found[date.fromisoformat(path.stem)] = path
    return found


def move_snapshots(paths: Collection[Path], folder: Path) -> None:
    make_private_folder(folder)
    for path in paths:
        refuse_to_replace(folder / path.name)
    for path in paths:
        path.replace(folder / path.name)


def import_history(
    past: PastExtracts,
    contract: Contract,
    folder: Path,
    today: date,
    extra: Collection[str] = (),
    erased: IsErased = nobody,
    published: Mapping[date, Path] | None = None,
    redate: Redate | None = None,
) -> dict[date, int]:
    """Import every date or none, replacing earlier imports of the same dates. Return their rows.

    A `published` snapshot of the same date gets only the columns that it lacks.
    """
    staging = folder / STAGING
    with file_lock(staging):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(mode=0o700)
        try:
            if past.date_column is None:
                extracts = {
                    day: read_batches(source, contract, need_id=True, need_label=False, extra=extra)
                    for day, source in past.deliveries().items()
                }
            else:
                log_progress(f"Sorting {past.source.name} by date")
                extracts = _split_by_date(past, contract, extra, staging, today)
            _require_plausible(extracts, today)
            rows = {}
            for day, batches in sorted(extracts.items()):
                log_progress(f"Importing {day}")
                kept = (without_rows(part, erased(part[contract.id])) for part in batches)
                rows[day] = _write(kept, day, staging / f"{day}.parquet", str(contract.id))
            if redate and past.date_column:
                for day, as_of in redate(imported_snapshots(staging)).items():
                    (staging / f"{day}.parquet").replace(staging / f"{as_of}.parquet")
                    rows[as_of] = rows.pop(day)
            move_snapshots(imported_snapshots(staging).values(), folder)
            for day, path in on_disk(published or {}).items():
                if day in rows and (
                    new := add_new_columns(path, folder / f"{day}.parquet", contract)
                ):
                    log_progress(f"Added {quoted_list(new)} to the published snapshot of {day}")
            return rows
        finally:
            shutil.rmtree(staging)


def _require_plausible(days: Collection[date], today: date) -> None:
    if len(days) > MAX_DATES:
        raise ChurnError(
            f"The history has more than {MAX_DATES:,} dates.",
            "Check that the date column holds each extract's date, or import fewer years.",
        )
    if max(days, default=today) > today:
        raise ChurnError(
            "The history has an extract dated in the future.",
            "Check its dates, and date_order under [format] in churn.toml.",
        )


def _write(batches: Iterable[pa.Table], day: date, path: Path, id_column: str) -> int:
    """Write one date's snapshot, refuse it if too many rows are bad, and return its rows."""
    write_snapshot(path, batches, id_column)
    rows = pq.read_table(path, columns=[SOURCE_ROW, FAULT])
    bad = rows.filter(pc.field(FAULT) != TOTALS_ROW)
    if len(bad) > max(1, MAX_FAULTY * len(rows)) or len(bad) == len(rows):
        first = f" On line {bad[SOURCE_ROW][0]}, {bad[FAULT][0]}." if len(bad) else ""
        raise ChurnError(
            f"{len(bad):,} of the {len(rows):,} rows of {day} can't be used.{first}",
            "Nothing was imported. Correct that extract, or take it out of the history.",
        )
    return len(rows)


def _combined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables).combine_chunks()


def _split_by_date(
    past: PastExtracts, contract: Contract, extra: Collection[str], staging: Path, today: date
) -> dict[date, Iterator[pa.Table]]:
    """Sort one table's rows by date, through the disk: each batch may have some of every date."""
    name, numbers = str(past.date_column), count()
    spills: dict[date, list[Path]] = {}
    batches = past.dated_batches(contract, extra)
    for held in map(_combined, group_batches(batches, lambda rows: rows.nbytes, BYTES_HELD)):
        ordered, start = held.sort_by(name), 0
        groups = ordered[name].value_counts().to_pylist()
        _require_plausible({*spills, *(group["values"] for group in groups)}, today)
        for group in groups:
            paths = spills.setdefault(group["values"], [])
            paths.append(staging / f"spill-{next(numbers)}")
            pq.write_table(ordered.slice(start, group["counts"]).drop_columns(name), paths[-1])
            start += group["counts"]
    return {
        day: map(_combined, group_batches(map(read_kept, paths), len, ROW_BATCH_SIZE))
        for day, paths in spills.items()
    }
