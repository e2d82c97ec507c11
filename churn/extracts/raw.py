"""Any source as tables of its own cells: found and numbered, but not yet typed."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.contract import FAULT, SOURCE_ROW, TOTALS_ROW, Format
from churn.extracts.delimited import read_delimited
from churn.extracts.headers import Selection
from churn.extracts.json_lines import read_json_lines
from churn.extracts.lines import inner_suffix
from churn.extracts.parquet import read_parquet
from churn.extracts.sources import Source, fingerprint
from churn.extracts.text import fold
from churn.extracts.workbook import read_workbook

KINDS = {
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "Excel"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
}
TOTAL = re.compile(r"(grand |sub)?(total[es]?|totaal|sum|summe|gesamt|合計|合计|итого)( \w+)?:?")


class EmptySourceError(ChurnError):
    """The source is there, and has no rows."""


def kind_of(source: Source) -> str:
    """Return "SQL", "Parquet", "Excel", "JSON Lines" or "CSV"."""
    if not isinstance(source, Path):
        return "SQL"
    return "Parquet" if source.is_dir() else KINDS.get(inner_suffix(source), "CSV")


def read_raw(source: Source, format: Format, selection: Selection) -> Iterator[pa.Table]:
    """Yield non-empty tables of the selected columns and SOURCE_ROW, some of them with FAULT."""
    held = None
    for table in _read_source(source, format, selection):
        if len(table):
            _refuse_second_header(table, selection)
            if held is not None:
                yield held
            held = table
    if held is None:
        raise EmptySourceError(
            f"{selection.source_name} is empty: it has no rows of data.",
            "Check the job that exports it.",
        )
    yield _mark_totals(held) if kind_of(source) in ("CSV", "Excel") else held


def cell_columns(table: pa.Table) -> list[str]:
    """Return the names of the columns that came from the source."""
    return [name for name in table.column_names if name not in (SOURCE_ROW, FAULT)]


def _read_source(source: Source, format: Format, selection: Selection) -> Iterator[pa.Table]:
    if not isinstance(source, Path):
        from churn.extracts.sql import read_sql

        yield from read_sql(source, format, selection)
        return
    before = None
    try:
        before = fingerprint(source)
        if not source.exists():
            raise ChurnError(f"There is no file {source}.", "Check the path, and the export job.")
        if source.is_file() and not source.stat().st_size:
            return
        yield from _read_file(source, format, selection)
    except PermissionError:
        raise ChurnError(f"{source} may not be read by this user.", "Grant access.") from None
    except (
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowException,
        NotImplementedError,
    ):
        _refuse_changed(source, before)
        raise ChurnError(
            f"{source.name} is damaged, cut short, or not what its extension says.",
            "Export or copy it again.",
        ) from None
    _refuse_changed(source, before)


def _read_file(path: Path, format: Format, selection: Selection) -> Iterator[pa.Table]:
    kind = kind_of(path)
    if kind in ("Parquet", "Excel") and path.suffix.lower() in (".zip", ".gz"):
        raise ChurnError(f"{path.name} holds a packed {kind} file.", "Unpack it first.")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods"):
        raise ChurnError(f"{path.name} is in a format that isn't read.", "Save it as xlsx or CSV.")
    if kind == "Parquet":
        return read_parquet(path, selection)
    if kind == "Excel":
        return read_workbook(path, format, selection)
    if kind == "JSON Lines":
        return read_json_lines(path, format, selection)
    return read_delimited(path, format, selection)


def _refuse_changed(path: Path, before: object) -> None:
    if fingerprint(path) != before:
        raise ChurnError(
            f"{path.name} changed while it was being read.",
            "Run again when it is complete. Delivering under another name, then renaming, is safe.",
        )


def _refuse_second_header(table: pa.Table, selection: Selection) -> None:
    """Exports joined end to end may differ in column order, or hold two dates' rows."""
    spellings = {column.name: column.keys for column in selection.wanted}
    names = cell_columns(table)
    keys = {key for name in names for key in spellings.get(name, [fold(name)])}
    probe = next((n for n in names if pa.types.is_dictionary(table[n].type)), names[-1])
    cells = table[probe].combine_chunks()
    coded = pa.types.is_dictionary(cells.type)
    values = cells.dictionary if coded else cells
    if values.type != pa.string():
        return
    named = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(values)), pa.array(keys))
    if not pc.any(named).as_py():
        return
    suspects = table.filter(named.take(cells.indices) if coded else named)
    for row in suspects.slice(0, 20).to_pylist():
        if sum(fold(str(row[name])) in keys for name in names) > len(names) / 2:
            raise ChurnError(
                f"Line {row[SOURCE_ROW]} of {selection.source_name} repeats the header.",
                "The file holds more than one table. Deliver one table with one header.",
            )


def _mark_totals(table: pa.Table) -> pa.Table:
    """Mark a row near the end that says "Total" and holds no other words."""
    names = cell_columns(table)
    tail = table.slice(max(0, len(table) - 3)).to_pylist()
    faults = [row.get(FAULT) for row in tail]
    for index, row in enumerate(tail):
        cells = [fold(row[name]) for name in names if isinstance(row[name], str)]
        words = [cell for cell in cells if re.search(r"[^\W\d]{2}", cell)]
        if len(words) == 1 and TOTAL.fullmatch(words[0]) and _is_alone(table, row):
            faults[index] = TOTALS_ROW
    if TOTALS_ROW not in faults:
        return table
    earlier = table[FAULT] if FAULT in table.column_names else pa.nulls(len(table), pa.string())
    column = pa.array(earlier[: len(table) - len(tail)].to_pylist() + faults, pa.string())
    return table.select([*names, SOURCE_ROW]).append_column(FAULT, column)


def _is_alone(table: pa.Table, row: dict[str, object]) -> bool:
    """A plan called Total is shared with other customers."""
    name = next(n for n, cell in row.items() if isinstance(cell, str) and TOTAL.match(fold(cell)))
    return bool(pc.sum(pc.equal(table[name].cast(pa.string()), row[name])).as_py() == 1)
