"""Hands the live scores or the call list out as a file."""

import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa

from churn.database import exports, overview, runs
from churn.errors import ChurnError
from churn.files import file_lock, sha256_of
from churn.project import Project
from churn.retention.export_formats import (
    XLSX_ROWS,
    draft_folder,
    draft_of,
    holds_any,
    require_known_format,
    write_rows,
)

VIEWS = {"scores": "churn_scores", "call-list": "churn_call_list"}


def export(project: Project, what: str, file: Path | None, top: int | None) -> list[str]:
    """Write the file whole or not at all, for its owner alone. Return what to tell the user."""
    database = project.database
    live = runs.live_run(database)
    if live is None:
        raise ChurnError("No scores have been published yet.", "Run churn score first.")
    stale = f"The scores of {live.as_of_date} are stale" if overview.is_stale(database) else ""
    if stale and what == "call-list":
        raise ChurnError(f"{stale}, so there is no call list.", "Score today's extract first.")
    path = file or project.exports / f"{what}_{live.as_of_date}.csv"
    path, suffix = path.parent.resolve() / path.name, path.suffix.lower()
    require_known_format(path)
    if suffix == ".xlsx" and what == "scores" and min(live.rows_scored, top or 2**62) > XLSX_ROWS:
        raise ChurnError(
            f"There are {live.rows_scored:,} scores, and a sheet holds {XLSX_ROWS:,} rows.",
            "Export the riskiest with --top N, or all of them as CSV or Parquet.",
        )
    name = str(path.relative_to(project.folder) if path.is_relative_to(project.folder) else path)
    with file_lock(project.exports):
        known = exports.exported_files(database).get(name, set())
        if path.exists() and not (path.is_file() and sha256_of(path) in known):
            raise ChurnError(
                f"{path} exists, and churn export didn't write it as it is now.",
                "Choose another name, or delete that file first.",
            )
        # On record first, so that an erasure finds what a killed export leaves behind.
        exports.record_export(database, name, "")
        with draft_of(path) as draft:
            with exports.read_view(database, VIEWS[what], top) as rows:
                count = write_rows(rows, draft)
            exports.record_export(database, name, sha256_of(draft))
    return [*([f"{stale}."] if stale else []), f"Wrote {count:,} rows to {path}."]


def erase_from_exports(project: Project, ids: pa.Array) -> tuple[Counter[str], list[str]]:
    """Delete the project's exports that list these customers, and name those beyond reach."""
    removed: Counter[str] = Counter()
    beyond_reach = []
    with file_lock(project.exports):
        for name, digests in exports.exported_files(project.database).items():
            path = project.folder / name
            shutil.rmtree(draft_folder(path), ignore_errors=True)
            if not path.is_relative_to(project.folder):
                beyond_reach.append(f"{path}, exported outside the project")
            elif not path.is_file():
                continue
            elif sha256_of(path) not in digests:
                beyond_reach.append(f"{path}, which somebody has changed since it was exported")
            elif holds_any(path, ids):
                path.unlink()
                removed["exported files"] += 1
    return removed, beyond_reach
