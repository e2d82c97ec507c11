"""A project's past: the snapshots that it keeps, and its churn events."""

from datetime import date
from functools import cache
from pathlib import Path

from churn.database import runs
from churn.jobs.arrivals import resolve
from churn.outcomes.history import History, open_history
from churn.outcomes.ids import Erased
from churn.outcomes.importing import PastExtracts, import_history, imported_snapshots
from churn.progress import say
from churn.project import Project
from churn.retention.erasure import erased_customers
from churn.retention.stand_ins import StandIns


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
        erased=_erased(project),
    )


def history_of(project: Project, today: date | None = None) -> History | None:
    """Return what is known on that day, or None if the project has no churn events."""
    settings = project.settings
    if settings.outcomes is None:
        return None
    events = resolve(project, settings.sources.events, "events")
    snapshots, today = snapshots_of(project), today or project.today()
    return open_history(
        events, settings.outcomes, snapshots, today, project.outcomes, _erased(project)
    )


def as_if_uncalled(project: Project, history: History) -> StandIns:
    return StandIns(project.database, history, project.settings.retention.cool_down_days)


def _erased(project: Project) -> Erased:
    register = cache(lambda: erased_customers(project))
    return lambda ids: register().among(ids)
