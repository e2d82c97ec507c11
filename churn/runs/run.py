"""A run: one turn at training or publishing, on record in the database."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from churn.database import publishing, runs
from churn.database.backend import Lock
from churn.database.locks import database_lock, lost_lock
from churn.errors import ChurnError
from churn.project import Project
from churn.scratch import remove_abandoned_scratch, scratch_folder


@dataclass(frozen=True)
class Run:
    id: int
    lock: Lock
    folder: Path


@contextmanager
def locked_run(
    project: Project, kind: runs.Kind, as_of: date | None, flow_run_id: str | None
) -> Iterator[tuple[Run, list[str]]]:
    """Wait for other runs, clear up after any that died, and go on record.

    Yield the run, and the ids of the flow runs that were found to have been killed.
    """
    project.migrate()
    database, publishes = project.database, kind != "train"
    with database_lock(database, "publishing" if publishes else "training") as lock:
        killed = runs.fail_abandoned_runs(database, ["score", "backfill"] if publishes else [kind])
        remove_abandoned_scratch(project.work)
        if publishes:
            drop_unpublished(project)
        try:
            with scratch_folder(project.work) as folder:
                yield Run(runs.start_run(database, kind, flow_run_id, as_of), lock, folder), killed
        finally:
            if publishes and lock.is_held():
                drop_unpublished(project)


def confirm_lock(project: Project, run: Run) -> None:
    """Take the lock again after a database restart, unless another run got there first."""
    if run.lock.is_held():
        return
    if not run.lock.take() or runs.status_of(project.database, run.id) == "failed":
        run.lock.close()
        raise lost_lock()


def drop_unpublished(project: Project) -> None:
    """Remove the tables and snapshots of unpublished runs. Hold the publishing lock."""
    # What is left harms nobody, and the next run tries again.
    with suppress(ChurnError):
        publishing.drop_unpublished(project.database)
        # Only files that this database disowns: the project may have published to another before.
        for as_of, run_id in runs.discarded_runs(project.database):
            project.snapshot_file(as_of, run_id).unlink(missing_ok=True)
            project.sample_file(as_of, run_id).unlink(missing_ok=True)
