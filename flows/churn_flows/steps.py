"""What every flow is built from: tasks that keep nothing in Prefect, and a tracked run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger, runtime, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from churn.errors import PassingError
from churn.jobs.run import Run, RunKind
from churn.progress import paced, say
from churn.project import Project
from churn.validation.checks import Waiver
from churn_flows.artifacts import publish_summary

P = ParamSpec("P")
R = TypeVar("R")

RETRY_SECONDS = [1.0, 4.0, 10.0]


def step(name: str, work: Callable[P, R], *, retry: bool = False) -> Task[P, R]:
    """Make a task. With `retry` it is tried again after a passing fault, never after bad data."""
    return task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS) if retry else 0,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(work)


def _may_pass(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, PassingError)


begin = step("Wait for other runs", Run.begin, retry=True)


@contextmanager
def tracked_run(project: Project, kind: RunKind) -> Iterator[Run]:
    """A run that reports its progress and, however it ends, its summary to Prefect."""
    in_prefect = get_run_logger()
    run = Run(project, kind, paced(in_prefect.info, say), runtime.flow_run.id)
    try:
        with run:
            yield run
    finally:
        publish_summary(run)
    in_prefect.info(run.summary.outcome)


def waiver_of(accept: list[str] | None, because: str, by: str) -> Waiver:
    return Waiver(tuple(accept or ()), because, by or "an operator in the Prefect UI")
