import json
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest
from distributed import Client

from servers import free_port, wait_until
from workspace import days_ago

RUN = "SELECT customer_id, churn_probability, risk_rank, reason_1, reason_3 FROM churn_scores"
UNSCORED = "SELECT customer_id, source_row, reason FROM churn_unscored"
CHECKS = "SELECT checks FROM _churn_runs ORDER BY run_id DESC LIMIT 1"


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes, with no dashboard."""
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *quiet]
            process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--host", address)
        worker = ("worker", address, "--host", "127.0.0.1", "--no-nanny", "--nthreads", "1")
        workers = {name: start(*worker, "--name", name) for name in ("first", "second")}
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield address, client, workers


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(trained, company, cluster):
    address, client, workers = cluster
    rows = company.extract(days_ago(0)).to_pandas()
    # A repeat and a conflict, each far from its twin.
    rows = pd.concat([rows, rows.iloc[[0]], rows.iloc[[1]].assign(tenure=99)], ignore_index=True)
    (trained.folder / "parts").mkdir()
    for number, part in rows.groupby(rows.index // 150):
        part.to_parquet(trained.folder / "parts" / f"{number:02d}.parquet", index=False)
    trained.score("parts")
    local = [sorted(trained.sql(query)) for query in (RUN, UNSCORED)]
    local_checks = json.loads(trained.value(CHECKS))

    trained.configure("cluster", scheduler=address, part_rows=100)
    scoring = trained.fork("score", "parts", "--accept", "unchanged", "--because", "to compare")
    wait_until(lambda: scoring.returncode is not None or any(client.call_stack().values()))
    assert scoring.returncode is None, scoring.output()
    busy = wait_until(lambda: [worker for worker, keys in client.call_stack().items() if keys])[0]
    workers[client.scheduler_info()["workers"][busy]["name"]].kill()
    output = scoring.output(timeout=240)

    assert scoring.returncode == 0 and "Dask cluster's 2 worker threads" in output, output
    assert [sorted(trained.sql(query)) for query in (RUN, UNSCORED)] == local
    assert len(local[1]) == 3
    checks = json.loads(trained.value(CHECKS))
    assert [check for check in checks if check in local_checks] == local_checks
    assert not list((trained.folder / "work").iterdir())


def test_an_unreachable_scheduler_is_named(trained, monkeypatch):
    monkeypatch.setattr("churn_flows.cluster.CONNECT_SECONDS", 1)
    trained.configure("cluster", scheduler=f"tcp://127.0.0.1:{free_port()}")
    assert "Dask scheduler at tcp://127.0.0.1" in trained.refused("score")
