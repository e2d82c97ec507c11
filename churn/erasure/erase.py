"""Removes customers from everything that a project keeps. Every step is safe to repeat."""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from churn.database import erasing
from churn.database.connection import Database
from churn.database.locks import database_lock
from churn.database.opening import open_database
from churn.erasure.erased_customers import ErasedCustomers, erased_customers
from churn.errors import ChurnError
from churn.extracts.cells import parse_ids
from churn.files import PARTIAL, file_lock, write_text
from churn.outcomes.history import ABSENCES_FILE, EVENTS_FILE
from churn.progress import log_progress
from churn.project import DEFAULT_DATABASE, Project, timestamped_files
from churn.retention.export import erase_from_exports
from churn.scratch import remove_abandoned_scratch
from churn.snapshots.files import is_ours, remove_customers
from churn.snapshots.importing import STAGING
from churn.validation.row_counts import ERASED

_SNAPSHOT_NAME = re.compile(r"\d{4}-\d\d-\d\d(_run\d+)?(\.sample)?\.parquet(\.partial)?")
BEYOND_REACH = (
    "your source files and tables, which are still read, with these customers skipped",
    "backups, disk snapshots, and copies that people made of the views or of exports",
    "trained weights, and the Bloom filter beside them (models/*/membership.npz): they hold no "
    "id, and new models won't learn from these customers",
)


@dataclass
class Erasure:
    removed: Counter[str] = field(default_factory=Counter)
    not_found: set[str] = field(default_factory=set)
    beyond_reach: list[str] = field(default_factory=lambda: list(BEYOND_REACH))


def erase(project: Project, ids: Sequence[str], by: str) -> Erasure:
    parsed = parse_ids(pa.array(ids, pa.string())).values
    if parsed.null_count or not ids:
        raise ChurnError(
            "An id is blank, or has lost digits by being written as a number.",
            "Give each id as churn_scores spells it. Nothing was erased.",
        )
    with file_lock(project.erased):
        erased = erased_customers(project).adding(parsed.to_pylist())
        write_text(project.erased, erased.model_dump_json())
    erasing.record_erasure(project.database, len(parsed.unique()), len(erased.tags), by)
    with database_lock(project.database, "publishing"):
        return finish_erasure(project)


def finish_erasure(project: Project) -> Erasure:
    """Remove the customers whose erasure is unfinished. Hold the publishing lock."""
    ids = ErasedCustomers.read(project.erased).unfinished
    erasure = Erasure(not_found=set(ids))
    if not ids:
        return erasure
    with database_lock(project.database, "training"):
        log_progress("Erasing from the snapshots and the churn events")
        remove_abandoned_scratch(project.work, wait=True)
        for traceback in timestamped_files(project.errors):
            traceback.unlink(missing_ok=True)
        damaged = _erase_from_files(project, pa.array(ids), erasure)
        deleted, elsewhere = erase_from_exports(project, pa.array(ids))
        erasure.removed += deleted
        erasure.beyond_reach += elsewhere
        for database in _databases(project):
            log_progress(f"Erasing from {database}")
            deleted, found = erasing.delete_customers(database, ids, ERASED)
            erasure.removed += deleted
            erasure.not_found -= found
            database.purge_deleted_rows()
    if damaged:
        raise ChurnError(
            f"The erasure is unfinished, since these can't be read: {', '.join(damaged)}.",
            "Restore or delete them, and run churn erase again.",
        )
    erasure.beyond_reach += project.database.beyond_erasure
    with file_lock(project.erased):
        erased = ErasedCustomers.read(project.erased)
        erased = erased.model_copy(update={"unfinished": sorted({*erased.unfinished} - {*ids})})
        write_text(project.erased, erased.model_dump_json())
    return erasure


def _erase_from_files(project: Project, ids: pa.Array, erasure: Erasure) -> list[str]:
    """Rewrite the snapshots and the kept events, and return the files that are damaged."""
    damaged = []

    def rewrite(path: Path, kind: str) -> None:
        if not path.exists() or is_ours(path) is False:
            return
        try:
            found = remove_customers(path, ids)
        except ChurnError:
            damaged.append(str(path))
        else:
            erasure.removed[kind] += len(found)
            erasure.not_found -= set(found)

    with file_lock(project.snapshots / STAGING):
        shutil.rmtree(project.snapshots / STAGING, ignore_errors=True)
        for path in sorted(project.snapshots.glob("*.parquet*")):
            is_our_name = _SNAPSHOT_NAME.fullmatch(path.name)
            if is_our_name and path.suffix == PARTIAL:
                path.unlink()
            elif is_our_name or is_ours(path):
                rewrite(path, "snapshot rows")
    for name in (EVENTS_FILE, ABSENCES_FILE) if project.outcomes.exists() else ():
        with file_lock(project.outcomes / name):
            (project.outcomes / f"{name}{PARTIAL}").unlink(missing_ok=True)
            rewrite(project.outcomes / name, "kept churn event rows")
    return damaged


def _databases(project: Project) -> list[Database]:
    """Return the project's database, and the SQLite file that it may have used before."""
    first = open_database(DEFAULT_DATABASE, project.folder)
    left_behind = first.url != project.database.url and first.has_table()
    return [project.database, *([first] if left_behind else [])]


def finish_interrupted_erasure(project: Project) -> list[str]:
    """Finish an erasure that was killed, and say how that went. Hold the publishing lock."""
    if not erased_customers(project).unfinished:
        return []
    try:
        finish_erasure(project)
    except ChurnError as error:
        # Tonight's scores leave those customers out either way, so they can go ahead.
        return [f"An earlier erasure is still unfinished. {error}"]
    return ["Finished an erasure that had been interrupted."]
