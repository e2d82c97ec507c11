"""Marks the functions that are steps of a job. A flow runs each as a Prefect task."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Step(Generic[P, R]):
    name: str
    function: Callable[P, R]
    # Whether it is safe to try again after a transient fault.
    retry: bool

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = current_runner.get()(self)(*args, **kwargs)
        return result

    @contextmanager
    def in_background(self, *args: P.args, **kwargs: P.kwargs) -> Iterator[Future[R]]:
        """Run the step in a thread during the block, and wait for it however the block ends."""
        with ThreadPoolExecutor(1) as pool:
            yield pool.submit(copy_context().run, partial(self.__call__, *args, **kwargs))


# Returns the function that runs a step.
Runner = Callable[[Step[..., Any]], Callable[..., Any]]


def run_directly(step: Step[..., Any]) -> Callable[..., Any]:
    return step.function


current_runner: ContextVar[Runner] = ContextVar("runner", default=run_directly)


def step(name: str, *, retry: bool = False) -> Callable[[Callable[P, R]], Step[P, R]]:
    return lambda function: Step(name, function, retry)


@contextmanager
def running_steps_with(runner: Runner) -> Iterator[None]:
    token = current_runner.set(runner)
    try:
        yield
    finally:
        current_runner.reset(token)
