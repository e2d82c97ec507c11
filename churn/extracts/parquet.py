"""Parquet files, and folders of them, as tables."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from churn.errors import ChurnError
from churn.extracts.cells import computable
from churn.extracts.headers import ColumnSelection
from churn.extracts.limits import batch_rows
from churn.settings.contract import FAULT, SOURCE_ROW


def read_parquet(path: Path, selection: ColumnSelection) -> Iterator[pa.Table]:
    """Yield the selected columns in their stored types."""
    first_row, columns = 1, None
    for part in _parts(path):
        for table in _read_part(part, _partition_values(part, path), selection):
            columns = columns or set(table.column_names) - {FAULT}
            if columns != set(table.column_names) - {FAULT}:
                raise ChurnError(
                    f"The parts of {path.name} have different columns, starting with {part.name}.",
                    "Keep only the parts of one export in the folder.",
                )
            rows = np.arange(first_row, first_row + len(table))
            yield table.append_column(SOURCE_ROW, pa.array(rows))
            first_row += len(table)


def _parts(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Writers keep their own notes in names such as _SUCCESS and .part-0.crc.
    parts = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and file.suffix.lower() in (".parquet", ".pq", "")
        and not any(name.startswith((".", "_")) for name in file.relative_to(path).parts)
    ]
    if not parts:
        raise ChurnError(
            f"The folder {path.name} holds no Parquet files.",
            "Give the path of a file, or of a folder of Parquet parts.",
        )
    return parts


def _partition_values(part: Path, root: Path) -> dict[str, str | None]:
    """Return the columns that folders such as region=North stand for."""
    pairs = [name.split("=", 1) for name in part.relative_to(root).parts[:-1] if "=" in name]
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def _read_part(
    part: Path, constants: dict[str, str | None], selection: ColumnSelection
) -> Iterator[pa.Table]:
    schema = pq.read_schema(part)
    header = schema.names + [name for name in constants if name not in schema.names]
    names = {name: header[at] for name, at in selection.locate(header).items()}
    if FAULT in header:
        names[FAULT] = FAULT  # in a kept snapshot, a bad cell is already blank
    stored = sorted(set(names.values()).intersection(schema.names))
    coded = [
        names[column.name]
        for column in selection.wanted
        if column.kind in ("category", "label")
        and names.get(column.name) in stored
        and not pa.types.is_nested(schema.field(names[column.name]).type)
    ]
    with pq.ParquetFile(
        part,
        read_dictionary=coded,
        pre_buffer=False,
        buffer_size=1 << 16,
        # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
        coerce_int96_timestamp_unit="ms",
    ) as file:
        for batch in file.iter_batches(batch_rows(len(names)), columns=stored, use_threads=False):
            batch.validate(full=True)  # Parquet does not promise that text is UTF-8
            yield pa.table(
                {
                    name: computable(batch[own])
                    if own in stored
                    else pa.repeat(pa.scalar(constants[own], pa.string()), len(batch))
                    for name, own in names.items()
                }
            )
