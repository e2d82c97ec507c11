"""JSON Lines files as tables."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from churn.errors import ChurnError
from churn.extracts.cells import from_python
from churn.extracts.contract import FAULT, SOURCE_ROW, Format
from churn.extracts.headers import Selection
from churn.extracts.limits import MAX_COLUMNS
from churn.extracts.lines import read_lines
from churn.extracts.text import fold


def read_json_lines(path: Path, format: Format, selection: Selection) -> Iterator[pa.Table]:
    """Yield the selected keys as columns. A key that a line lacks is a blank."""
    names = None
    for numbers, objects in _read_objects(path, format):
        keys = _keys(objects)
        if names is None:
            names = _locate(path, format, selection, keys)
        columns = {}
        for name, key in names.items():
            spellings = keys.get(key, [key])
            cells = [row and row.get(spellings[0]) for row in objects]
            for other in spellings[1:]:
                cells = [
                    row.get(other) if row and cell is None else cell
                    for row, cell in zip(objects, cells, strict=True)
                ]
            columns[name] = from_python(cells, format.decimal)
        faults = pa.array([None if row else "not a JSON object" for row in objects], pa.string())
        yield pa.table({**columns, SOURCE_ROW: numbers, FAULT: faults})


def _locate(
    path: Path, format: Format, selection: Selection, keys: dict[str, list[str]]
) -> dict[str, str]:
    if not keys:
        raise ChurnError(
            f"{path.name} is not JSON Lines.",
            "Write one JSON object for each customer, a line each.",
        )
    if selection.drafting or not all(
        any(k in keys for k in w.keys) for w in selection.wanted if w.required
    ):
        # Writers leave out null values, so a key may first appear anywhere.
        for _, objects in _read_objects(path, format):
            keys = keys | {key: found for key, found in _keys(objects).items() if key not in keys}
            if len(keys) > MAX_COLUMNS:
                break
    header = [spellings[0] for spellings in keys.values()]
    return {name: fold(header[at]) for name, at in selection.locate(header).items()}


def _keys(objects: list[dict[str, Any] | None]) -> dict[str, list[str]]:
    """Return the spellings of each key, in order of appearance."""
    merged: dict[str, Any] = {}
    for row in objects:
        merged.update(row or ())
    keys: dict[str, list[str]] = {}
    for key in merged:
        keys.setdefault(fold(key), []).append(key)
    return keys


def _read_objects(
    path: Path, format: Format
) -> Iterator[tuple[list[int], list[dict[str, Any] | None]]]:
    lines_before = 0
    for lines in read_lines(path, format.encoding):
        texts = enumerate(lines.to_pylist(), lines_before + 1)
        filled = {number: text for number, text in texts if text.strip() not in ("", "{}")}
        lines_before += len(lines)
        if filled:
            yield list(filled), [_load(text) for text in filled.values()]


def _load(line: str) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(row, ensure_ascii=False).encode()  # half a surrogate pair is not text
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) and row else None
