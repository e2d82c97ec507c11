"""Lets go of history that is older than the user wants kept."""

from datetime import date, timedelta

from churn.database import call_lists, runs
from churn.database.scores import score_tables
from churn.jobs.failures import DETAILS_FOLDER
from churn.jobs.run import Run
from churn.outcomes.history import History
from churn.outcomes.importing import imported_snapshots
from churn.project import Project

# Room for the weekly training to come round.
SPARE_DAYS = 7


def prune(run: Run, history: History | None) -> None:
    """Only marks the runs: the sweep at the end of this run drops their tables and snapshots."""
    project, database = run.project, run.project.database
    if (first_kept := _first_date_kept(project)) is None:
        return
    published, imported = runs.published_runs(database), imported_snapshots(project.snapshots)
    if history:
        # However old a date is, its labels are unfinished while the events lag behind it.
        days = {*imported, *(each.as_of_date for each in published)}
        mature = [day for day in days if history.maturity.is_mature(day)]
        first_kept = min(first_kept, max(mature, default=date.min))
    live_and_its_fallback = [each.run_id for each in published if each.kind == "score"][-2:]
    old = [
        each.run_id
        for each in published
        if each.as_of_date < first_kept and each.run_id not in live_and_its_fallback
    ]
    if old:
        with database.writing() as connection:
            runs.withdraw_runs(connection, old, "pruned")
            score_tables(database).follow_runs(connection)
        run.summary.notes.append(f"Pruned {len(old):,} runs from before {first_kept}.")
    for day, snapshot in imported.items():
        if day < first_kept:
            snapshot.unlink(missing_ok=True)
    for folder in (project.reports, project.folder / DETAILS_FOLDER):
        for path in folder.glob("????-??-??_*"):
            if path.name < str(first_kept):
                path.unlink(missing_ok=True)


def _first_date_kept(project: Project) -> date | None:
    days, outcomes = project.settings.history.keep_days, project.settings.outcomes
    if days is None:
        return None
    if outcomes:
        # A run's labels finish after its own horizon, which may be longer than today's.
        horizons = [each.horizon_days or 0 for each in runs.published_runs(project.database)]
        maturing = max(outcomes.horizon_days, *horizons, 0) + outcomes.label_lag_days
        # Training judges on one mature date, and learns from another that was mature by then.
        days = max(days, 2 * maturing + outcomes.change_days + SPARE_DAYS)
    first = project.today() - timedelta(days)
    return min(first, call_lists.needed_from(project.database) or first)
