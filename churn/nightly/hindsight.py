"""Joins the scores that were really published to their outcomes, once those are known."""

from dataclasses import asdict, replace

from churn.database import performance, runs
from churn.database.connection import Database
from churn.database.scores import score_tables
from churn.jobs.run import Run
from churn.outcomes.decay import Decay, judge_decay
from churn.outcomes.history import History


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
        then = _with_horizon(history, horizon)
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
    run.summary.notes.append(decay_of(database).summary)


def decay_of(database: Database) -> Decay:
    from churn.outcomes.performance import Performance

    return judge_decay(Performance(**row) for row in performance.overall_performance(database))


def _with_horizon(history: History, days: int) -> History:
    if days == history.settings.horizon_days:
        return history
    return replace(history, settings=history.settings.model_copy(update={"horizon_days": days}))


_SHOWN = ("predicted_rate", "actual_rate", "auc", "top_decile_lift", "brier_score")
_DATES_SHOWN = 5
