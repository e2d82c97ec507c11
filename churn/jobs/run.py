"""One run from start to end: its lock, its record, its scratch folder and its report."""

import shutil
import uuid
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout

from churn.database import publishing, runs
from churn.database.locks import Lock, exclusive, lost_lock
from churn.errors import ChurnError, UnreachableError
from churn.jobs.failures import explain
from churn.jobs.spreading import Spread, in_threads
from churn.progress import Say
from churn.project import Project
from churn.reports.run import write_run_report
from churn.validation.checks import Check

RunKind = runs.Kind | Literal["validate"]


@dataclass
class Summary:
    """What the operator is told. It reaches Prefect, so it holds no customer's values."""

    title: str
    outcome: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    drift: dict[str, float] = field(default_factory=dict)
    histogram: list[int] = field(default_factory=list)
    figures: list[dict[str, str | float]] = field(default_factory=list)


class Run:
    """However the run ends, it leaves a report and no scratch files. Validation isn't recorded."""

    def __init__(
        self,
        project: Project,
        kind: RunKind,
        say: Say,
        flow_run_id: str | None = None,
    ) -> None:
        self.project, self.say = project, say
        self.kind: RunKind = kind
        self.summary = Summary(f"churn {kind}")
        token = uuid.uuid4().hex[:8]
        self.folder = project.work / token
        started = datetime.now(project.zone)
        self.report = project.reports / f"{started:%Y-%m-%d_%H%M%S}_{kind}_{token[:4]}.html"
        self.run_id = 0
        self.spread: Spread = in_threads
        # The flow runs that this one found to have been killed.
        self.killed: list[str] = []
        self._flow_run_id = flow_run_id
        self._lock: Lock | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self.project.work.mkdir(mode=0o700, exist_ok=True)
        _remove_abandoned_folders(self.project.work)
        self._held.callback(_lock_of(self.folder).unlink, missing_ok=True)
        self._held.enter_context(FileLock(_lock_of(self.folder)))
        self.folder.mkdir()
        self._held.callback(shutil.rmtree, self.folder, ignore_errors=True)
        return self

    def begin(self, as_of: date | None = None) -> None:
        """Wait for other runs of this kind, clear up after any that died, and go on record."""
        if self.kind == "validate":
            return
        database, training = self.project.database, self.kind == "train"
        work: Literal["training", "publishing"] = "training" if training else "publishing"
        # A failure here frees the lock, so that a retry doesn't wait for itself.
        with ExitStack() as attempt:
            lock = attempt.enter_context(exclusive(database, work, self.say))
            kinds: list[runs.Kind] = ["train"] if training else ["score", "backfill"]
            self.killed += runs.fail_abandoned_runs(database, kinds)
            if not training:
                sweep(self.project)
                attempt.callback(_sweep_if_held, self.project, lock)
            self.run_id = runs.start_run(database, self.kind, self._flow_run_id, as_of)
            self._held.push(attempt.pop_all())
            self._lock = lock

    def confirm_lock(self) -> None:
        """Take the lock again after a database restart, unless another run got there first."""
        if self._lock is None or self._lock.is_held():
            return
        if not self._lock.take() or runs.status_of(self.project.database, self.run_id) == "failed":
            self._lock.close()
            raise lost_lock()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        failure = None
        with self._held:
            if isinstance(error, Exception):
                failure = explain(error, self.project.folder)
                self._fail(failure)
            elif error is not None:
                self._fail(ChurnError(runs.KILLED))
            limit = self.project.settings.gate.drift_warning
            shown = {name: value for name, value in vars(self.summary).items() if name != "figures"}
            try:
                write_run_report(self.report, **shown, drift_warning=limit)
            except Exception as obstacle:
                # This must not fail a run that has published, or hide a failure's cause.
                problem = explain(obstacle, self.project.folder).problem
                self.summary.notes.append(f"The report couldn't be written. {problem}")
        if failure and failure is not error:
            raise failure from None

    def _fail(self, error: ChurnError) -> None:
        """Put the failure on record, and add to its message what readers see now."""
        # A run has an outcome from the moment that its work is done.
        done = self.summary.outcome
        seen = "The live scores are untouched."
        if self.run_id and self.kind != "train":
            seen = "Readers still see one whole run, and churn status tells which."
        # The database may be the very thing that failed.
        if not isinstance(error, UnreachableError):
            with suppress(ChurnError):
                seen = self._record_failure(error)
        if done:
            error.problem = f"{done}\nThat stands, but a later step failed. {error.problem}"
        else:
            error.problem = f"{error.problem}\n{seen}".strip()
        self.summary.outcome = str(error) if done else f"Failed. {error}"

    def _record_failure(self, error: ChurnError) -> str:
        database = self.project.database
        if self.run_id and runs.status_of(database, self.run_id) == "failed":
            # Whatever went wrong, it came of the other run clearing this one's tables away.
            error.problem, error.fix = lost_lock().args
        cause = str(error)
        if self.kind != "validate":
            run_id = self.run_id or runs.start_run(database, self.kind, self._flow_run_id)
            checks = [asdict(check) for check in self.summary.checks]
            runs.end_run(database, run_id, "failed", failure=cause, checks=checks)
            if runs.status_of(database, run_id) != "failed":
                runs.describe_run(database, run_id, failure=cause)
        live = runs.live_run(database)
        if live and live.run_id == self.run_id:
            return f"This run's scores, of {live.as_of_date}, went live all the same."
        return f"The scores of {live.as_of_date} are still live." if live else ""


def sweep(project: Project) -> None:
    """Remove the tables and snapshots of unpublished runs. Hold the publishing lock."""
    # Debris harms nobody, and the next run sweeps again.
    with suppress(ChurnError):
        publishing.sweep(project.database)
        # Only files that this database disowns: the project may have published to another before.
        for as_of, run_id in runs.discarded_runs(project.database):
            project.snapshot_file(as_of, run_id).unlink(missing_ok=True)


def _sweep_if_held(project: Project, lock: Lock) -> None:
    if lock.is_held():
        sweep(project)


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _remove_abandoned_folders(work: Path) -> None:
    for folder in {path.with_suffix("") for path in work.iterdir()}:
        with suppress(Timeout), FileLock(_lock_of(folder), blocking=False):
            shutil.rmtree(folder, ignore_errors=True)
            _lock_of(folder).unlink(missing_ok=True)
