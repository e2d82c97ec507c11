"""What every flow is built from: tasks that keep nothing in Prefect, and a tracked run."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from uuid import UUID

from prefect import Flow, Task, flow, get_client, get_run_logger, runtime, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.states import Failed

from churn.errors import ChurnError, PassingError, UnreachableError
from churn.jobs.failures import explain
from churn.jobs.run import Run, RunKind
from churn.operations.timetable import plain_utc
from churn.progress import paced, say
from churn.project import Project
from churn.validation.checks import Waiver
from churn_flows import liveness
from churn_flows.artifacts import publish_summary

P = ParamSpec("P")
R = TypeVar("R")

# Ten minutes in all, for a scheduled run: nobody is there to run it again.
RETRY_SECONDS = [1.0, 2.0, 4.0, 8.0, 15.0, 30.0, *[60.0] * 9]
# Somebody in a shell waits a minute for a database that restarts, and less for a mistyped URL.
RETRIES_IN_A_SHELL = 6
PATIENCE_WITH_A_URL = timedelta(seconds=2.5)


def job(name: str, verb: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Make a flow whose first parameter is `project`, and whose failures are short messages."""

    def make_flow(story: Callable[P, R]) -> Flow[P, R]:
        @wraps(story)
        def tell(*args: P.args, **kwargs: P.kwargs) -> R:
            if runtime.deployment.id:
                # A worker starts the flow without the command line, which would have done this.
                os.umask(0o077)
            try:
                with _explained(), liveness.alive(_project_folder(), str(runtime.flow_run.id)):
                    return story(*args, **kwargs)
            except ChurnError as error:
                get_run_logger().error("%s", str(error))
                # Callers still get the error raised, but the UI gets no traceback.
                return cast(R, Failed(message=str(error), data=error))

        return flow(name=name, flow_run_name=lambda: _run_name(verb), persist_result=False)(tell)

    return make_flow


def step(name: str, work: Callable[P, R], *, retry: bool = False) -> Task[P, R]:
    """Make a task. With `retry` it is tried again after a passing fault, never after bad data."""

    @wraps(work)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> R:
        with _explained():
            if retry and isinstance(run := next(iter(args), None), Run):
                run.confirm_lock()
            return work(*args, **kwargs)

    return task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS) if retry else 0,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(attempt)


@contextmanager
def _explained() -> Iterator[None]:
    """Prefect stores whatever an exception says, so it must only ever meet our own."""
    try:
        yield
    except Exception as error:
        raise explain(error, _project_folder()) from None


def _project_folder() -> Path:
    return Path(runtime.flow_run.parameters["project"]).resolve()


def scheduled_time() -> datetime:
    """A run that somebody has brought forward keeps its old time in Prefect."""
    return min(plain_utc(runtime.flow_run.scheduled_start_time), datetime.now(UTC))


def _run_name(verb: str) -> str:
    given = runtime.flow_run.parameters
    if "first" in given:
        return f"{verb} {given['first']} to {given['last']}"
    zone = None
    with suppress(Exception):
        zone = Project(_project_folder()).zone
    day = given.get("as_of") or scheduled_time().astimezone(zone).date()
    return f"{verb} {day}"


def _may_pass(_task: Any, attempt: TaskRun, state: State[Any]) -> bool:
    error, now = state.data, datetime.now(UTC)
    if not isinstance(error, PassingError):
        return False
    if not runtime.deployment.id:
        waited = now - (attempt.start_time or now)
        never_answered = isinstance(error, UnreachableError) and waited > PATIENCE_WITH_A_URL
        if never_answered or attempt.run_count > RETRIES_IN_A_SHELL:
            return False
    say("The database isn't answering. Trying again.")
    return True


def _keep_the_log_readable(record: logging.LogRecord) -> bool:
    """Show an expected failure as its message, and leave tasks' states to the UI's graph."""
    if record.exc_info and isinstance(error := record.exc_info[1], ChurnError):
        record.msg, record.args, record.exc_info = "%s", (str(error),), None
    return not str(record.msg).startswith("Finished in state")


logging.getLogger("prefect.task_runs").addFilter(_keep_the_log_readable)


def _begin(run: Run, as_of: date | None = None) -> None:
    run.begin(as_of)
    if run.killed:
        with get_client(sync_client=True) as client:
            for flow_run_id in run.killed:
                liveness.mark_crashed(client, UUID(flow_run_id))


begin = step("Wait for other runs", _begin, retry=True)


@contextmanager
def tracked_run(project: Project, kind: RunKind) -> Iterator[Run]:
    """A run that reports its progress and, however it ends, its summary to Prefect."""
    in_prefect = get_run_logger()
    run = Run(project, kind, paced(in_prefect.info, say), runtime.flow_run.id)
    try:
        with run:
            yield run
    finally:
        try:
            publish_summary(run)
        except Exception as error:
            # This must not fail a run that has published, or hide a failure's cause.
            run.say(f"Prefect didn't get the summary. {explain(error, project.folder)}")
    in_prefect.info(run.summary.outcome)


def waiver_of(accept: list[str] | None, because: str, by: str) -> Waiver:
    return Waiver(tuple(accept or ()), because, by or "an operator in the Prefect UI")
