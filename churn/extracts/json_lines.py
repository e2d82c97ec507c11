"""JSON Lines files as tables."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from churn.errors import ChurnError
from churn.extracts.cells import PLAIN_TYPES, from_python
from churn.extracts.headers import ColumnSelection
from churn.extracts.limits import MAX_COLUMNS
from churn.extracts.lines import in_batches, joined_bytes, read_lines
from churn.settings.contract import FAULT, SOURCE_ROW, Format
from churn.text import match_key

Row = dict[str, Any]
PROBED_LINES = 200


def read_json_lines(path: Path, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
    """Yield the selected keys as columns. A key that a line lacks is a blank."""
    header = _find_keys(path, format, selection)
    if header is None:
        return
    keys = {name: match_key(header[at]) for name, at in selection.locate(header).items()}
    amounts = {keys[column.name] for column in selection.wanted if column.kind == "number"}
    for numbers, lines in _filled_lines(path, format, len(header)):
        table = _parse_uniform(lines, amounts)
        if table is None:
            columns = _parse_each_line(lines, keys, format.decimal)
        else:
            found = {match_key(name): table[name] for name in table.column_names}
            columns = {name: found.get(key, pa.nulls(len(lines))) for name, key in keys.items()}
        yield pa.table({**columns, SOURCE_ROW: numbers})


def _filled_lines(path: Path, format: Format, width: int) -> Iterator[tuple[np.ndarray, pa.Array]]:
    first_line = 1
    for lines in in_batches(read_lines(path, format.encoding), width):
        filled = pc.not_equal(pc.ascii_ltrim_whitespace(lines), "")
        if filled.true_count:
            yield np.flatnonzero(filled) + first_line, lines.filter(filled)
        first_line += len(lines)


def _find_keys(path: Path, format: Format, selection: ColumnSelection) -> list[str] | None:
    """Return the keys. Writers leave out nulls, so read on until every needed key has appeared."""
    keys: dict[str, str] | None = None
    needed = [column.keys for column in selection.wanted if column.required]
    for _, lines in _filled_lines(path, format, 1):
        table = _parse_uniform(lines, set())
        names = _keys_of(_load_lines(lines)) if table is None else table.column_names
        keys = keys or {}
        for name in names:
            keys.setdefault(match_key(name), name)
        complete = all(any(key in keys for key in options) for options in needed)
        if not keys or len(keys) > MAX_COLUMNS or (complete and not selection.drafting):
            break
    if keys == {}:
        raise ChurnError(f"{path.name} is not JSON Lines.", "Write one JSON object on each line.")
    return list(keys.values()) if keys else None


def _parse_uniform(lines: pa.Array, amounts: set[str]) -> pa.Table | None:
    """Parse with Arrow, or return None unless every line is like the first few."""
    rows = [row for row in _load_lines(lines[:PROBED_LINES]) if row]
    names = _keys_of(rows)
    if not names or len(set(map(match_key, names))) < len(names) or len(names) > MAX_COLUMNS:
        return None
    # Left to infer, Arrow would turn text into timestamps and long ids into floats.
    types = {}
    for name in names:
        kinds = {type(row.get(name)) for row in rows} - {type(None)} or {str}
        if int in kinds and (float in kinds or match_key(name) in amounts):
            kinds = kinds - {int} | {float}
        if (kind := kinds.pop()) not in PLAIN_TYPES or kinds:
            return None
        types[name] = PLAIN_TYPES[kind]
    if pc.starts_with(lines, "{").false_count:
        return None
    data = joined_bytes(lines)
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return table if len(table) == len(lines) else None


def _parse_each_line(lines: pa.Array, keys: dict[str, str], decimal: str) -> dict[str, pa.Array]:
    rows = _load_lines(lines)
    spellings: dict[str, list[str]] = {}
    for name in _keys_of(rows):
        spellings.setdefault(match_key(name), []).append(name)
    columns = {}
    for name, key in keys.items():
        cells: list[Any] = [None] * len(rows)
        for spelling in spellings.get(key, ()):
            cells = [
                row.get(spelling) if row and cell is None else cell
                for row, cell in zip(rows, cells, strict=True)
            ]
        columns[name] = from_python(cells, decimal)
    faults = ["not a JSON object" if row is None else None for row in rows]
    return columns | {FAULT: pa.array(faults, pa.string())}


def _keys_of(rows: list[Row] | list[Row | None]) -> list[str]:
    merged: Row = {}
    for row in rows:
        merged.update(row or ())
    return list(merged)


def _load_lines(lines: pa.Array) -> list[Row | None]:
    return [_load(line) for line in lines.to_pylist()]


def _load(line: str) -> Row | None:
    try:
        row = json.loads(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(row, ensure_ascii=False).encode()  # half a surrogate pair is not text
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None
