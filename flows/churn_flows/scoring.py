"""The nightly flow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime

from prefect import runtime
from prefect.context import FlowRunContext

from churn.errors import ChurnError, TransientError
from churn.ingestion.arrivals import is_dated, newest_delivery, receive_extract
from churn.ingestion.project_history import keep_events, read_history
from churn.model.champion import has_champion, load_champion
from churn.operations.missed_nights import dates_to_catch_up, record_since_last_run
from churn.operations.pruning import prune_history
from churn.project import Project
from churn.runs.summary import Summary
from churn.scoring.gate import check_scores, previous_nights
from churn.scoring.publication import (
    finish_pending_erasure,
    publish_night,
    record_unchanged,
    stage_scores,
)
from churn.scoring.realised_performance import measure_past_scores
from churn.scoring.scored_extract import is_unchanged, score_night
from churn_flows.cluster import executor_for
from churn_flows.jobs import FlowJob, churn_flow, scheduled_time, waiver_of
from churn_flows.parameters import Accept, AsOf, Because, By, File, ProjectFolder
from churn_flows.training import train_model


@churn_flow("nightly-scoring", "score")
def score_customers(
    project: ProjectFolder,
    file: File = None,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    by: By = "",
) -> Summary:
    """Score the whole customer base and make the result live."""
    opened, waiver = Project(project), waiver_of(accept, because, by)
    with _catching_up(opened, file, as_of) as day, FlowJob(opened, "score") as job:
        extract = receive_extract(opened, file, day, scheduled_time())
        _train_if_there_is_no_model(opened)
        run = job.start_run(extract.as_of)
        finish_pending_erasure(opened)
        champion, history = load_champion(opened), read_history(opened)
        scored = score_night(
            opened, run.folder, extract, champion, history, waiver, executor_for(opened, run)
        )
        previous = previous_nights(opened, scored, history)
        if is_unchanged(scored, previous.same_date, waiver):
            record_unchanged(opened, run, scored)
        else:
            # No reader sees a staged run, so loading needn't wait for the checks.
            with stage_scores.in_background(opened, run, scored) as staging:
                approved = check_scores(scored, previous, waiver)
            publish_night(opened, approved, staging.result(), history)
        keep_events(opened, run, history)
        measure_past_scores(opened, history)
        prune_history(opened, history)
    return job.summary


def _train_if_there_is_no_model(project: Project) -> None:
    # A new project's first scheduled night may well come before its first weekly training.
    if runtime.deployment.id and not has_champion(project):
        train_model(str(project.folder))


@contextmanager
def _catching_up(project: Project, file: str | None, as_of: date | None) -> Iterator[date | None]:
    """Yield the date to score. After a deployment's own night, score the nights that it missed."""
    if (due := scheduled_time()) is None or file or as_of:
        yield as_of
        return
    context = FlowRunContext.get()
    from_schedule = context and context.flow_run and context.flow_run.auto_scheduled
    keeps_its_date = is_dated(project) and not from_schedule
    record_since_last_run(project, due if keeps_its_date else datetime.now(UTC))
    try:
        # After a pause, a late run must not put an old date live ahead of the newest.
        yield newest_delivery(project, due) if from_schedule else None
    except ChurnError as error:
        # Tonight's file may be missing or bad while those of the missed nights are fine.
        if not isinstance(error, TransientError):
            _score_missed_nights(project)
        raise
    _score_missed_nights(project)


def _score_missed_nights(project: Project) -> None:
    # Each date is a flow run of its own, which reports its own failure.
    with suppress(ChurnError):
        for day in dates_to_catch_up(project):
            with suppress(ChurnError):
                score_customers(str(project.folder), as_of=day)
