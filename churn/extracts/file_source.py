"""A file or a folder of Parquet parts as a source. Its path may hold `{as_of}`."""

import time
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa

from churn.errors import ChurnError
from churn.extracts.dated_paths import AS_OF, available_dates, date_in_path, dated_path
from churn.extracts.delimited import read_delimited
from churn.extracts.headers import ColumnSelection
from churn.extracts.json_lines import read_json_lines
from churn.extracts.layout import Layout, find_layout
from churn.extracts.lines import inner_suffix
from churn.extracts.parquet import read_parquet
from churn.extracts.raw import with_totals_marked
from churn.extracts.source import Source
from churn.extracts.workbook import read_workbook
from churn.settings.contract import Format

KINDS = {
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "Excel"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
}
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class FileSource(Source):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name or str(self.path)

    @property
    def is_dated(self) -> bool:
        return bool(AS_OF.search(str(self.path)))

    def dates(self) -> list[date]:
        return available_dates(str(self.path))

    def on(self, as_of: date) -> "FileSource":
        return FileSource(Path(dated_path(str(self.path), as_of)))

    def date_of(self, delivery: Source) -> date | None:
        if isinstance(delivery, FileSource):
            return date_in_path(str(self.path), delivery.path)
        return None

    def layout(self, format: Format, selection: ColumnSelection) -> Layout | None:
        return find_layout(self.path, format, selection) if self._kind() == "CSV" else None

    def batches(self, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
        path, before = self.path, None
        try:
            before = self.fingerprint()
            if not path.exists():
                raise ChurnError(f"There is no file {path}.", "Check the path, and the export job.")
            if path.is_dir() or path.stat().st_size:
                yield from self._read(format, selection)
        except PermissionError:
            raise ChurnError(f"{path} may not be read by this user.", "Grant access.") from None
        except (*_DAMAGE, NotImplementedError):
            self._refuse_changed(before)
            raise ChurnError(
                f"{path.name} is damaged, cut short, or not what its extension says.",
                "Export or copy it again.",
            ) from None
        self._refuse_changed(before)

    def fingerprint(self) -> list[tuple[Path, int, int]]:
        """Return each file's name, size and time of change."""
        path = self.path
        try:
            files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
            return [(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def wait(self, deadline: datetime, settle_seconds: float) -> None:
        seen, since = self.fingerprint(), time.monotonic()
        # A file that arrives in time may take its time to settle, but not change after that.
        changed_late = False
        while True:
            late = time.time() >= deadline.timestamp()
            arrived = any(size for _, size, _ in seen) and not (self.path / "_temporary").exists()
            if arrived and max(time.monotonic() - since, _idle_seconds(seen)) >= settle_seconds:
                return
            if changed_late or (late and not arrived):
                state = "was still empty or being written" if seen else "had not arrived"
                raise ChurnError(
                    f"{self.path} {state} by {deadline:%Y-%m-%d %H:%M}.",
                    "Check the job that delivers it, and run again when the file is complete.",
                )
            time.sleep(min(1.0, max(settle_seconds / 5, 0.02)))
            if (now := self.fingerprint()) != seen:
                seen, since, changed_late = now, time.monotonic(), late

    def _kind(self) -> str:
        return "Parquet" if self.path.is_dir() else KINDS.get(inner_suffix(self.path), "CSV")

    def _read(self, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
        path, kind, suffix = self.path, self._kind(), self.path.suffix.lower()
        if kind in ("Parquet", "Excel") and suffix in (".zip", ".gz"):
            raise ChurnError(f"{path.name} holds a packed {kind} file.", "Unpack it first.")
        if suffix in (".xls", ".xlsb", ".ods"):
            raise ChurnError(
                f"{path.name} is in a format that isn't read.", "Save it as xlsx or CSV."
            )
        if kind == "Parquet":
            return read_parquet(path, selection)
        if kind == "JSON Lines":
            return read_json_lines(path, format, selection)
        read = read_workbook if kind == "Excel" else read_delimited
        return with_totals_marked(read(path, format, selection))

    def _refuse_changed(self, before: object) -> None:
        if self.fingerprint() != before:
            raise ChurnError(
                f"{self.name} changed while it was being read.",
                "Run again when it is complete. Delivering under another name, then renaming, "
                "is safe.",
            )


def _idle_seconds(files: list[tuple[Path, int, int]]) -> float:
    try:
        # A copy can backdate the time of modification, but not that of the last status change.
        changes = [max(file.stat().st_ctime, modified / 1e9) for file, _, modified in files]
    except FileNotFoundError:
        return 0.0
    return time.time() - max(changes)
