"""Removes customers from everything that a project keeps. Every step is safe to repeat."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from churn.database import erasing
from churn.database.connection import Database
from churn.database.locks import exclusive as exclusive_work
from churn.database.opening import is_ours
from churn.errors import ChurnError
from churn.extracts.cells import parse_ids
from churn.jobs.failures import DETAILS_FOLDER
from churn.outcomes.importing import STAGING
from churn.outcomes.snapshots import exclusive, remove_customers
from churn.progress import Say
from churn.project import DEFAULT_DATABASE, Project
from churn.retention.export import erase_from_exports
from churn.retention.register import RESTORE, Register
from churn.validation.accounts import ERASED

BEYOND_REACH = (
    "your source files and tables, which are still read, with these customers skipped",
    "backups, disk snapshots, and copies that people made of the views or of exports",
    "trained weights, and the Bloom filter beside them (models/*/membership.npz): they hold no "
    "id, and new models won't learn from these customers",
)
IN_POSTGRESQL = (
    "PostgreSQL's write-ahead log, its archives and server logs, and the freed space in its "
    "files until that is reused or you run VACUUM FULL"
)


@dataclass
class Erasure:
    removed: Counter[str] = field(default_factory=Counter)
    not_found: set[str] = field(default_factory=set)
    beyond_reach: list[str] = field(default_factory=lambda: list(BEYOND_REACH))


def erased_customers(project: Project) -> Register:
    # The database first: an erasure that is under way writes the register first.
    expected = erasing.register_size(project.database)
    register = Register.read(project.erased)
    if len(register.tags) < expected:
        raise ChurnError(
            f"{expected:,} customers were erased, but {project.erased} is missing or knows fewer, "
            "so they would come back.",
            RESTORE,
        )
    return register


def erase(project: Project, ids: Sequence[str], by: str, say: Say) -> Erasure:
    parsed = parse_ids(pa.array(ids, pa.string())).values
    if parsed.null_count or not ids:
        raise ChurnError(
            "An id is blank, or has lost digits by being written as a number.",
            "Give each id as churn_scores spells it. Nothing was erased.",
        )
    with exclusive(project.erased):
        register = erased_customers(project).adding(parsed.to_pylist())
        register.write(project.erased)
    erasing.record_erasure(project.database, len(parsed.unique()), len(register.tags), by)
    with exclusive_work(project.database, "publishing", say):
        return finish_erasure(project, say)


def finish_erasure(project: Project, say: Say, own_folder: Path | None = None) -> Erasure:
    """Remove the customers whom the register has as unfinished. Hold the publishing lock."""
    ids = Register.read(project.erased).unfinished
    erasure = Erasure(not_found=set(ids))
    if not ids:
        return erasure
    with exclusive_work(project.database, "training", say):
        say("Erasing from the snapshots and the churn events")
        _clear_work(project.work, own_folder)
        shutil.rmtree(project.folder / DETAILS_FOLDER, ignore_errors=True)
        damaged = _erase_from_files(project, pa.array(ids), erasure)
        deleted, elsewhere = erase_from_exports(project, pa.array(ids))
        erasure.removed += deleted
        erasure.beyond_reach += elsewhere
        for database in _databases(project):
            say(f"Erasing from {database}")
            deleted, found = erasing.delete_customers(database, ids, ERASED)
            erasure.removed += deleted
            erasure.not_found -= found
            erasing.scrub(database)
    if damaged:
        raise ChurnError(
            f"The erasure is unfinished, since these can't be read: {', '.join(damaged)}.",
            "Restore or delete them, and run churn erase again.",
        )
    if not project.database.is_sqlite:
        erasure.beyond_reach.append(IN_POSTGRESQL)
    with exclusive(project.erased):
        register = Register.read(project.erased)
        register.unfinished = sorted({*register.unfinished} - {*ids})
        register.write(project.erased)
    return erasure


def _clear_work(work: Path, own_folder: Path | None) -> None:
    """A run that is waiting for our lock has no files yet. One that is validating is waited for."""
    for folder in {path.parent for path in work.glob("*/*")} - {own_folder}:
        with FileLock(folder.with_suffix(".lock")):
            shutil.rmtree(folder, ignore_errors=True)


def _erase_from_files(project: Project, ids: pa.Array, erasure: Erasure) -> list[str]:
    """Return the files that are damaged."""
    damaged = []

    def rewrite(path: Path, kind: str) -> None:
        try:
            found = remove_customers(path, ids) if path.exists() else []
        except ChurnError:
            damaged.append(str(path))
        else:
            erasure.removed[kind] += len(found)
            erasure.not_found -= set(found)

    with exclusive(project.snapshots / STAGING):
        shutil.rmtree(project.snapshots / STAGING, ignore_errors=True)
        for path in project.snapshots.glob("*.partial"):
            path.unlink()
        for path in sorted(project.snapshots.glob("*.parquet")):
            rewrite(path, "snapshot rows")
    for name in {
        path.name.removesuffix(".partial") for path in project.outcomes.glob("*.parquet*")
    }:
        if not name.startswith("."):
            with exclusive(project.outcomes / name):
                (project.outcomes / f"{name}.partial").unlink(missing_ok=True)
                rewrite(project.outcomes / name, "kept churn event rows")
    return damaged


def _databases(project: Project) -> list[Database]:
    """A project that has moved to PostgreSQL may still have its first SQLite file."""
    first = Database(DEFAULT_DATABASE, project.folder)
    left_behind = first.url != project.database.url and first.file.exists() and is_ours(first)
    return [project.database, *([first] if left_behind else [])]
