"""The flow that runs the checks and changes nothing."""

from typing import Annotated

from pydantic import Field

from churn.jobs import arrivals
from churn.jobs.run import Summary
from churn.nightly.dry_run import check_for_scoring
from churn.project import Project
from churn.validation.checks import Waiver
from churn.weekly.labelled import rehearse_training
from churn_flows.parameters import AsOf, File, ProjectFolder
from churn_flows.steps import job, step, tracked_run

choose_purposes = step("Choose the suites", arrivals.purposes_of)
validate_for_training = step("Validate for training", rehearse_training, retry=True)
validate_for_scoring = step("Validate for scoring", check_for_scoring, retry=True)


@job("validation", "validate")
def validate_extracts(
    project: ProjectFolder,
    file: File = None,
    as_of: AsOf = None,
    purpose: Annotated[
        arrivals.Purpose | None, Field(description="Run only the checks of this job.")
    ] = None,
) -> Summary:
    """Run the checks that training and scoring would run."""
    with tracked_run(Project(project), "validate") as run:
        purposes = [purpose] if purpose else choose_purposes(run.project, file)
        if "training" in purposes:
            validate_for_training(run, arrivals.training_extract(run.project, file, as_of))
        if "scoring" in purposes:
            validate_for_scoring(run, arrivals.scoring_extract(run.project, file, as_of), Waiver())
        warnings = sum(check.outcome == "warning" for check in run.summary.checks)
        run.summary.outcome = (
            f"Valid for {' and '.join(purposes)}: {len(run.summary.checks)} checks, "
            f"none failed, {warnings} with a warning."
        )
    return run.summary
