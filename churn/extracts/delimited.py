"""CSV and TSV files as tables of text."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from churn.extracts.headers import ColumnSelection
from churn.extracts.layout import Layout, find_layout, refuse_conflict_marker
from churn.extracts.lines import in_batches, joined_bytes, read_lines
from churn.extracts.quotes import Records, join_quoted_lines
from churn.settings.contract import FAULT, SOURCE_ROW, Format


def read_delimited(path: Path, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
    """Yield the selected columns as text, with a fault for each row that can't be split."""
    layout = find_layout(path, format, selection)
    if layout is None:
        return
    parser = _Parser(layout, selection)
    first_row = layout.header_row + 1
    for records in _read_records(path, format, layout):
        yield parser.parse(records, first_row)
        first_row += len(records.lines)


def _read_records(path: Path, format: Format, layout: Layout) -> Iterator[Records]:
    skip, rest = layout.lines_before_data, pa.array([], pa.string())
    for lines in in_batches(read_lines(path, format.encoding), layout.width):
        lines, skip = lines[skip:], max(0, skip - len(lines))
        lines = pa.concat_arrays([rest, lines]) if len(rest) else lines
        records = join_quoted_lines(lines, layout.delimiter, layout.width, last=False)
        rest = records.rest
        yield records
    if len(rest):
        yield join_quoted_lines(rest, layout.delimiter, layout.width, last=True)


class _Parser:
    def __init__(self, layout: Layout, selection: ColumnSelection) -> None:
        self.layout = layout
        self.source_name = selection.source_name
        self.positions = selection.locate(layout.header)
        kinds = {column.name: column.kind for column in selection.wanted}
        self.types = {
            str(position): pa.dictionary(pa.int32(), pa.string())
            if kinds.get(name) in ("category", "label")
            else pa.string()
            for name, position in self.positions.items()
        }
        self.beyond_header = [str(i) for i in range(len(layout.header), layout.width)]
        # Only the first field of a broken row is sure to be in its place.
        self.leading_id = next(
            (name for name, at in self.positions.items() if at == 0 and kinds.get(name) == "id"),
            None,
        )

    def parse(self, records: Records, first_row: int) -> pa.Table:
        lines = records.lines
        faults = dict.fromkeys(records.unclosed, "a quote is not closed")
        filled = self._filled(lines)
        filled[records.unclosed] = True
        sound = filled.copy()
        sound[records.unclosed] = False
        indexes = np.flatnonzero(sound)
        table, misfits = self._split(lines if sound.all() else lines.filter(sound))
        for position, fields in misfits.items():
            index = int(indexes[position])
            faults[index] = f"too {'many' if fields > self.layout.width else 'few'} fields"
            sound[index] = False
        for name in self.beyond_header:
            spilled = pc.not_equal(pc.utf8_trim_whitespace(table[name]), "").fill_null(False)
            for index in np.flatnonzero(sound)[spilled.to_numpy()]:
                faults[int(index)] = "too many fields"
        table = pa.table({name: table[str(at)] for name, at in self.positions.items()})
        kept = np.flatnonzero(filled)
        if faults:
            table = table.take(pa.array(np.cumsum(sound[kept]) - 1, mask=~sound[kept]))
            table = self._add_faults(table, faults, kept, lines, first_row)
        return table.append_column(SOURCE_ROW, pa.array(kept + first_row))

    def _filled(self, lines: pa.Array) -> np.ndarray:
        rest = pc.ascii_ltrim(lines, f' \t\r\n"\x1a{self.layout.delimiter}')
        return np.array(pc.binary_length(rest).to_numpy() > 0)

    def _split(self, lines: pa.Array) -> tuple[pa.Table, dict[int, int]]:
        """Return the rows of the right width, and the widths of the others by position."""
        types = self.types | dict.fromkeys(self.beyond_header, pa.string())
        if not len(lines):
            return pa.schema(types).empty_table(), {}
        misfits = {}

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits[row.number - 1] = row.actual_columns
            return "skip"

        data = joined_bytes(lines)
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                column_names=[str(i) for i in range(self.layout.width)],
                block_size=len(data) + 1,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(delimiter=self.layout.delimiter, invalid_row_handler=set_aside),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["", " "],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table, misfits

    def _add_faults(
        self,
        table: pa.Table,
        faults: dict[int, str],
        kept: np.ndarray,
        lines: pa.Array,
        first_row: int,
    ) -> pa.Table:
        indexes = sorted(faults)
        texts = lines.take(indexes).to_pylist()
        for index, text in zip(indexes, texts, strict=True):
            refuse_conflict_marker(text, first_row + index, self.source_name)
        broken = pa.array(np.isin(kept, indexes))
        if name := self.leading_id:
            starts = [text.partition(self.layout.delimiter) for text in texts]
            ids = pa.array([s[0].strip('" ') if s[1] else None for s in starts], pa.string())
            ids = pc.replace_with_mask(table[name].combine_chunks(), broken, ids)
            table = table.set_column(table.column_names.index(name), name, ids)
        reasons = pa.array([faults[index] for index in indexes])
        return table.append_column(
            FAULT, pc.replace_with_mask(pa.nulls(len(kept), pa.string()), broken, reasons)
        )
