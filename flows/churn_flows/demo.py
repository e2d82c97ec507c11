"""`churn demo`: the real commands, on a simulated company."""

import shlex
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

from churn.database import overview
from churn.demo.company import ID
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver, demo_company, weekly
from churn.demo.folder import replacing_last_demo
from churn.drafting.init import EventHints, InitOptions, Tables, start_project
from churn.extracts.dated_paths import dated_path
from churn.project import Project
from churn_flows.prefect_server import choose_server
from churn_flows.terminal import show, show_records, show_summary

# Long enough ago that the first night's outcomes are known by today.
FIRST_NIGHT = timedelta(weeks=6)
TODAYS_EXTRACT = "inbox/customers.csv"
SETTINGS: Tables = {
    "database": {"sqlite_only": True},
    "sources": {"scoring": TODAYS_EXTRACT},
    "outcomes": {"max_rows": 20_000},
}


def run_demo(folder: Path) -> None:
    with replacing_last_demo(folder):
        _run_commands(folder)


def _run_commands(folder: Path) -> None:
    today = date.today()
    first_night = today - FIRST_NIGHT
    show("1. Simulating a telecom company: a year of weekly extracts, and who left when.")
    deliver(demo_company(today), folder, weekly(today - timedelta(364), today))
    shutil.copy(folder / dated_path(EXTRACTS, today), folder / TODAYS_EXTRACT)

    show("\n2. churn init")
    request = InitOptions(folder / EXTRACTS, ID, events=EventHints(folder / EVENTS))
    for line in start_project(folder, request, SETTINGS):
        show(line)
    project = Project(folder)
    choose_server(project)
    from churn_flows.scoring import score_customers
    from churn_flows.training import train_model

    show(f"\n3. churn train, with what was known on {first_night}")
    show_summary(train_model(str(project.folder), as_of=first_night))
    show(f"\n4. churn score, on {first_night}")
    show_summary(
        score_customers(str(project.folder), dated_path(EXTRACTS, first_night), first_night)
    )
    show("\n5. churn score, today. The outcomes of the first night are known by now.")
    show_summary(score_customers(str(project.folder)))

    show("\nThe riskiest customers. They are simulated, so no figure here is real accuracy.\n")
    show_records(overview.riskiest(project.database))
    show(f"\nTo get them yourself, open {folder / 'churn.db'} in any SQLite client and run:\n")
    show(overview.RISKIEST + ";")
    command = "churn" if shutil.which("churn") else shlex.quote(sys.argv[0])
    show("\nTo see these runs in the Prefect UI, run this and open the address that it prints:\n")
    show(f"{command} serve --project {shlex.quote(str(folder))}")
