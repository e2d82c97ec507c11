"""Each day's extract, kept as Parquet: the reader's own output, faults and repeats included."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from churn.errors import ChurnError
from churn.extracts.contract import CHURNED, FAULT, SOURCE_ROW, Contract, Format
from churn.extracts.reader import select_columns, type_rows
from churn.extracts.text import fold
from churn.outcomes.ids import Mask

ROWS_AT_ONCE = 65_536
IDS_AT_ONCE = 2_000_000


class SnapshotWriter:
    """Writes a file that only its owner can read, and that appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._partial = path.with_name(f"{path.name}.partial")
        self._writer: pq.ParquetWriter | None = None

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._partial.touch(mode=0o600)
        return self

    def write(self, rows: pa.Table) -> None:
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._partial,
                rows.schema,
                compression="zstd",
                compression_level=1,
                use_dictionary=[f.name for f in rows.schema if pa.types.is_dictionary(f.type)],
                column_encoding={SOURCE_ROW: "DELTA_BINARY_PACKED"},
                write_statistics=False,
                write_batch_size=16_384,
            )
        self._writer.write_table(rows)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._writer is not None:
                self._writer.close()
                if failure is None:
                    with self._partial.open("rb+") as file:
                        os.fsync(file.fileno())
                    self._partial.replace(self.path)
        finally:
            self._partial.unlink(missing_ok=True)


def exclusive(path: Path) -> FileLock:
    """Return a lock on writing there, which dies with its holder."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(path.with_name(f".{path.name}.lock"), mode=0o600)


def read_snapshot(path: Path, contract: Contract, names: Collection[str]) -> Iterator[pa.Table]:
    """Yield the id, these columns and FAULT as today's contract types them.

    Columns are found by name or alias. One that the snapshot lacks is blank, and so is a value
    that doesn't fit a new type. CHURNED comes too if the extract had a label.
    """
    columns = {name: contract.columns[name] for name in names if name in contract.columns}
    # The reader has already turned decimal commas into points.
    marks = contract.format if contract.format.decimal == "." else Format()
    narrowed = Contract(id=contract.id, format=marks, columns=columns)
    selection = select_columns(path, narrowed, need_id=True, need_label=False, extra=names)
    with _opened(path) as file:
        stored = {fold(name): name for name in file.schema_arrow.names}
        origins = {
            wanted.name: next((stored[key] for key in wanted.keys if key in stored), None)
            for wanted in selection.wanted
        }
        origins |= {str(contract.id): _id_column(file), SOURCE_ROW: SOURCE_ROW}
        untouched = [name for name in (FAULT, CHURNED) if name in stored]
        present = [*dict.fromkeys(filter(None, origins.values())), *untouched]
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=present):
            blank = pa.nulls(len(batch), pa.string())
            raw = pa.table({name: batch[old] if old else blank for name, old in origins.items()})
            rows = type_rows(raw, narrowed, selection, contract.format.date_order)
            rows = rows.drop_columns(FAULT)
            for name in untouched:
                rows = rows.append_column(name, batch[name])
            yield rows


def on_disk(snapshots: Mapping[date, Path]) -> dict[date, Path]:
    """A deleted snapshot is a gap in the history, and must not stop tonight's scores."""
    return {day: path for day, path in snapshots.items() if path.exists()}


def read_kept(path: Path) -> pa.Table:
    with _opened(path) as file:
        return file.read()


def read_ids(path: Path) -> Iterator[pa.Array]:
    with _opened(path) as file:
        for batch in file.iter_batches(IDS_AT_ONCE, columns=[_id_column(file)]):
            yield batch[0]


def without_rows(rows: pa.Table, unwanted: Mask | pa.Array) -> pa.Table:
    """Drop their values from the dictionaries too: Parquet stores even the unused entries."""
    unwanted = pa.array(unwanted)
    if not unwanted.true_count:
        return rows
    rows = rows.filter(pc.invert(unwanted))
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
        with SnapshotWriter(path) as writer, _opened(path) as file:
            for group in range(file.num_row_groups):
                rows = file.read_row_group(group)
                unwanted = pc.is_in(rows[_id_column(file)], ids).combine_chunks()
                writer.write(without_rows(rows, unwanted))
    return found


def count_rows(path: Path) -> int:
    with _opened(path) as file:
        return int(file.metadata.num_rows)


def _id_column(file: pq.ParquetFile) -> str:
    """The id is the one column of plain text, whatever it was called at the time."""
    return str(next(field.name for field in file.schema_arrow if field.type == pa.string()))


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
