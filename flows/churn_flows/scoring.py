"""The nightly flow."""

from datetime import date

from prefect import flow, runtime

from churn.database import registry
from churn.jobs import arrivals, past
from churn.jobs.arrivals import Extract
from churn.jobs.run import Run, Summary
from churn.nightly import champion, gate, hindsight, night, publication, ranking
from churn.project import Project
from churn.validation.checks import Waiver
from churn_flows.parameters import Accept, AsOf, Because, By, File, ProjectFolder
from churn_flows.steps import begin, step, tracked_run, waiver_of
from churn_flows.training import train_model


def _receive(project: Project, file: str | None, as_of: date | None) -> Extract:
    if not runtime.deployment.id:
        return arrivals.scoring_extract(project, file, as_of)
    scheduled_for = runtime.flow_run.scheduled_start_time
    extract = arrivals.scoring_extract(project, file, as_of, scheduled_for)
    arrivals.wait_for(project, extract, scheduled_for)
    return extract


receive_extract = step("Receive the extract", _receive)
has_champion = step("Look for a model", lambda p: bool(registry.champion(p.database)), retry=True)
load_champion = step("Load the champion", champion.require_champion, retry=True)
read_history = step("Read the churn events", past.history_of, retry=True)
score_extract = step("Read and score", night.score_night, retry=True)
keep_if_news = step("Compare with earlier extracts", night.keep_if_news, retry=True)
rank_scores = step("Rank", ranking.rank_scores)
check_against_last_run = step("Compare with the last run", gate.check_against_last_run, retry=True)
stage_scores = step("Load into the database", publication.stage_scores, retry=True)
validate_run = step("Validate", gate.approve)
publish_scores = step("Publish", publication.publish_scores, retry=True)
judge_mature_runs = step("Judge past scores", hindsight.judge_mature_runs, retry=True)


@flow(name="nightly-scoring", persist_result=False)
def score_customers(
    project: ProjectFolder,
    file: File = None,
    as_of: AsOf = None,
    accept: Accept = None,
    because: Because = "",
    by: By = "",
) -> Summary:
    """Score the whole customer base and make the result live."""
    with tracked_run(Project(project), "score") as run:
        waiver = waiver_of(accept, because, by)
        extract = receive_extract(run.project, file, as_of)
        # A new project's first night may well come before its first weekly training.
        if runtime.deployment.id and not has_champion(run.project):
            train_model(project)
        score_and_publish(run, extract, waiver)
    return run.summary


def score_and_publish(run: Run, extract: Extract, waiver: Waiver) -> None:
    begin(run)
    model = load_champion(run.project)
    history = read_history(run.project) if run.project.settings.outcomes else None
    if news := keep_if_news(run, score_extract(run, extract, model, history), history, waiver):
        _publish(run, news, waiver)
    if history and run.kind == "score":
        judge_mature_runs(run, history)


def _publish(run: Run, news: night.Night, waiver: Waiver) -> None:
    ranked = rank_scores(news.scan.ledger, run.run_id)
    against_last_run = check_against_last_run(run, news, ranked)
    # No reader sees a staged run, so loading needn't wait for the verdict.
    staging = stage_scores.submit(run, news, ranked)
    try:
        approved = validate_run(run, news, ranked, against_last_run, waiver)
    finally:
        staging.wait()
    staging.result()
    publish_scores(run, approved)
