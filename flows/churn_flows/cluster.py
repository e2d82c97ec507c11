"""Spreads a run's batches over a Dask cluster. Customers' rows travel by the shared folder."""

from collections.abc import Iterable
from contextvars import Context, copy_context
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from churn.errors import ChurnError
from churn.jobs import spreading
from churn.jobs.run import Run
from churn_flows.steps import step

CONNECT_SECONDS = 30
PARTS_FOR_EACH_THREAD = 2


def _work_on_part(work_file: Path, part: Path) -> tuple[Path, Path]:
    if not work_file.exists():
        raise ChurnError(
            f"A Dask worker can't see {work_file.parent}.",
            "Mount the project folder at the same path on every worker, for the same user.",
        )
    return spreading.work_on_part(work_file, part)


check_and_score_part = step("Check and score a part", _work_on_part)


def use_cluster_if_named(run: Run) -> None:
    if run.project.settings.cluster.scheduler:
        # Parts are submitted as the flow's own tasks. From inside a task, Prefect would send that
        # task's parameters to the workers too: the open run, the model and the churn events.
        run.spread = partial(_on_cluster, run, copy_context())


def _on_cluster(
    run: Run, flow: Context, work: spreading.Work, batches: Iterable[pa.Table]
) -> spreading.Results:
    try:
        from distributed import KilledWorker
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise ChurnError(
            "churn.toml names a Dask scheduler, and prefect-dask isn't installed.",
            "Install this package with its dask extra, or remove scheduler under [cluster].",
        ) from None

    settings = run.project.settings.cluster
    options = {"timeout": CONNECT_SECONDS}
    with DaskTaskRunner(address=settings.scheduler, client_kwargs=options) as runner:
        threads = _count_threads(runner, str(settings.scheduler))
        run.say(f"Using the Dask cluster's {threads} worker threads")
        work_file = spreading.save(work, run.folder)
        # Each result is asked for: a task that is only waited on can fail without a word.
        finished = spreading.in_order(
            lambda part: flow.run(
                runner.submit, check_and_score_part, {"work_file": work_file, "part": part}
            ),
            spreading.save_parts(batches, run.folder, settings.part_rows),
            ahead=PARTS_FOR_EACH_THREAD * threads,
        )
        try:
            for part, results in finished:
                yield from spreading.collect(part, results)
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
