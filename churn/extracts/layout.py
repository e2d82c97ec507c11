"""Where the table is in a delimited file: its separator, its header and its width."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from churn.errors import ChurnError
from churn.extracts.headers import ColumnSelection
from churn.extracts.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_TITLE_ROWS
from churn.extracts.lines import read_lines
from churn.settings.contract import Format

DELIMITERS = ",;\t|"
CONFLICT_MARKER = re.compile(r"<{7} |>{7} ")


@dataclass(frozen=True)
class Layout:
    """Where the table is in a file."""

    delimiter: str
    header: list[str]
    header_row: int
    lines_before_data: int
    width: int  # fields in a row: more than the header has where rows end in a separator


@contextmanager
def _allowing_long_fields() -> Iterator[None]:
    # The limit belongs to the whole process, so it is put back.
    before = csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_allowing_long_fields()
def find_layout(path: Path, format: Format, selection: ColumnSelection) -> Layout | None:
    """Find the separator and the header that show the most wanted names. None if it's blank."""
    head: list[str] = []
    for lines in read_lines(path, format.encoding, MAX_LINE_BYTES):
        head += lines[: 2 * MAX_TITLE_ROWS - len(head)].to_pylist()
        if len(head) == 2 * MAX_TITLE_ROWS or sum(map(len, head)) > 2 * MAX_LINE_BYTES:
            break
    if not any(line.strip() for line in head):
        return None
    layouts = [_layout(head, mark, selection) for mark in {format.delimiter, *DELIMITERS}]
    layout = max(
        layouts,
        key=lambda option: (
            selection.header_score(option.header),
            -(format.delimiter + DELIMITERS).index(option.delimiter),
        ),
    )
    for number, line in enumerate(head[: layout.lines_before_data], 1):
        refuse_conflict_marker(line, number, path.name)
    if any("\n" in name and name.count(layout.delimiter) > 1 for name in layout.header):
        raise ChurnError(
            f"A quote in the header of {path.name}, on line {layout.header_row}, is not closed.",
            "Close it, or remove it.",
        )
    if selection.header_score(layout.header)[0]:
        above = [_fields(line, layout.delimiter) for line in head[: layout.header_row - 1]]
        selection.refuse_rows_above(layout.header, above)
    return layout


def _layout(head: list[str], delimiter: str, selection: ColumnSelection) -> Layout:
    # Titles are split alone, so that a quote in one can't reach the header.
    index = selection.find_header([_fields(line, delimiter) for line in head[:MAX_TITLE_ROWS]])
    while index and head[index].count('"') % 2 and head[index - 1].count('"') % 2:
        index -= 1  # a name in the header holds a line break
    rows = csv.reader(head[index:], delimiter=delimiter, skipinitialspace=True)
    header = next(rows)
    lines_before_data = index + rows.line_num
    named = _filled_width(header)
    widths = Counter(len(row) for row in rows if 0 < _filled_width(row) <= len(header))
    width = next((width for width, _ in widths.most_common() if width >= named), len(header))
    return Layout(delimiter, header, index + 1, lines_before_data, min(width, 2 * MAX_COLUMNS))


def _fields(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))[: MAX_COLUMNS + 1]


def _filled_width(cells: list[str]) -> int:
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def refuse_conflict_marker(line: str, number: int, source_name: str) -> None:
    if CONFLICT_MARKER.match(line):
        raise ChurnError(
            f"Line {number} of {source_name} is a merge conflict marker.",
            "The file holds two versions of the table. Keep one, and remove the markers.",
        )
