"""Brings past extracts in as snapshots, from dated files or from one table with a date column."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from churn.errors import ChurnError
from churn.extracts.contract import FAULT, SOURCE_ROW, TOTALS_ROW, Column, Contract
from churn.extracts.reader import read_batches
from churn.extracts.sources import AS_OF, Source, available_dates, dated_path, describe
from churn.extracts.text import quoted
from churn.outcomes.ids import Erased, nobody
from churn.outcomes.snapshots import ROWS_AT_ONCE, SnapshotWriter, exclusive, without_rows

FILE_NAME = "{as_of}.parquet"
STAGING = ".importing"
MOST_DATES = 4000
MOST_FAULTY = 0.01
BYTES_HELD = 100_000_000


@dataclass(frozen=True)
class PastExtracts:
    """A path with `{as_of}` in it, or any source and the column that dates each of its rows."""

    source: Source
    date_column: str | None = None

    def files(self) -> dict[date, Path]:
        pattern = str(self.source) if isinstance(self.source, Path) else ""
        if not AS_OF.search(pattern):
            raise ChurnError(
                f"Nothing says which date the rows of {describe(self.source)} belong to.",
                "Name its date column, or give a pattern such as history/customers_{as_of}.csv.",
            )
        if not (days := available_dates(pattern)):
            raise ChurnError(
                f"No file matches {pattern}.", "Check the path and the date's spelling."
            )
        return {day: Path(dated_path(pattern, day)) for day in days}

    def dated_batches(self, contract: Contract, extra: Collection[str] = ()) -> Iterator[pa.Table]:
        """Yield the one table's typed rows, with the date column."""
        name = str(self.date_column)
        column = contract.columns.get(name, Column(type="date"))
        dated = column.model_copy(update={"type": "date", "left_out": None})
        contract = contract.model_copy(update={"columns": contract.columns | {name: dated}})
        for rows in read_batches(
            self.source, contract, need_id=True, need_label=False, extra=extra
        ):
            rows = rows.filter(
                pc.not_equal(rows[FAULT].cast(pa.string()), TOTALS_ROW).fill_null(True)
            )
            if rows[name].null_count:
                line = rows[SOURCE_ROW].filter(rows[name].is_null())[0]
                raise ChurnError(
                    f"{quoted(name)} on line {line} of {describe(self.source)} is not a date.",
                    "Give every row the date of the extract that it belongs to.",
                )
            yield rows


def imported_snapshots(folder: Path) -> dict[date, Path]:
    days = (date.fromisoformat(path.stem) for path in folder.glob("????-??-??.parquet"))
    return {day: folder / dated_path(FILE_NAME, day) for day in sorted(days)}


def import_history(
    past: PastExtracts,
    contract: Contract,
    folder: Path,
    today: date,
    extra: Collection[str] = (),
    progress: Callable[[str], None] = lambda _: None,
    erased: Erased = nobody,
) -> dict[date, int]:
    """Import every date or none, replacing earlier imports of the same dates. Return their rows."""
    staging = folder / STAGING
    with exclusive(staging):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(mode=0o700)
        try:
            if past.date_column is None:
                extracts = {
                    day: read_batches(path, contract, need_id=True, need_label=False, extra=extra)
                    for day, path in past.files().items()
                }
            else:
                progress(f"Sorting {describe(past.source)} by date")
                extracts = _split_by_date(past, contract, extra, staging, today)
            _require_plausible(extracts, today)
            rows = {}
            for day, batches in sorted(extracts.items()):
                progress(f"Importing {day}")
                kept = (without_rows(part, erased(part[contract.id])) for part in batches)
                rows[day] = _write(kept, day, staging / dated_path(FILE_NAME, day))
            for path in imported_snapshots(staging).values():
                path.replace(folder / path.name)
            return rows
        finally:
            shutil.rmtree(staging)


def _require_plausible(days: Collection[date], today: date) -> None:
    if len(days) > MOST_DATES:
        raise ChurnError(
            f"The history has more than {MOST_DATES:,} dates.",
            "Check that the date column holds each extract's date, or import fewer years.",
        )
    if max(days, default=today) > today:
        raise ChurnError(
            "The history has an extract dated in the future.",
            "Check its dates, and date_order under [format] in churn.toml.",
        )


def _write(batches: Iterable[pa.Table], day: date, path: Path) -> int:
    total, faulty, first = 0, 0, ""
    with SnapshotWriter(path) as writer:
        for rows in batches:
            writer.write(rows)
            bad = rows.select([SOURCE_ROW, FAULT]).filter(pc.field(FAULT) != TOTALS_ROW)
            if len(bad) and not faulty:
                first = f"On line {bad[SOURCE_ROW][0]}, {bad[FAULT][0]}."
            total, faulty = total + len(rows), faulty + len(bad)
    if faulty > max(1, MOST_FAULTY * total) or faulty == total:
        raise ChurnError(
            f"{faulty:,} of the {total:,} rows of {day} can't be used. {first}",
            "Nothing was imported. Correct that extract, or take it out of the history.",
        )
    return total


def _split_by_date(
    past: PastExtracts, contract: Contract, extra: Collection[str], staging: Path, today: date
) -> dict[date, Iterator[pa.Table]]:
    """Spill to disk, since a table in customer order has a little of every date in each batch."""
    name, numbers = str(past.date_column), count()
    spills: dict[date, list[Path]] = {}
    for held in _regroup(past.dated_batches(contract, extra), lambda rows: rows.nbytes, BYTES_HELD):
        ordered, start = held.sort_by(name), 0
        groups = ordered[name].value_counts().to_pylist()
        _require_plausible({*spills, *(group["values"] for group in groups)}, today)
        for group in groups:
            paths = spills.setdefault(group["values"], [])
            paths.append(staging / f"spill-{next(numbers)}")
            pq.write_table(ordered.slice(start, group["counts"]).drop_columns(name), paths[-1])
            start += group["counts"]
    return {
        day: _regroup((pq.ParquetFile(path).read() for path in paths), len, ROWS_AT_ONCE)
        for day, paths in spills.items()
    }


def _regroup(
    tables: Iterable[pa.Table], size_of: Callable[[pa.Table], int], enough: int
) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in tables:
        held.append(table)
        size += size_of(table)
        if size >= enough:
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()
