"""Writes and reads snapshots: the reader's own output as Parquet, faults and repeats included.

The id is always the first column, whatever it was called at the time.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from churn.errors import ChurnError
from churn.extracts.id_index import Ids, Mask
from churn.extracts.reader import select_columns, type_rows
from churn.files import atomic_write
from churn.settings.contract import CHURNED, FAULT, SOURCE_ROW, Contract, Format
from churn.text import match_key

ROW_BATCH_SIZE = 65_536
ID_BATCH_SIZE = 2_000_000
# The kept churn events, and the cache of absences, each have one of these keys.
_OUR_METADATA = {b"read_as", b"read"}


def write_snapshot(path: Path, tables: Iterable[pa.Table], id_column: str) -> None:
    """Write one or more tables to a private file, whole or not at all."""
    first = next(rest := iter(tables))
    if first.column_names[0] != id_column:
        raise ValueError("The id must be the first column.")
    with (
        atomic_write(path) as draft,
        pq.ParquetWriter(
            draft,
            first.schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=[f.name for f in first.schema if pa.types.is_dictionary(f.type)],
            column_encoding={SOURCE_ROW: "DELTA_BINARY_PACKED"},
            write_statistics=False,
            write_batch_size=16_384,
        ) as writer,
    ):
        for rows in chain([first], rest):
            writer.write_table(rows)


def is_ours(path: Path) -> bool | None:
    """Say whether we wrote this Parquet file, by the marks in it. None if it can't be read."""
    try:
        schema = pq.read_schema(path)
    except (OSError, pa.ArrowException):
        return None
    has_row_marks = {SOURCE_ROW, FAULT} <= set(schema.names)
    return has_row_marks or not _OUR_METADATA.isdisjoint(schema.metadata or ())


def refuse_to_replace(path: Path) -> None:
    if is_ours(path) is False:
        raise ChurnError(
            f"{path} is not a file that churn made, and churn needs that name.",
            f"Move your file out of {path.parent.name}/, and run again. It has not been changed.",
        )


def read_snapshot(path: Path, contract: Contract, names: Collection[str]) -> Iterator[pa.Table]:
    """Yield the id, these columns and FAULT as today's contract types them.

    Columns are found by name or alias. One that the snapshot lacks is blank, and so is a value
    that doesn't fit a new type. CHURNED comes too if the extract had a label.
    """
    columns = {name: contract.columns[name] for name in names if name in contract.columns}
    # The reader has already turned decimal commas into points.
    marks = contract.format if contract.format.decimal == "." else Format()
    narrowed = Contract(id=contract.id, format=marks, columns=columns)
    selection = select_columns(path.name, narrowed, need_id=True, need_label=False, extra=names)
    with _opened(path) as file:
        stored = {match_key(name): name for name in file.schema_arrow.names}
        origins = {
            wanted.name: next((stored[key] for key in wanted.keys if key in stored), None)
            for wanted in selection.wanted
        }
        origins |= {str(contract.id): file.schema_arrow.names[0], SOURCE_ROW: SOURCE_ROW}
        untouched = [name for name in (FAULT, CHURNED) if name in stored]
        present = [*dict.fromkeys(filter(None, origins.values())), *untouched]
        for batch in file.iter_batches(ROW_BATCH_SIZE, columns=present):
            blank = pa.nulls(len(batch), pa.string())
            raw = pa.table({name: batch[old] if old else blank for name, old in origins.items()})
            rows = type_rows(raw, narrowed, selection, contract.format.date_order)
            rows = rows.drop_columns(FAULT)
            for name in untouched:
                rows = rows.append_column(name, batch[name])
            yield rows


def on_disk(snapshots: Mapping[date, Path]) -> dict[date, Path]:
    """Return those whose file is there. A deleted one is a gap, and must not stop a night."""
    return {day: path for day, path in snapshots.items() if path.exists()}


def read_kept(path: Path) -> pa.Table:
    with _opened(path) as file:
        return file.read()


def read_groups(path: Path) -> Iterator[pa.Table]:
    with _opened(path) as file:
        yield from map(file.read_row_group, range(file.num_row_groups))


def read_schema(path: Path) -> pa.Schema:
    with _opened(path) as file:
        return file.schema_arrow


def read_ids(path: Path) -> Iterator[pa.Array]:
    with _opened(path) as file:
        for batch in file.iter_batches(ID_BATCH_SIZE, columns=file.schema_arrow.names[:1]):
            yield batch[0]


def listed_in(path: Path, ids: Ids) -> Mask:
    """Say which of these ids the snapshot has."""
    # The few ids go in the hash table, and the snapshot's many stream past it.
    found = [part.filter(pc.is_in(part, ids)) for part in read_ids(path)]
    return np.asarray(pc.is_in(ids, pa.chunked_array(found, pa.string())), np.bool_)


def without_rows(rows: pa.Table, unwanted: Mask | pa.Array) -> pa.Table:
    """Drop rows, and their values from the dictionaries too: Parquet stores even unused ones."""
    unwanted = pa.array(unwanted)
    return without_unused_values(rows.filter(pc.invert(unwanted))) if unwanted.true_count else rows


def without_unused_values(rows: pa.Table) -> pa.Table:
    for place, field in enumerate(rows.schema):
        if pa.types.is_dictionary(field.type):
            cells = rows[place].combine_chunks()
            used = cells.indices.dictionary_encode()
            values = cells.dictionary.take(used.dictionary)
            rows = rows.set_column(
                place, field, pa.DictionaryArray.from_arrays(used.indices, values)
            )
    return rows


def remove_customers(path: Path, ids: pa.Array) -> list[str]:
    """Rewrite a file that has rows of these customers. Return the id of each row removed."""
    found = [id for part in read_ids(path) for id in part.filter(pc.is_in(part, ids)).to_pylist()]
    if found:
        groups = read_groups(path)
        kept = (without_rows(rows, pc.is_in(rows[0], ids).combine_chunks()) for rows in groups)
        write_snapshot(path, kept, read_schema(path).names[0])
    return found


def count_rows(path: Path) -> int:
    with _opened(path) as file:
        return int(file.metadata.num_rows)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowInvalid):
        raise unreadable_snapshot(path) from None


def unreadable_snapshot(path: Path) -> ChurnError:
    return ChurnError(
        f"{path} is missing or damaged.",
        "Restore it from a backup. Training and scoring can go on without it, once it is deleted.",
    )
