"""One pass over a source: exact counts, and an even sample of its cells."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.cells import as_text, count_values, parse_categories, parse_ids
from churn.extracts.headers import ColumnSelection
from churn.extracts.id_index import hash_ids
from churn.extracts.raw import read_raw
from churn.extracts.source import Source
from churn.settings.contract import FAULT, SOURCE_ROW, Format

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 12_000_000


@dataclass(frozen=True)
class Survey:
    """What a source holds, before its types are known."""

    cells: pa.Table
    rows: int
    labels: Counter[str]
    unlabelled: int
    # Rows whose id is on another row too.
    sharing_an_id: int


class RowSampler:
    """Keeps an even sample of a stream: the rows that draw the lowest random numbers."""

    def __init__(self, concat: Callable[[list[pa.Table]], pa.Table] = pa.concat_tables) -> None:
        self.rows_seen, self._concat, self._cutoff = 0, concat, 1.0
        self._random, self._draws = np.random.default_rng(0), np.empty(0)
        self._kept: list[pa.Table] = []

    def add(self, rows: pa.Table) -> None:
        self.rows_seen += len(rows)
        draw = self._random.random(len(rows))
        self._kept.append(rows.filter(draw < self._cutoff))
        self._draws = np.concatenate([self._draws, draw[draw < self._cutoff]])
        self._size = min(SAMPLE_ROWS, SAMPLE_CELLS // rows.num_columns)
        if len(self._draws) > 1.5 * self._size:
            self.sample()

    def sample(self) -> pa.Table:
        if len(self._draws) > self._size:
            self._cutoff = float(np.partition(self._draws, self._size)[self._size])
        self._kept = [self._concat(self._kept).filter(self._draws < self._cutoff)]
        self._draws = self._draws[self._draws < self._cutoff]
        return self._kept[0].combine_chunks()


def survey_source(
    source: Source, format: Format, selection: ColumnSelection, id: str | None, label: str | None
) -> Survey:
    """Count the rows, the labels and the repeated ids, and sample the cells."""
    sampler, unlabelled = RowSampler(partial(_stack, decimal=format.decimal)), 0
    labels: Counter[str] = Counter()
    hashes = [np.empty(0, np.uint64)]
    for table in read_raw(source, format, selection):
        sampler.add(table)
        if id is not None:
            hashes.append(hash_ids(parse_ids(table[id].combine_chunks()).values.drop_null()))
        # A label with this many values is refused anyway.
        if label is not None and len(labels) < 100_000:
            sound = (
                table[label].filter(table[FAULT].is_null())
                if FAULT in table.schema.names
                else table[label]
            )
            values = parse_categories(sound.combine_chunks(), {}, ".")
            labels.update(count_values(values.drop_null()))
            unlabelled += values.null_count
    cells = sampler.sample()
    if FAULT in cells.schema.names and cells[FAULT].null_count < len(cells) / 2:
        first = cells.filter(cells[FAULT].is_valid())
        raise ChurnError(
            f"Most rows of {selection.source_name} can't be read. "
            f"Line {first[SOURCE_ROW][0]}: {first[FAULT][0]}.",
            "Each row needs one field for each name in the header. Quote values with a separator.",
        )
    copies = np.unique(np.concatenate(hashes), return_counts=True)[1]
    return Survey(cells, sampler.rows_seen, labels, unlabelled, int(copies[copies > 1].sum()))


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
