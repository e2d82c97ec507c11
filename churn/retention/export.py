"""Hands the live scores or the call list out as a file."""

import hashlib
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa

from churn.database import customers, exports, runs
from churn.errors import ChurnError
from churn.outcomes.snapshots import exclusive
from churn.project import Project
from churn.retention.sheets import WRITERS, XLSX_ROWS, holds_any

VIEWS = {"scores": "churn_scores", "call-list": "churn_call_list"}


def export(project: Project, what: str, file: Path | None, top: int | None) -> list[str]:
    """Write the file whole or not at all, for its owner alone. Return what to tell the user."""
    database = project.database
    live = runs.live_run(database)
    if live is None:
        raise ChurnError("No scores have been published yet.", "Run churn score first.")
    stale = f"The scores of {live.as_of_date} are stale" if customers.are_stale(database) else ""
    if stale and what == "call-list":
        raise ChurnError(f"{stale}, so there is no call list.", "Score today's extract first.")
    path = file or project.exports / f"{what}_{live.as_of_date}.csv"
    path, suffix = path.parent.resolve() / path.name, path.suffix.lower()
    if suffix not in WRITERS:
        raise ChurnError(
            f"Can't tell a format from {path.name}.", "End it in .csv, .xlsx or .parquet."
        )
    if suffix == ".xlsx" and what == "scores" and min(live.rows_scored, top or 2**62) > XLSX_ROWS:
        raise ChurnError(
            f"There are {live.rows_scored:,} scores, and a sheet holds {XLSX_ROWS:,} rows.",
            "Export the riskiest with --top N, or all of them as CSV or Parquet.",
        )
    name = str(path.relative_to(project.folder) if path.is_relative_to(project.folder) else path)
    scratch = _scratch_of(path)
    try:
        with exclusive(project.exports):
            if path.exists() and _digest(path) not in exports.exported_files(database).get(
                name, ()
            ):
                raise ChurnError(
                    f"{path} exists, and churn export didn't write it as it is now.",
                    "Choose another name, or delete that file first.",
                )
            # On record first, so that an erasure finds what a killed export leaves behind.
            exports.record_export(database, name, "")
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(0o700, parents=True)
            try:
                draft = scratch / path.name
                draft.touch(0o600)
                with exports.read_view(database, VIEWS[what], top) as rows:
                    count = _write(rows, draft)
                exports.record_export(database, name, _digest(draft))
                draft.replace(path)
            finally:
                shutil.rmtree(scratch)
    except OSError as error:
        raise _unwritable(path, error) from None
    return [*([f"{stale}."] if stale else []), f"Wrote {count:,} rows to {path}."]


def erase_from_exports(project: Project, ids: pa.Array) -> tuple[Counter[str], list[str]]:
    """Delete the project's exports that list these customers, and name those beyond reach."""
    removed: Counter[str] = Counter()
    beyond_reach = []
    with exclusive(project.exports):
        for name, digests in exports.exported_files(project.database).items():
            path = project.folder / name
            shutil.rmtree(_scratch_of(path), ignore_errors=True)
            if not path.is_relative_to(project.folder):
                beyond_reach.append(f"{path}, exported outside the project")
            elif not path.is_file():
                continue
            elif _digest(path) not in digests:
                beyond_reach.append(f"{path}, which somebody has changed since it was exported")
            elif holds_any(path, ids):
                path.unlink()
                removed["exported files"] += 1
    return removed, beyond_reach


def _write(rows: pa.RecordBatchReader, draft: Path) -> int:
    """A full disk is worded here, or it would be blamed on the database."""
    try:
        return WRITERS[draft.suffix.lower()](rows, draft)
    except OSError as error:
        raise _unwritable(draft.parent.parent / draft.name, error) from None


def _unwritable(path: Path, error: OSError) -> ChurnError:
    cause = error.strerror or type(error).__name__
    return ChurnError(f"Can't write {path}: {cause}.", "Check the folder and its free space.")


def _scratch_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
