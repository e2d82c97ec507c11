"""Kills the scoring job at random moments while a reader polls, and counts what went wrong.

Each job is the real `churn score`, forked from a process that has done the imports. A killed job's
date is tried again by the next one, with nothing done in between. After every few kills a job is
left to finish: it must succeed, and leave no debris.
"""

import argparse
import gc
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from churn.demo.company import ID, LABEL, Company
from forking import FORKS
from servers import NO_TELEMETRY, Postgres, free_port, running_prefect
from workspace import Workspace, days_ago

# In turn, so that a short run covers them too.
AIMS = ("load", "switch", "load", "switch", "anywhere", "load", "switch", "load", "switch", "load")
KILLS_BETWEEN_WHOLE_RUNS = 10

READ = sa.text("""
    SELECT min(as_of_date), max(as_of_date), count(*), sum(risk_rank), count(churn_probability),
        (SELECT rows_scored FROM churn_status), (SELECT max(as_of_date) FROM churn_call_list)
    FROM churn_scores
""")


def score(workspace, day, line):
    """The job. It only adds a report of when the load and the switch begin and end."""
    from churn_flows import scoring

    gc.freeze()

    def report(name, phase):
        step = getattr(scoring, name)
        work = step.function

        def reporting(*args, **kwargs):
            line.send((phase, time.monotonic()))
            result = work(*args, **kwargs)
            line.send((f"after the {phase}", time.monotonic()))
            return result

        setattr(scoring, name, replace(step, function=reporting))

    report("stage_scores", "load")
    report("publish_night", "switch")
    workspace.churn("score", "tonight.parquet", "--as-of", day)


class Trials:
    def __init__(self, workspace, customers, rows, seed):
        self.workspace, self.customers, self.rows = workspace, customers, rows
        self.random = random.Random(seed)
        self.day = days_ago(300)
        # Every date has a number of customers of its own, so a mixed read can't pass for whole.
        self.sizes = {}
        self.seconds = {}
        self.writing = threading.Event()
        self.kills = Counter()
        self.counts = Counter(reads=0, bad_reads=0, lost_runs=0, manual_repairs=0, debris=0)

    def run(self, kills):
        self.finish_a_run()
        done = threading.Event()
        reader = threading.Thread(target=self.poll, args=(done,))
        reader.start()
        try:
            while (killed := self.kills.total()) < kills and not self.counts["manual_repairs"]:
                self.job(AIMS[killed % len(AIMS)])
                if self.kills.total() == kills or (killed + 1) % KILLS_BETWEEN_WHOLE_RUNS == 0:
                    self.finish_a_run()
        finally:
            done.set()
            reader.join()
        query = "SELECT as_of_date, count(*) FROM churn_score_history GROUP BY 1"
        history = {str(day): count for day, count in self.workspace.sql(query)}
        self.counts["lost_runs"] += sum(history.get(day) != n for day, n in self.sizes.items())
        return {"kills": dict(self.kills), "dates": len(self.sizes), **self.counts}

    def job(self, aim):
        """Run one job, and kill it at a random moment of that phase, if one is given."""
        if str(self.day) in self.sizes and self.live_date() == str(self.day):
            self.day = date.fromordinal(self.day.toordinal() + 1)
        size = self.sizes.setdefault(str(self.day), self.rows + len(self.sizes))
        pq.write_table(self.customers[:size], self.workspace.folder / "tonight.parquet")
        line, its_end = FORKS.Pipe(duplex=False)
        job = FORKS.Process(target=score, args=(self.workspace, self.day, its_end))
        job.start()
        its_end.close()
        marks = {"before the load": time.monotonic()}
        if aim != "anywhere":
            listen(line, marks, until="load")
        self.writing.set()
        if aim:
            listen(line, marks, until="before the load" if aim == "anywhere" else aim)
            job.join(self.random.uniform(0, self.seconds[aim]))
            job.kill()
        job.join()
        listen(line, marks, until=None)
        if job.exitcode == -signal.SIGKILL:
            self.kills[list(marks)[-1]] += 1
        elif job.exitcode:
            self.counts["manual_repairs"] += 1
        else:
            self.seconds["anywhere"] = time.monotonic() - marks["before the load"]
        for phase in ("load", "switch"):
            if f"after the {phase}" in marks:
                self.seconds[phase] = marks[f"after the {phase}"] - marks[phase]
        if self.live_date() != str(self.day) and "after the switch" in marks:
            self.counts["lost_runs"] += 1
        self.writing.clear()

    def finish_a_run(self):
        self.job(None)
        project = self.workspace
        published = project.value("SELECT count(*) FROM _churn_runs WHERE status = 'published'")
        tables = sa.inspect(project.engine()).get_table_names()
        self.counts["debris"] += (
            abs(sum(name.startswith("_churn_rows_") for name in tables) - published)
            + abs(len(list(project.folder.glob("snapshots/*"))) - published)
            + len(list(project.folder.glob("work/*")))
            + project.value("SELECT count(*) FROM _churn_runs WHERE status = 'running'")
        )

    def live_date(self):
        return str(self.workspace.value("SELECT as_of_date FROM churn_status"))

    def poll(self, done):
        newest = ""
        with self.workspace.engine().connect() as connection:
            while not done.wait(0.01):
                # Reading flat out all the time would starve the job.
                self.writing.wait(0.5)
                self.counts["reads"] += 1
                try:
                    first, last, count, ranks, scored, said, listed = connection.execute(READ).one()
                except sa.exc.DBAPIError as error:
                    print(error, file=sys.stderr)
                    self.counts["bad_reads"] += 1
                    continue
                finally:
                    connection.rollback()
                whole = (
                    first == last
                    and listed in (None, last)
                    and count == scored == said == self.sizes.get(str(last))
                    and ranks == count * (count + 1) // 2
                )
                self.counts["bad_reads"] += not whole
                self.counts["lost_runs"] += str(last) < newest
                newest = str(last)


