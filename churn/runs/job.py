"""A job from start to end. However it ends, it leaves a report and no scratch files."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from datetime import date
from functools import partial, wraps
from pathlib import Path
from typing import Any, Literal, Self

from churn.database import runs
from churn.database.locks import lost_lock
from churn.errors import ChurnError, UnreachableError
from churn.project import Project
from churn.reports.page import write_run_report
from churn.runs.run import Run, confirm_lock, locked_run
from churn.runs.summary import ChecksFailedError, Outcome, Summary, explain_failure
from churn.scratch import scratch_folder
from churn.steps import Runner, Step, current_runner, run_directly, running_steps_with

JobKind = runs.Kind | Literal["validate"]


class Job:
    """Inside its block, it runs the steps and gathers the summaries of their results."""

    def __init__(self, project: Project, kind: JobKind, flow_run_id: str | None = None) -> None:
        self.project, self.report = project, project.new_report(kind)
        self.kind: JobKind = kind
        self._flow_run_id = flow_run_id
        self._parts: list[Summary] = []
        self._run: Run | None = None
        self._held = ExitStack()

    @property
    def summary(self) -> Summary:
        return sum(self._parts, Summary())

    def __enter__(self) -> Self:
        self._held.enter_context(running_steps_with(partial(self._runner, current_runner.get())))
        return self

    def start_run(self, as_of: date | None = None) -> Run:
        """Take the lock, until the job ends."""
        return Step("Wait for other runs", self._start_run, retry=True)(as_of)

    def scratch_folder(self) -> Path:
        """Return a folder for a job that takes no lock."""
        return self._held.enter_context(scratch_folder(self.project.work))

    def report_killed(self, flow_run_ids: list[str]) -> None:
        """Tell the orchestrator of runs that were found dead, if there is one."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        failure = None
        with self._held:
            if isinstance(error, Exception):
                self._fail(failure := explain_failure(error, self.project.folder))
            elif error is not None:
                self._fail(ChurnError(runs.KILLED))
            shown = {name: value for name, value in vars(self.summary).items() if name != "figures"}
            limit = self.project.settings.gate.drift_warning
            try:
                write_run_report(
                    self.report, title=f"churn {self.kind}", **shown, drift_warning=limit
                )
            except Exception as obstacle:
                # This must not fail a run that has published, or hide a failure's cause.
                problem = explain_failure(obstacle, self.project.folder).problem
                self._parts.append(Summary(notes=[f"The report couldn't be written. {problem}"]))
        if failure and failure is not error:
            raise failure from None

    def _runner(self, outer: Runner, step: Step[..., Any]) -> Callable[..., Any]:
        @wraps(step.function)
        def attempt(*args: Any, **kwargs: Any) -> Any:
            if step.retry and self._run:
                confirm_lock(self.project, self._run)
            with running_steps_with(run_directly):
                result = step.function(*args, **kwargs)
            if isinstance(part := getattr(result, "summary", result), Summary):
                self._parts.append(part)
            return result

        return outer(replace(step, function=attempt))

    def _start_run(self, as_of: date | None) -> Run:
        assert self.kind != "validate"
        if self._run is None:
            locked = locked_run(self.project, self.kind, as_of, self._flow_run_id)
            self._run, killed = self._held.enter_context(locked)
            self.report_killed(killed)
        return self._run

    def _fail(self, error: ChurnError) -> None:
        """Put the failure on record, and add to its message what readers see now."""
        if isinstance(error, ChecksFailedError):
            self._parts.append(error.summary)
        seen = "The live scores are untouched."
        if self._run and self.kind != "train":
            seen = "Readers still see one whole run, and churn status tells which."
        # The database may be the very thing that failed.
        if not isinstance(error, UnreachableError):
            with suppress(ChurnError):
                self._record_failure(error)
                seen = self._describe_live_scores()
        done = next((part for part in self._parts if isinstance(part, Outcome)), None)
        if done:
            error.problem = f"{done.outcome}\nThat stands, but a later step failed. {error.problem}"
        else:
            error.problem = f"{error.problem}\n{seen}".strip()
        self._parts.append(Summary(str(error) if done else f"Failed. {error}"))

    def _record_failure(self, error: ChurnError) -> None:
        if self.kind == "validate":
            return
        self.project.migrate()
        database = self.project.database
        run_id = (
            self._run.id if self._run else runs.start_run(database, self.kind, self._flow_run_id)
        )
        if runs.status_of(database, run_id) == "failed":
            # Whatever went wrong, it came of the other run clearing this one's tables away.
            error.problem, error.fix = lost_lock().args
        checks = error.summary.checks if isinstance(error, ChecksFailedError) else ()
        runs.end_run(
            database, run_id, "failed", failure=str(error), checks=list(map(asdict, checks))
        )
        if runs.status_of(database, run_id) != "failed":
            runs.describe_run(database, run_id, failure=str(error))

    def _describe_live_scores(self) -> str:
        live = runs.live_run(self.project.database)
        if live and self._run and live.run_id == self._run.id:
            return f"This run's scores, of {live.as_of_date}, went live all the same."
        return f"The scores of {live.as_of_date} are still live." if live else ""
