"""Runs the library's jobs in Prefect: each step as a task that keeps nothing there."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from uuid import UUID

from prefect import Flow, Task, flow, get_client, get_run_logger, runtime, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.events import emit_event
from prefect.states import Failed
from prefect.utilities.annotations import opaque

from churn.errors import ChurnError, TransientError, UnreachableError
from churn.operations.schedule import plain_utc
from churn.progress import LOGGER, log_progress
from churn.project import Project
from churn.runs.job import Job, JobKind
from churn.runs.summary import explain_failure
from churn.steps import Step, running_steps_with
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


def churn_flow(name: str, verb: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Make a flow whose first parameter is `project`, and whose failures are short messages."""

    def make_flow(story: Callable[P, R]) -> Flow[P, R]:
        @wraps(story)
        def tell(*args: P.args, **kwargs: P.kwargs) -> R:
            if runtime.deployment.id:
                # A worker starts the flow without the command line, which would have done this.
                os.umask(0o077)
                LOGGER.setLevel(logging.INFO)
            try:
                with (
                    _explained(),
                    liveness.alive(_project_folder(), runtime.flow_run.id),
                    running_steps_with(_run_as_task),
                ):
                    return story(*args, **kwargs)
            except ChurnError as error:
                get_run_logger().error("%s", str(error))
                # Callers still get the error raised, but the UI gets no traceback.
                return cast(R, Failed(message=str(error), data=error))

        return flow(name=name, flow_run_name=lambda: _run_name(verb), persist_result=False)(tell)

    return make_flow


class FlowJob(Job):
    """A job that, however it ends, gives its summary to Prefect."""

    def __init__(self, project: Project, kind: JobKind) -> None:
        super().__init__(project, kind, runtime.flow_run.id)

    def report_killed(self, flow_run_ids: list[str]) -> None:
        for flow_run_id in flow_run_ids:
            with get_client(sync_client=True) as client:
                liveness.mark_crashed(client, UUID(flow_run_id))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            super().__exit__(kind, error, traceback)
        finally:
            try:
                publish_summary(self)
            except Exception as obstacle:
                # This must not fail a run that has published, or hide a failure's cause.
                cause = explain_failure(obstacle, self.project.folder)
                log_progress(f"Prefect didn't get the summary. {cause}")
        if error is None:
            get_run_logger().info(self.summary.outcome)


def _run_as_task(step: Step[..., Any]) -> Callable[..., Any]:
    # Prefect would otherwise search every field of the model and the settings for futures.
    return lambda *args, **kwargs: as_task(step)(
        *map(opaque, args), **{name: opaque(value) for name, value in kwargs.items()}
    )


def as_task(step: Step[..., Any]) -> Task[..., Any]:
    """Make a task. It may be tried again after a transient fault, and never after bad data."""

    @wraps(step.function)
    def attempt(*args: Any, **kwargs: Any) -> Any:
        with _explained():
            return step.function(*args, **kwargs)

    return task(
        name=step.name,
        task_run_name=step.name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS) if step.retry else 0,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_should_retry,
    )(attempt)


@contextmanager
def _explained() -> Iterator[None]:
    """Reword any error, since Prefect stores whatever an exception says."""
    try:
        yield
    except Exception as error:
        raise explain_failure(error, _project_folder()) from None


def _project_folder() -> Path:
    return Path(runtime.flow_run.parameters["project"]).resolve()


def scheduled_time() -> datetime | None:
    """Return when a deployment's run was due. One that was brought forward is due now."""
    if not runtime.deployment.id:
        return None
    return min(plain_utc(runtime.flow_run.scheduled_start_time), datetime.now(UTC))


def _run_name(verb: str) -> str:
    given = runtime.flow_run.parameters
    if "first" in given:
        return f"{verb} {given['first']} to {given['last']}"
    zone = None
    with suppress(Exception):
        zone = Project(_project_folder()).zone
    day = given.get("as_of") or (scheduled_time() or datetime.now(UTC)).astimezone(zone).date()
    return f"{verb} {day}"


def _should_retry(_task: Any, attempt: TaskRun, state: State[Any]) -> bool:
    error, now = state.data, datetime.now(UTC)
    if not isinstance(error, TransientError):
        return False
    if not runtime.deployment.id:
        waited = now - (attempt.start_time or now)
        never_answered = isinstance(error, UnreachableError) and waited > PATIENCE_WITH_A_URL
        if never_answered or attempt.run_count > RETRIES_IN_A_SHELL:
            return False
    log_progress("The database isn't answering. Trying again.")
    return True


def _keep_the_log_readable(record: logging.LogRecord) -> bool:
    """Show an expected failure as its message, and leave tasks' states to the UI's graph."""
    if record.exc_info and isinstance(error := record.exc_info[1], ChurnError):
        record.msg, record.args, record.exc_info = "%s", (str(error),), None
    return not str(record.msg).startswith("Finished in state")


class _ToPrefect(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if runtime.flow_run.id:
            get_run_logger().info(record.getMessage())


logging.getLogger("prefect.task_runs").addFilter(_keep_the_log_readable)
LOGGER.addHandler(_ToPrefect())


def waiver_of(accept: list[str] | None, because: str, by: str) -> Waiver:
    return Waiver(tuple(accept or ()), because, by or "an operator in the Prefect UI")


DEADLINE_MISSED = "churn.deadline.missed"
CHALLENGER_REFUSED = "churn.challenger.refused"
ALERT_TESTED = "churn.alert.tested"


def emit_alert_event(event: str, subject: str, body: str) -> None:
    resource = {"prefect.resource.id": "churn.project"}
    emit_event(event, resource=resource, payload={"subject": subject, "body": body})
