"""Time `churn score` as a whole process, in turn with the rival jobs, on enlarged Telco data."""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import psycopg

from timing import CHURN, DATA, RIVALS, Cost, bench, enlarged, measure, print_row

TELCO, ID, LABEL = DATA / "telco.csv", "customerID", "Churn"
PEERS = (sys.executable, RIVALS / "peers.py")


def trained_project(folder: Path) -> Path:
    """CHURN_BENCH_PROJECT names one that was trained on Telco before, to save the minute."""
    if ready := os.environ.get("CHURN_BENCH_PROJECT"):
        return Path(ready)
    measure(CHURN, "init", TELCO, "--id", ID, "--label", LABEL, "--project", folder)
    measure(CHURN, "train", "--project", folder)
    return folder


def copy_of(project: Path, folder: Path, url: str) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(project, folder)
    if url:
        measure(CHURN, "promote", "v1", "--project", folder, url=url)
    return folder


def score_night(project: Path, extract: Path, night: int, url: str, *accepted: str) -> Cost:
    """Two files take turns, so the job is told not to stop at content that it has seen."""
    as_of = ("--as-of", date.today() - timedelta(night))
    again = [*(f"--accept={check}" for check in ("unchanged", *accepted)), "--because=benchmark"]
    return measure(CHURN, "score", extract, *as_of, *again, "--project", project, url=url)


def settle(url: str) -> None:
    """Finish one job's writing, so that the next doesn't pay for it."""
    if url:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM")
            connection.execute("CHECKPOINT")
    os.sync()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--databases", nargs="+", default=["PostgreSQL", "SQLite"])
    parser.add_argument("--rivals", nargs="*", default=["expert"], choices=["expert", "usual"])
    arguments = parser.parse_args()
    with bench() as (scratch, postgres):
        files = [enlarged(TELCO, ID, LABEL, arguments.rows, night) for night in (0, 1)]
        trained = trained_project(scratch / "trained")
        for rival in arguments.rivals:
            measure(*PEERS, "fit", rival, scratch / rival, TELCO, ID, LABEL, "Yes")
        print_row("Database", "Job", "Median s", "Each run", "Peak GB", "Times ours", header=True)
        for database in arguments.databases:
            url = postgres.new_database() if database == "PostgreSQL" else ""
            project = copy_of(trained, scratch / "project", url)
            # Dated yesterday and today, so that each timed night is live and has its call list.
            score_night(project, files[0], 1, url)
            costs = defaultdict(list)
            for turn in range(1, arguments.rounds + 1):
                settle(url)
                costs["churn score"].append(score_night(project, files[turn % 2], 0, url))
                for rival in arguments.rivals:
                    settle(url)
                    theirs = url or f"sqlite:///{scratch / 'rival.db'}"
                    job = ("score", rival, scratch / rival, files[turn % 2], theirs)
                    costs[rival].append(measure(*PEERS, *job))
            ours = median(cost.seconds for cost in costs["churn score"])
            for job, runs in costs.items():
                seconds = median(cost.seconds for cost in runs)
                each = ", ".join(f"{cost.seconds:.1f}" for cost in runs)
                peak = max(cost.gigabytes for cost in runs)
                print_row(
                    database, job, f"{seconds:.1f}", each, f"{peak:.2f}", f"{seconds / ours:.2f}"
                )


if __name__ == "__main__":
    main()
