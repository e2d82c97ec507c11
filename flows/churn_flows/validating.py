"""The flow that runs the checks of training and scoring, and changes nothing."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from churn.ingestion.arrivals import Purpose, purposes_of, receive_extract
from churn.ingestion.project_history import read_history
from churn.model.champion import has_champion, load_champion
from churn.project import Project
from churn.runs.summary import Outcome, Summary
from churn.scoring.gate import check_scores, check_without_model, previous_nights
from churn.scoring.scored_extract import score_night
from churn.steps import step
from churn.training.comparability import CurrentChampion, load_champion_if_usable
from churn.training.training_data import (
    TrainingData,
    build_training_set,
    receive_training_data,
    why_training_waits,
)
from churn.validation.checks import Check, Waiver
from churn_flows.jobs import FlowJob, churn_flow
from churn_flows.parameters import AsOf, File, ProjectFolder


@churn_flow("validation", "validate")
def validate_extracts(
    project: ProjectFolder,
    file: File = None,
    as_of: AsOf = None,
    purpose: Annotated[
        Purpose | None, Field(description="Run only the checks of this job.")
    ] = None,
) -> Summary:
    """Run the checks that training and scoring would run."""
    opened, waiver, found = Project(project), Waiver(), Summary()
    with FlowJob(opened, "validate") as job:
        purposes = [purpose] if purpose else purposes_of(opened, file)
        if "training" in purposes:
            current = load_champion_if_usable(opened)
            data = receive_training_data(opened, file, as_of)
            if not _note_if_immature(data, current):
                found += build_training_set(opened, data, current.version, waiver).summary
        if "scoring" in purposes:
            extract = receive_extract(opened, file, as_of)
            if has_champion(opened):
                champion, history = load_champion(opened), read_history(opened)
                scored = score_night(
                    opened, job.scratch_folder(), extract, champion, history, waiver
                )
                found += check_scores(
                    scored, previous_nights(opened, scored, history), waiver
                ).summary
            else:
                found += check_without_model(opened, extract)
        _count_checks(purposes, found.checks)
    return job.summary


@step("Look for mature dates")
def _note_if_immature(data: TrainingData, champion: CurrentChampion) -> Summary | None:
    immature = why_training_waits(data, champion.version)
    return Summary(notes=[f"Nothing would be trained. {immature.problem}"]) if immature else None


@step("Count the checks")
def _count_checks(purposes: Sequence[Purpose], checks: Sequence[Check]) -> Outcome:
    warned = sum(check.outcome == "warning" for check in checks)
    return Outcome(
        f"Valid for {' and '.join(purposes)}: {len(checks)} checks, none failed, "
        f"{warned} with a warning."
    )
