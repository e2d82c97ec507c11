"""Save a small project as a release makes it, on SQLite and on PostgreSQL, for the upgrade tests.

With that release installed, and from this checkout:

    PYTHONPATH=tests python tests/upgrades/save_release.py format-1

Each zip file holds the project folder, what its views and `explain` showed, and the company's
later files. The customers are simulated.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

from churn.demo.company import ID, Company
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver
from servers import NO_TELEMETRY, Postgres, free_port, postgres_programs, running_prefect
from workspace import Workspace

RELEASED = Path(__file__).parent / "released"
START = date(2026, 1, 5)
NIGHTS = [START + timedelta(weeks=week) for week in (16, 17, 22, 23)]
NEXT_NIGHT = NIGHTS[-1] + timedelta(weeks=1)
VIEWS = """
    churn_scores churn_call_list churn_segments churn_campaign_effect churn_score_history
    churn_unscored churn_status churn_drift churn_model_performance churn_contacts churn_opt_outs
    my_riskiest
""".split()  # noqa: SIM905


def read_views(project):
    """Return each view's rows as text, by column."""
    views = {}
    with project.engine().connect() as connection:
        if project.url:
            connection.exec_driver_sql("SET TIME ZONE 'UTC'")
        for view in VIEWS:
            rows = connection.exec_driver_sql(f"SELECT * FROM {view}").mappings()
            views[view] = [{name: shown(value) for name, value in row.items()} for row in rows]
    return views


def shown(value):
    # The last digits of a sum depend on the order in which the database adds.
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def build(project):
    company = Company(800, start=START, daily_hazard=0.002, price_rise_effect=4, linger_days=5)
    deliver(company, project.folder, [START + timedelta(weeks=week) for week in range(0, 16, 2)])
    project.churn("init", EXTRACTS, "--id", ID, "--events", EVENTS)
    # So that the views show the same whenever they are read.
    project.configure("schedule", timezone="UTC", stale_after_hours=1_000_000)
    project.configure("outcomes", change_features="on", change_days=14, segment="Contract")
    project.configure("retention", capacity=40, control_share=0.3, value="MonthlyCharges")
    project.configure("retention", carry=["Contract", "tenure"])
    project.churn("train")
    project.sql("CREATE VIEW my_riskiest AS SELECT * FROM churn_scores WHERE risk_rank <= 5")
    for night in NIGHTS:
        deliver(company, project.folder, [night])
        if night == NIGHTS[2]:
            project.configure("model", network="plain", epochs=6)
            project.churn("train")
            project.churn("promote", "v2", "--because", "to have two models")
        project.churn("score", "--as-of", night)
        listed = project.sql("SELECT customer_id FROM churn_call_list ORDER BY priority")
        first, *called = [id for (id,) in listed[:12]]
        project.sql("INSERT INTO churn_opt_outs VALUES (:id, :day, 'asked')", id=first, day=night)
        for id in called:
            insert = "INSERT INTO churn_contacts VALUES (:id, :day, 'team', 'phone', NULL)"
            project.sql(insert, id=id, day=night)
    project.churn("backfill", "--from", START, "--to", START)
    erased = called[0]
    project.churn("erase", erased)
    project.churn("export", "call-list")
    [(explained,)] = project.sql(
        "SELECT customer_id FROM churn_score_history WHERE as_of_date = :day AND risk_rank = 3",
        day=NIGHTS[1],
    )
    facts = {
        "views": read_views(project),
        "erased": erased,
        "explained": [explained, str(NIGHTS[1])],
        "explanation": project.churn("explain", explained, "--as-of", NIGHTS[1]),
        "next_night": str(NEXT_NIGHT),
    }
    shutil.rmtree(project.folder / "inbox")
    deliver(company, project.folder, NIGHTS[-1:])
    deliver(company, project.folder.parent / "later", [NEXT_NIGHT])
    return facts


def main(name):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Postgres() as postgres,
        running_prefect(Path(scratch, "prefect"), free_port()) as api,
        mock.patch("getpass.getuser", return_value="operator"),
        mock.patch("socket.gethostname", return_value="localhost"),
    ):
        os.environ.update(NO_TELEMETRY, PREFECT_API_URL=api, PREFECT_HOME=scratch)
        for database, url in {"sqlite": None, "postgresql": postgres.new_database()}.items():
            project = Workspace(Path(scratch, database, "project"), url)
            project.folder.mkdir(parents=True)
            saved = project.folder.parent
            (saved / "expected.json").write_text(json.dumps(build(project)))
            if url:
                dump = [postgres_programs() / "pg_dump", "--no-owner", "-f", saved / "dump.sql"]
                subprocess.run([*dump, url], check=True)
            shutil.make_archive(RELEASED / f"{name}-{database}", "zip", saved)


if __name__ == "__main__":
    main(sys.argv[1])
