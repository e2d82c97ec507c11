"""Lets go of history that is older than the user wants kept."""

from datetime import date, timedelta

from churn.database import call_lists, runs
from churn.outcomes.history import History
from churn.project import Project, timestamped_files
from churn.runs.summary import Summary
from churn.snapshots.files import is_ours
from churn.snapshots.importing import imported_snapshots
from churn.steps import step

# Room for the weekly training to come round.
SPARE_DAYS = 7


@step("Prune the history", retry=True)
def prune_history(project: Project, history: History | None) -> Summary:
    """Mark old runs as pruned, and delete old files. The end of the run drops the runs' tables."""
    database = project.database
    if (first_kept := _first_date_kept(project)) is None:
        return Summary()
    published, imported = runs.published_runs(database), imported_snapshots(project.snapshots)
    if history:
        # However old a date is, its labels are unfinished while the events lag behind it.
        days = {*imported, *(each.as_of_date for each in published)}
        mature = [day for day in days if history.maturity.is_mature(day)]
        first_kept = min(first_kept, max(mature, default=date.min))
    live_and_its_fallback = [each.run_id for each in runs.published_runs(database, "score")][-2:]
    old = [
        each.run_id
        for each in published
        if each.as_of_date < first_kept and each.run_id not in live_and_its_fallback
    ]
    if old:
        with database.writing() as connection:
            runs.withdraw_runs(connection, old, "pruned")
            database.refresh_live_views(connection)
    for day, snapshot in imported.items():
        if day < first_kept and is_ours(snapshot):
            snapshot.unlink(missing_ok=True)
    for path in (*timestamped_files(project.reports), *timestamped_files(project.errors)):
        if path.name < str(first_kept):
            path.unlink(missing_ok=True)
    return Summary(notes=[f"Pruned {len(old):,} runs from before {first_kept}."] if old else [])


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
