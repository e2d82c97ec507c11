"""A sheet of an xlsx workbook as tables."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from churn.errors import ChurnError
from churn.extracts import limits
from churn.extracts.cells import from_python
from churn.extracts.headers import ColumnSelection
from churn.settings.contract import SOURCE_ROW, Format
from churn.text import quoted

CELL_ADDRESS = re.compile(rb' r="([A-Z]{1,3})\d')
ROW_NUMBER = re.compile(rb'row r="(\d{1,10})"')


def read_workbook(path: Path, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
    """Yield the selected columns of the sheet that is set, or of the one that has them."""
    _refuse_oversized(path)
    try:
        with path.open("rb") as file:
            sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), format, selection)
    except CalamineError:
        raise zipfile.BadZipFile from None
    if sheet is None:
        return
    head = _first_rows(sheet)
    header_index = selection.find_header(head)
    positions = selection.locate(head[header_index])
    selection.refuse_rows_above(head[header_index], head[:header_index])
    # Rows come from the top of the sheet, however low the table starts.
    rows = islice(enumerate(sheet.iter_rows(), 1), header_index + 1, None)
    filled = (row for row in rows if any(str(cell).strip() for cell in row[1]))
    while batch := list(islice(filled, limits.batch_rows(sheet.width))):
        columns = {
            name: from_python([None if r[at] == "" else r[at] for _, r in batch], format.decimal)
            for name, at in positions.items()
        }
        yield pa.table({**columns, SOURCE_ROW: [number for number, _ in batch]})


def _first_rows(sheet: CalamineSheet) -> list[list[str]]:
    return [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in islice(sheet.iter_rows(), limits.MAX_TITLE_ROWS)
    ]


def _choose_sheet(
    workbook: CalamineWorkbook, format: Format, selection: ColumnSelection
) -> CalamineSheet | None:
    if format.sheet is not None and format.sheet not in workbook.sheet_names:
        raise ChurnError(
            f"{selection.source_name} has no sheet {quoted(format.sheet)}.",
            "Correct sheet under [format] in churn.toml.",
        )
    best: list[CalamineSheet] = []
    most = -1
    for name in [format.sheet] if format.sheet else workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height:
            named = max(selection.header_score(row)[0] for row in _first_rows(sheet))
            if named >= most:
                best, most = [*best, sheet][-2:] if named == most else [sheet], named
    if len(best) > 1 and most >= sum(column.required for column in selection.wanted):
        raise ChurnError(
            f"The sheets {quoted(best[0].name)} and {quoted(best[1].name)} of "
            f"{selection.source_name} could both be the extract.",
            "Name one with sheet under [format] in churn.toml (--sheet for init).",
        )
    return best[0] if best else None


def _refuse_oversized(path: Path) -> None:
    """Refuse a workbook that could exhaust the memory: a sheet loads as a full rectangle."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        allowed = min(limits.MAX_WORKBOOK_BYTES, limits.unpacked_bytes(path.stat().st_size))
        sheets = [name for name in archive.namelist() if "sheets/" in name]
        if unpacked > allowed or any(_area(archive, s) > limits.MAX_SHEET_CELLS for s in sheets):
            raise ChurnError(
                f"{path.name} is past the limit for a workbook: {allowed >> 20:,} MiB unpacked, "
                f"and {limits.MAX_SHEET_CELLS:,} cells from A1 to a sheet's farthest one.",
                "Save the table as CSV or Parquet.",
            )


def _area(archive: zipfile.ZipFile, name: str) -> int:
    width, height, tail = 0, 0, b""
    with archive.open(name) as member:
        while block := member.read(1 << 22):
            text, tail = tail + block, block[-32:]
            height = max([height, *map(int, ROW_NUMBER.findall(text))])
            for letters in set(CELL_ADDRESS.findall(text)):
                width = max(width, sum((c - 64) * 26**i for i, c in enumerate(letters[::-1])))
    return width * height
