"""The flow that scores past dates from their snapshots."""

from datetime import date
from typing import Annotated

from pydantic import Field

from churn.errors import ChurnError, PassingError
from churn.jobs.run import Summary
from churn.nightly.backfill import extracts_to_backfill
from churn.nightly.champion import require_champion
from churn.project import Project
from churn_flows.parameters import Accept, Because, By, ProjectFolder
from churn_flows.scoring import score_and_publish
from churn_flows.steps import job, step, tracked_run, waiver_of

find_snapshots = step("Find the snapshots", extracts_to_backfill, retry=True)


@job("backfill", "backfill")
def backfill_scores(
    project: ProjectFolder,
    first: Annotated[date, Field(description="The first date to score.")],
    last: Annotated[date, Field(description="The last date to score.")],
    accept: Accept = None,
    because: Because = "",
    by: By = "",
) -> Summary:
    """Add past dates to the score history. The live scores stay as they are."""
    opened, waiver = Project(project), waiver_of(accept, because, by)
    extracts = find_snapshots(opened, first, last)
    require_champion(opened)
    refused = {}
    for extract in extracts:
        try:
            # A run for each date, so that tonight's run never waits for more than one.
            with tracked_run(opened, "backfill") as run:
                score_and_publish(run, extract, waiver)
        except PassingError:
            raise
        except ChurnError as error:
            refused[str(extract.as_of)] = error
    outcome = f"Backfilled {len(extracts) - len(refused)} dates that had no published scores."
    if refused:
        reason = next(iter(refused.values()))
        raise ChurnError(f"{outcome} Refused {', '.join(refused)}.\n{reason.problem}", reason.fix)
    return Summary("churn backfill", outcome)
