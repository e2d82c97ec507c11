"""One pass over a source: exact counts, and an even sample of its cells."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.cells import as_text, parse_categories
from churn.extracts.contract import FAULT, SOURCE_ROW, Format
from churn.extracts.headers import Selection
from churn.extracts.raw import read_raw
from churn.extracts.sources import Source

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 12_000_000


@dataclass(frozen=True)
class Survey:
    """What a source holds, before its types are known."""

    cells: pa.Table
    rows: int
    labels: Counter[str]
    unlabelled: int


def survey_source(
    source: Source, format: Format, selection: Selection, label: str | None
) -> Survey:
    """Count rows and labels, and keep the rows that draw the lowest random numbers."""
    random = np.random.default_rng(0)
    kept: list[pa.Table] = []
    draws = np.empty(0)
    rows, unlabelled, cutoff = 0, 0, 1.0
    labels: Counter[str] = Counter()
    for table in read_raw(source, format, selection):
        rows += len(table)
        # A label with this many values is refused anyway.
        if label is not None and len(labels) < 100_000:
            sound = (
                table[label].filter(table[FAULT].is_null())
                if FAULT in table.schema.names
                else table[label]
            )
            values = parse_categories(sound.combine_chunks(), {}, ".")
            tally = values.drop_null().value_counts().to_pylist()
            labels.update({entry["values"]: entry["counts"] for entry in tally})
            unlabelled += values.null_count
        draw = random.random(len(table))
        kept.append(table.filter(draw < cutoff))
        draws = np.concatenate([draws, draw[draw < cutoff]])
        size = min(SAMPLE_ROWS, SAMPLE_CELLS // table.num_columns)
        if len(draws) > 1.5 * size:
            cutoff = float(np.partition(draws, size)[size])
            kept = [_stack(kept, format.decimal).filter(draws < cutoff)]
            draws = draws[draws < cutoff]
    cutoff = float(np.partition(draws, size)[size]) if len(draws) > size else 1.0
    cells = _stack(kept, format.decimal).filter(draws < cutoff).combine_chunks()
    if FAULT in cells.schema.names and cells[FAULT].null_count < len(cells) / 2:
        first = cells.filter(cells[FAULT].is_valid())
        raise ChurnError(
            f"Most rows of {selection.source_name} can't be read. "
            f"Line {first[SOURCE_ROW][0]}: {first[FAULT][0]}.",
            "Each row needs one field for each name in the header. Quote values with a separator.",
        )
    return Survey(cells, rows, labels, unlabelled)


def _stack(tables: list[pa.Table], decimal: str) -> pa.Table:
    """Join tables, even where a column of a sheet was all numbers in one and mixed in the next."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table.column_names):
        parts = [
            table[name].combine_chunks() if name in table.schema.names else pa.nulls(len(table))
            for table in tables
        ]
        types = {part.type for part in parts} - {pa.null()}
        if len(types) == 1 and not pa.types.is_dictionary(only := types.pop()):
            parts = [part.cast(only) for part in parts]
        else:
            parts = [
                pc.replace_substring(as_text(part), ".", decimal)
                if pa.types.is_floating(part.type)
                else as_text(part)
                for part in parts
            ]
        columns[name] = pa.chunked_array(parts)
    return pa.table(columns)
