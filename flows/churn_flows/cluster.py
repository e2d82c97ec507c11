"""Spreads a run's batches over a Dask cluster. Customers' rows travel by the shared folder."""

from collections.abc import Iterable
from contextvars import Context, copy_context
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from churn.errors import ChurnError
from churn.ingestion import executors
from churn.ingestion.executors import Executor, in_threads
from churn.progress import log_progress
from churn.project import Project
from churn.runs.run import Run
from churn.settings.tables import ClusterSettings
from churn.steps import Step
from churn_flows.jobs import as_task

CONNECT_SECONDS = 30
PARTS_FOR_EACH_THREAD = 2


def _work_on_part(work_file: Path, part: Path) -> tuple[Path, Path]:
    if not work_file.exists():
        raise ChurnError(
            f"A Dask worker can't see {work_file.parent}.",
            "Mount the project folder at the same path on every worker, for the same user.",
        )
    return executors.work_on_part(work_file, part)


def executor_for(project: Project, run: Run) -> Executor:
    """Return what scores the batches: the Dask cluster if one is named, or else threads."""
    if not project.settings.cluster.scheduler:
        return in_threads
    # Parts are submitted as the flow's own tasks. From inside a task, Prefect would send that
    # task's parameters to the workers too: the open run, the model and the churn events.
    return partial(_on_cluster, project.settings.cluster, run.folder, copy_context())


def _on_cluster(
    settings: ClusterSettings,
    folder: Path,
    flow: Context,
    work: executors.Work,
    batches: Iterable[pa.Table],
) -> executors.Results:
    try:
        from distributed import KilledWorker
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise ChurnError(
            "churn.toml names a Dask scheduler, and prefect-dask isn't installed.",
            "Install this package with its dask extra, or remove scheduler under [cluster].",
        ) from None

    part_task = as_task(Step("Check and score a part", _work_on_part, retry=False))
    options = {"timeout": CONNECT_SECONDS}
    with DaskTaskRunner(address=settings.scheduler, client_kwargs=options) as runner:
        threads = _count_threads(runner, str(settings.scheduler))
        log_progress(f"Using the Dask cluster's {threads} worker threads")
        work_file = executors.save(work, folder)
        # Each result is asked for: a task that is only waited on can fail without a word.
        finished = executors.in_order(
            lambda part: flow.run(runner.submit, part_task, {"work_file": work_file, "part": part}),
            executors.save_parts(batches, folder, settings.part_rows),
            ahead=PARTS_FOR_EACH_THREAD * threads,
        )
        try:
            for part, results in finished:
                yield from executors.collect(part, results)
        except KilledWorker:
            raise ChurnError(
                "Several Dask workers died on the same part.",
                "Give them more memory, or lower part_rows under [cluster] in churn.toml.",
            ) from None


def _count_threads(runner: Any, address: str) -> int:
    try:
        runner.client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except (OSError, ValueError):
        raise ChurnError(
            f"The Dask scheduler at {address} can't be reached, or has no workers.",
            "Start them, or remove scheduler under [cluster] in churn.toml to run on this machine.",
        ) from None
    return int(sum(runner.client.nthreads().values()))