def listen(line, marks, until):
    while until not in marks:
        try:
            marks.update([line.recv()])
        except EOFError:
            return


def many_customers(company, rows):
    some = company.extract(days_ago(300))
    table = some.take([place % len(some) for place in range(rows)])
    ids = pa.array([f"C{place:08d}" for place in range(rows)])
    return table.set_column(table.column_names.index(ID), ID, ids)


def train(folder, company):
    folder.mkdir()
    project = Workspace(folder)
    labelled = project.write(company.labelled(days_ago(400)), "labelled.csv")
    for command in (("init", labelled, "--id", ID, "--label", LABEL), ("train",)):
        process = project.spawn(*command)
        output = process.communicate()[0]
        assert process.returncode == 0, output
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="on each database")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    parser.add_argument("--trained", type=Path, help="a project trained on the simulated company")
    options = parser.parse_args()
    company, faults = Company(2000, start=days_ago(500), days=600), 0
    customers = many_customers(company, options.rows + 3 * options.kills + 10)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="churn-faults-")))
        os.environ.update(NO_TELEMETRY, PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
        if not os.environ.get("PREFECT_API_URL"):
            url = stack.enter_context(running_prefect(scratch / "prefect", free_port()))
            os.environ.update(PREFECT_API_URL=url, PREFECT_HOME=str(scratch / "prefect"))
        trained = options.trained or train(scratch / "trained", company)
        for engine in [options.only] if options.only else ["sqlite", "postgresql"]:
            project = Workspace(shutil.copytree(trained, scratch / engine))
            # So that these old dates get call lists too.
            project.configure("schedule", stale_after_hours=24 * 365)
            if engine == "postgresql":
                project.url = stack.enter_context(Postgres()).new_database()
                project.churn("promote", "v1")
            started = time.monotonic()
            result = Trials(project, customers, options.rows, options.seed).run(options.kills)
            seconds = round(time.monotonic() - started)
            print(json.dumps({"database": engine, **result, "seconds": seconds}), flush=True)
            faults += sum(result[n] for n in ("bad_reads", "lost_runs", "manual_repairs", "debris"))
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
