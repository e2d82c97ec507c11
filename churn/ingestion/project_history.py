"""A project's past: the snapshots that it keeps, and its churn events."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from pathlib import Path

from churn.database import runs
from churn.erasure.erased_customers import erased_customers
from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.ingestion.arrivals import DatedExtract, configured_source
from churn.outcomes.history import EVENTS_FILE, History, keep_history, open_history
from churn.outcomes.month_ends import are_months, date_months
from churn.outcomes.subscriptions import DEPARTURES
from churn.project import Project
from churn.retention.control_weights import ControlWeights
from churn.runs.run import Run
from churn.snapshots.importing import PastExtracts, import_history, imported_snapshots
from churn.steps import step


def snapshots_of(project: Project) -> dict[date, Path]:
    """Return each date's snapshot. One that was published outranks one that was imported."""
    return imported_snapshots(project.snapshots) | _published_snapshots(project)


def _published_snapshots(project: Project) -> dict[date, Path]:
    nights = runs.shown_runs(runs.published_runs(project.database, "score"))
    return {day: project.snapshot_file(day, run.run_id) for day, run in nights.items()}


def import_extracts(project: Project, file: Path, date_column: str | None) -> dict[date, int]:
    settings, erased = project.settings, cache(lambda: erased_customers(project))

    def redate(snapshots: Mapping[date, Path]) -> dict[date, date]:
        history = read_history(project) if are_months(snapshots) else None
        departures = history.departures if history else DEPARTURES.empty_table()
        return date_months(snapshots, departures, project.today(), snapshots_of(project))

    return import_history(
        PastExtracts(FileSource(file), date_column),
        settings.contract,
        project.snapshots,
        project.today(),
        extra=settings.kept_columns,
        erased=lambda ids: erased().among(ids),
        published=_published_snapshots(project),
        redate=redate,
    )


@step("Read the churn events", retry=True)
def read_history(project: Project, today: date | None = None) -> History | None:
    """Return what is known on that day, or None if the project has no churn events."""
    settings, events = project.settings.outcomes, configured_source(project, "events")
    if settings is None or events is None:
        return None
    snapshots, erased = snapshots_of(project), erased_customers(project).among
    today, rolled_back = today or project.today(), _rolled_back_runs(project)
    return open_history(events, settings, snapshots, today, project.outcomes, erased, rolled_back)


@step("Keep the churn events")
def keep_events(project: Project, run: Run, history: History | None) -> None:
    """Save what was read, once its run has passed. Hold the run's lock: erasures wait for it."""
    if history is None:
        return
    if history.today < project.today() and (project.outcomes / EVENTS_FILE).exists():
        return  # a training as of a past date knows less than the copy does
    nights = sorted(each.run_id for each in runs.published_runs(project.database, "score"))
    # Only a night can be rolled back, so it answers for what was kept since the one before.
    since = nights[-2] if len(nights) > 1 and nights[-1] == run.id else None
    keep_history(history, project.outcomes, run.id, _rolled_back_runs(project), since)


def _rolled_back_runs(project: Project) -> list[int]:
    return [each.run_id for each in runs.published_runs(project.database, status="rolled back")]


def control_weights(project: Project, history: History) -> ControlWeights:
    return ControlWeights(project.database, history, project.settings.retention.cool_down_days)


@step("Find the snapshots", retry=True)
def extracts_to_backfill(project: Project, first: date, last: date) -> list[DatedExtract]:
    """Return the period's snapshots, but for dates whose scores were really published."""
    kept = {day: path for day, path in snapshots_of(project).items() if first <= day <= last}
    if not kept:
        raise ChurnError(
            f"There is no snapshot from {first} to {last}.",
            "Bring past extracts in with churn import, or choose other dates.",
        )
    nightly = {run.as_of_date for run in runs.published_runs(project.database, "score")}
    return [DatedExtract(FileSource(kept[day]), day) for day in sorted(kept.keys() - nightly)]
