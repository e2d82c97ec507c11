"""The nightly flow."""

from contextlib import suppress
from datetime import UTC, date, datetime

from prefect import runtime
from prefect.context import FlowRunContext

from churn.database import registry
from churn.errors import ChurnError, PassingError
from churn.jobs import arrivals, past
from churn.jobs.arrivals import Extract
from churn.jobs.run import Run, Summary
from churn.nightly import champion, gate, hindsight, night, publication, ranking
from churn.operations import missed_nights, pruning, withdrawn
from churn.project import Project
from churn.validation.checks import Check, Waiver
from churn_flows.cluster import use_cluster_if_named
from churn_flows.parameters import Accept, AsOf, Because, By, File, ProjectFolder
from churn_flows.steps import begin, job, scheduled_time, step, tracked_run, waiver_of
from churn_flows.training import train_model


def _is_from_the_schedule() -> bool:
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.auto_scheduled)


def _record_missed_nights(project: Project) -> None:
    keeps_its_date = arrivals.is_dated(project.settings.sources.scoring)
    moment = scheduled_time()
    if _is_from_the_schedule() or not keeps_its_date:
        moment = datetime.now(UTC)
    missed_nights.record_since_last_run(project, moment)


def _receive(project: Project, file: str | None, as_of: date | None) -> Extract:
    if not runtime.deployment.id:
        return arrivals.scoring_extract(project, file, as_of)
    scheduled_for = scheduled_time()
    if _is_from_the_schedule() and not (file or as_of):
        # After a pause, a late run must not put an old date live ahead of the newest.
        as_of = arrivals.newest_delivery(project, scheduled_for)
    extract = arrivals.scoring_extract(project, file, as_of, scheduled_for)
    arrivals.wait_for(project, extract, scheduled_for)
    return extract


def _against_last_run(
    run: Run, news: night.Night, ranked: ranking.Ranking, waiver: Waiver
) -> list[Check]:
    withdrawn.refuse_if_rolled_back(run, news, waiver)
    return gate.check_against_last_run(run, news, ranked)


receive_extract = step("Receive the extract", _receive)
has_champion = step("Look for a model", lambda p: bool(registry.champion(p.database)), retry=True)
load_champion = step("Load the champion", champion.require_champion, retry=True)
read_history = step("Read the churn events", past.history_of, retry=True)
score_extract = step("Read and score", night.score_night, retry=True)
keep_if_news = step("Compare with earlier extracts", night.keep_if_news, retry=True)
rank_scores = step("Rank", ranking.rank_scores)
check_against_last_run = step("Compare with the last run", _against_last_run, retry=True)
stage_scores = step("Load into the database", publication.stage_scores, retry=True)
validate_run = step("Validate", gate.approve)
publish_scores = step("Publish", publication.publish_scores, retry=True)
judge_mature_runs = step("Judge past scores", hindsight.judge_mature_runs, retry=True)
prune_history = step("Prune the history", pruning.prune, retry=True)
record_missed_nights = step("Record missed nights", _record_missed_nights, retry=True)
find_missed_files = step("Look for missed nights", missed_nights.dates_to_catch_up, retry=True)


@job("nightly-scoring", "score")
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
    if not runtime.deployment.id or file or as_of:
        return _score_one_night(opened, file, as_of, waiver)
    record_missed_nights(opened)
    try:
        summary = _score_one_night(opened, None, None, waiver)
    except ChurnError as error:
        # Tonight's file may be missing or bad while those of the missed nights are fine.
        if not isinstance(error, PassingError):
            _catch_up(opened)
        raise
    _catch_up(opened)
    return summary


def _catch_up(project: Project) -> None:
    # Each date is a flow run of its own, which reports its own failure.
    with suppress(ChurnError):
        for day in find_missed_files(project):
            with suppress(ChurnError):
                score_customers(str(project.folder), as_of=day)


def _score_one_night(
    project: Project, file: str | None, as_of: date | None, waiver: Waiver
) -> Summary:
    with tracked_run(project, "score") as run:
        extract = receive_extract(project, file, as_of)
        # A new project's first night may well come before its first weekly training.
        if runtime.deployment.id and not has_champion(project):
            train_model(str(project.folder))
        score_and_publish(run, extract, waiver)
    return run.summary


def score_and_publish(run: Run, extract: Extract, waiver: Waiver) -> None:
    begin(run, extract.as_of)
    use_cluster_if_named(run)
    model = load_champion(run.project)
    history = read_history(run.project) if run.project.settings.outcomes else None
    if news := keep_if_news(run, score_extract(run, extract, model, history), history, waiver):
        _publish(run, news, waiver)
    if history and run.kind == "score":
        judge_mature_runs(run, history)
    if run.project.settings.history.keep_days and run.kind == "score":
        prune_history(run, history)


def _publish(run: Run, news: night.Night, waiver: Waiver) -> None:
    ranked = rank_scores(news.scan.ledger, run.run_id)
    against_last_run = check_against_last_run(run, news, ranked, waiver)
    # No reader sees a staged run, so loading needn't wait for the verdict.
    staging = stage_scores.submit(run, news, ranked)
    try:
        approved = validate_run(run, news, ranked, against_last_run, waiver)
    finally:
        staging.wait()
    staging.result()
    publish_scores(run, approved)
