"""A project's past: the snapshots that it keeps, and its churn events."""

from datetime import date
from pathlib import Path

from churn.database import runs
from churn.jobs.arrivals import resolve
from churn.outcomes.history import History, open_history
from churn.outcomes.importing import PastExtracts, import_history, imported_snapshots
from churn.progress import say
from churn.project import Project


def snapshots_of(project: Project) -> dict[date, Path]:
    """Return each date's snapshot. One that was published outranks one that was imported."""
    nightly = [run for run in runs.published_runs(project.database) if run.kind == "score"]
    published = {
        day: project.snapshot_file(day, run.run_id) for day, run in runs.shown_runs(nightly).items()
    }
    return imported_snapshots(project.snapshots) | published


def import_extracts(project: Project, file: Path, date_column: str | None) -> dict[date, int]:
    return import_history(
        PastExtracts(file, date_column),
        project.settings.contract,
        project.snapshots,
        project.today(),
        extra=project.settings.kept_columns,
        progress=say,
    )


def history_of(project: Project, today: date | None = None) -> History | None:
    """Return what is known on that day, or None if the project has no churn events."""
    settings = project.settings
    if settings.outcomes is None:
        return None
    events = resolve(project, settings.sources.events, "events")
    return open_history(
        events, settings.outcomes, snapshots_of(project), today or project.today(), project.outcomes
    )
