"""Plays a simulated company's nights through a real project, without Prefect."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from churn.extracts.frame_source import FrameSource
from churn.ingestion.arrivals import receive_extract
from churn.ingestion.project_history import read_history
from churn.model.champion import load_champion
from churn.project import Project
from churn.runs.summary import ChecksFailedError
from churn.scoring.gate import check_scores, previous_nights
from churn.scoring.ranking import read_as_stored
from churn.scoring.scored_extract import score_night
from churn.scratch import scratch_folder
from churn.validation.checks import Waiver
from nights.companies import ID
from workspace import Workspace

QUICK = {"network": "plain", "epochs": 8, "batch_size": 128, "learning_rate": 0.01}


def start_project(folder, company, model=QUICK):
    folder.mkdir(parents=True, exist_ok=True)
    project = Workspace(folder)
    labelled = project.write(company.labelled(), "labelled.csv")
    project.churn("init", labelled, "--id", ID, "--label", "churned", "--as-of", company.today)
    project.configure("model", **model)
    project.train()
    return project


def deliver_events(project, company):
    if company.has_events:
        project.write(pd.DataFrame(company.events, columns=[ID, "left"]), "events.csv")
        project.configure("sources", events="events.csv")
        project.configure("outcomes", id=ID, date="left")


@dataclass
class Verdict:
    failed: list
    warnings: list
    # The 100 riskiest, whether or not the night is refused.
    calls: set


def try_night(workspace, rows, as_of):
    """Run the night's steps up to its gate, as `churn validate` does."""
    project, waiver = Project(workspace.folder), Waiver()
    extract, history = receive_extract(project, FrameSource(rows), as_of), read_history(project)
    with scratch_folder(project.work) as folder:
        scored = score_night(project, folder, extract, load_champion(project), history, waiver)
        ranked = pa.table(read_as_stored(scored.ranking.scores)).sort_by("risk_rank")
        try:
            checks = check_scores(scored, previous_nights(project, scored, history), waiver).checks
        except ChecksFailedError as error:
            checks = error.summary.checks
    failed, warnings = ([c for c in checks if c.outcome == kind] for kind in ("failed", "warning"))
    return Verdict(failed, warnings, set(ranked["customer_id"][:100].to_pylist()))
