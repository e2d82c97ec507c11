"""Joins the scores that were really published to their outcomes, once those are known."""

from dataclasses import asdict

from churn.database import performance, publishing, runs
from churn.ingestion.project_history import control_weights
from churn.outcomes.decay import detect_recorded_decay
from churn.outcomes.history import History
from churn.outcomes.performance import realised_performance
from churn.progress import log_progress
from churn.project import Project
from churn.retention.effect import update_campaign_effects
from churn.runs.summary import Summary
from churn.steps import step

FIGURES_SHOWN = ("predicted_rate", "actual_rate", "auc", "top_decile_lift", "brier_score")
DATES_SHOWN = 5


@step("Measure past scores", retry=True)
def measure_past_scores(project: Project, history: History | None) -> Summary:
    """Record how each newly mature night came true, and bring the campaigns up to date."""
    if history is None:
        return Summary()
    database, settings = project.database, project.settings
    done = performance.measured_runs(database)
    for as_of, run in runs.shown_runs(runs.published_runs(database, "score")).items():
        # A model that had learned from these outcomes would be marking its own homework.
        if run.run_id in done or (run.learned_through or as_of) > as_of:
            continue
        then = history.with_horizon(run.horizon_days or history.settings.horizon_days)
        if then.maturity.is_mature(as_of):
            log_progress(f"Comparing the scores of {as_of} with what happened")
            ids, scores = publishing.read_scores(database, run.run_id).columns
            weights = control_weights(project, then)
            rows = realised_performance(
                then, settings.contract, as_of, ids, scores.to_numpy(), weights
            )
            performance.record_performance(database, run, [asdict(row) for row in rows])
    series = performance.overall_performance(database)
    figures = [
        {"scored on": str(row["as_of_date"])}
        | {name: "n/a" if row[name] is None else row[name] for name in FIGURES_SHOWN}
        for row in series[-DATES_SHOWN:]
    ]
    campaigns = update_campaign_effects(database, history, settings.retention.enrolment_days)
    return Summary(notes=[detect_recorded_decay(series).summary, *campaigns], figures=figures)
