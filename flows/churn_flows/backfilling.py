"""The flow that scores past dates from their snapshots."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Annotated

from pydantic import Field

from churn.errors import ChurnError, TransientError
from churn.ingestion.project_history import extracts_to_backfill, read_history
from churn.model.champion import load_champion
from churn.project import Project
from churn.runs.summary import Summary
from churn.scoring.gate import check_scores, previous_runs
from churn.scoring.publication import (
    finish_pending_erasure,
    publish_scores,
    record_unchanged,
    stage_scores,
)
from churn.scoring.scored_extract import is_unchanged, score_extract
from churn.settings.retention import RetentionSettings
from churn_flows.cluster import executor_for
from churn_flows.jobs import FlowJob, churn_flow, waiver_of
from churn_flows.parameters import Accept, Because, By, ProjectFolder


@churn_flow("backfill", "backfill")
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
    extracts, refused = extracts_to_backfill(opened, first, last), dict[str, ChurnError]()
    champion = load_champion(opened)
    # The history shows no carried columns, and older snapshots may lack them.
    retention = RetentionSettings()
    for extract in extracts:
        # A run for each date, so that tonight's run never waits for more than one.
        with _noting_refusal(refused, extract.as_of), FlowJob(opened, "backfill") as job:
            run = job.start_run(extract.as_of)
            finish_pending_erasure(opened)
            history, executor = read_history(opened), executor_for(opened, run)
            scored = score_extract(
                opened, run.folder, extract, champion, history, retention, executor
            )
            previous = previous_runs(opened, scored, "backfill")
            if is_unchanged(scored, previous.same_date, waiver):
                record_unchanged(opened, run, scored)
            else:
                with stage_scores.in_background(opened, run, scored) as staging:
                    approved = check_scores(scored, previous, waiver)
                publish_scores(opened, approved, staging.result())
    outcome = f"Backfilled {len(extracts) - len(refused)} dates that had no published scores."
    if refused:
        reason = next(iter(refused.values()))
        raise ChurnError(f"{outcome} Refused {', '.join(refused)}.\n{reason.problem}", reason.fix)
    return Summary(outcome)


@contextmanager
def _noting_refusal(refused: dict[str, ChurnError], as_of: date) -> Iterator[None]:
    """Go on to the next date after bad data, but not after a fault of the database."""
    try:
        yield
    except TransientError:
        raise
    except ChurnError as error:
        refused[str(as_of)] = error
