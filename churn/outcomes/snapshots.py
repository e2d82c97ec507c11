"""Each day's extract, kept as Parquet: the reader's own output, faulty rows and repeats included."""

import os
import tempfile
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq


class SnapshotWriter:
    """Writes a file that only its owner can read, and that appears whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer: pq.ParquetWriter | None = None

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, name = tempfile.mkstemp(".partial", f"{self.path.name}.", self.path.parent)
        os.close(descriptor)
        self._partial = Path(name)
        return self

    def write(self, rows: pa.Table) -> None:
        if self._writer is None:
            self._writer = pq.ParquetWriter(
                self._partial,
                rows.schema,
                compression="zstd",
                compression_level=1,
                use_dictionary=[f.name for f in rows.schema if pa.types.is_dictionary(f.type)],
                write_statistics=False,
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
