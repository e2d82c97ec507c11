"""Joins the scores that were really published to their outcomes, once those are known."""

from dataclasses import asdict

from churn.database import performance, runs
from churn.database.scores import score_tables
from churn.jobs.past import as_if_uncalled
from churn.jobs.run import Run
from churn.outcomes.decay import judge_recorded
from churn.outcomes.history import History
from churn.retention.effect import judge_campaigns


def judge_mature_runs(run: Run, history: History) -> None:
    project, database = run.project, run.project.database
    shown = runs.shown_runs(
        [each for each in runs.published_runs(database) if each.kind == "score"]
    )
    done = performance.judged_runs(database)
    for as_of, published in shown.items():
        horizon = published.horizon_days or history.settings.horizon_days
        # A model that had learned from these outcomes would be marking its own homework.
        knew = published.learned_through is not None and published.learned_through > as_of
        if published.run_id in done or knew:
            continue
        then = history.with_horizon(horizon)
        if then.maturity.is_mature(as_of):
            # Late, because it imports scikit-learn.
            from churn.outcomes.performance import realised_performance

            run.say(f"Comparing the scores of {as_of} with what happened")
            scores = score_tables(database).read_run(published.run_id)
            rows = realised_performance(
                then,
                project.settings.contract,
                as_of,
                scores["customer_id"],
                scores["churn_probability"].to_numpy(),
                as_if_uncalled(project, then),
            )
            performance.record_performance(database, published, [asdict(row) for row in rows])
    series = performance.overall_performance(database)
    run.summary.figures = [
        {
            "scored on": str(row["as_of_date"]),
            **{name: "n/a" if row[name] is None else row[name] for name in _SHOWN},
        }
        for row in series[-_DATES_SHOWN:]
    ]
    run.summary.notes.append(judge_recorded(series).summary)
    enrolment_days = project.settings.retention.enrolment_days
    run.summary.notes += judge_campaigns(database, history, enrolment_days)


_SHOWN = ("predicted_rate", "actual_rate", "auc", "top_decile_lift", "brier_score")
_DATES_SHOWN = 5
