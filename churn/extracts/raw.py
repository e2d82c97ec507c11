"""Any source as tables of its own cells: found and numbered, but not yet typed."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.headers import ColumnSelection, WantedColumn
from churn.extracts.source import EmptySourceError, Source
from churn.settings.contract import FAULT, SOURCE_ROW, TOTALS_ROW, Format
from churn.text import match_key


def read_raw(source: Source, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
    """Yield non-empty tables of the selected columns and SOURCE_ROW, some of them with FAULT."""
    is_empty = True
    for table in filter(len, source.batches(format, selection)):
        _refuse_second_header(table, selection)
        is_empty = False
        yield table
    if is_empty:
        raise EmptySourceError(
            f"{source.name} is empty: it has no rows of data.", "Check the job that exports it."
        )


def cell_columns(table: pa.Table) -> list[str]:
    """Return the names of the columns that came from the source."""
    return [name for name in table.column_names if name not in (SOURCE_ROW, FAULT)]


def _refuse_second_header(table: pa.Table, selection: ColumnSelection) -> None:
    """Refuse exports joined end to end, which may differ in column order or in date."""
    spellings = {column.name: column.keys for column in selection.wanted}
    names = cell_columns(table)
    keys = {key for name in names for key in spellings.get(name, [match_key(name)])}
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
        if sum(match_key(str(row[name])) in keys for name in names) > len(names) / 2:
            raise ChurnError(
                f"Line {row[SOURCE_ROW]} of {selection.source_name} repeats the header.",
                "The file holds more than one table. Deliver one table with one header.",
            )


def read_header(source: Source, format: Format, known: Sequence[WantedColumn] = ()) -> list[str]:
    """Return the names of all the source's columns. The known ones help to find the header."""
    selection = ColumnSelection(source.name, known, drafting=True)
    return cell_columns(next(read_raw(source, format, selection)))


def group_batches(
    tables: Iterable[pa.Table], size_of: Callable[[pa.Table], int], enough: int
) -> Iterator[list[pa.Table]]:
    """Gather consecutive tables until their sizes add up to enough."""
    held, size = [], 0
    for table in tables:
        held.append(table)
        size += size_of(table)
        if size >= enough:
            yield held
            held, size = [], 0
    if held:
        yield held


TOTAL = re.compile(r"(grand |sub)?(total[es]?|totaal|sum|summe|gesamt|合計|合计|итого)( \w+)?:?")


def with_totals_marked(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    held = None
    for table in filter(len, tables):
        if held is not None:
            yield held
        held = table
    if held is not None:
        yield _mark_totals(held)


def _mark_totals(table: pa.Table) -> pa.Table:
    """Mark a row near the end that says "Total" and holds no other words."""
    names = cell_columns(table)
    tail = table.slice(max(0, len(table) - 3)).to_pylist()
    faults = [row.get(FAULT) for row in tail]
    for index, row in enumerate(tail):
        cells = [match_key(row[name]) for name in names if isinstance(row[name], str)]
        words = [cell for cell in cells if re.search(r"[^\W\d]{2}", cell)]
        if len(words) == 1 and TOTAL.fullmatch(words[0]) and _is_alone(table, row):
            faults[index] = TOTALS_ROW
    if TOTALS_ROW not in faults:
        return table
    earlier = table[FAULT] if FAULT in table.column_names else pa.nulls(len(table), pa.string())
    column = pa.array(earlier[: len(table) - len(tail)].to_pylist() + faults, pa.string())
    return table.select([*names, SOURCE_ROW]).append_column(FAULT, column)


def _is_alone(table: pa.Table, row: dict[str, object]) -> bool:
    """Say whether only this row has the word. A plan called Total is shared by many."""
    name = next(
        n for n, cell in row.items() if isinstance(cell, str) and TOTAL.match(match_key(cell))
    )
    return bool(pc.sum(pc.equal(table[name].cast(pa.string()), row[name])).as_py() == 1)
