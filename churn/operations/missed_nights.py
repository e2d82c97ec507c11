"""The dates that the schedule called for, and that have no scores."""

from datetime import UTC, date, datetime, time, timedelta

from churn.database import gaps, overview, runs
from churn.errors import ChurnError
from churn.ingestion.arrivals import configured_source, due_date
from churn.operations.schedule import times_after
from churn.project import Project
from churn.steps import step

# Older dates are for a person to decide about: each one takes as long as a night's run.
CATCH_UP_DAYS = 31


def record_since(project: Project, first: datetime, current: datetime) -> None:
    """Record the dates that fell due from `first` on, up to that of the current run."""
    cron, tonight = project.settings.schedule.scoring, due_date(project, current)
    days, moment = [], first - timedelta(seconds=1)
    while due_date(project, moment := next(times_after(project, cron, moment))) < tonight:
        days.append(due_date(project, moment))
        moment = datetime.combine(moment.date(), time.max, project.zone)
    project.migrate()
    gaps.record_gaps(project.database, days)


@step("Record missed nights", retry=True)
def record_since_last_run(project: Project, current: datetime) -> None:
    if live := runs.live_run(project.database):
        lag = current.astimezone(project.zone).date() - due_date(project, current)
        record_since(project, project.start_of(live.as_of_date + lag + timedelta(1)), current)


@step("Look for missed nights", retry=True)
def dates_to_catch_up(project: Project) -> list[date]:
    """Return the recent gaps whose files are there to be tried, the newest first."""
    source = configured_source(project, "scoring")
    oldest = due_date(project, datetime.now(UTC)) - timedelta(CATCH_UP_DAYS)
    days = set(gaps.open_gaps(project.database)) - gaps.settled_dates(project.database)
    days &= set(source.dates() if source else ())
    return sorted((day for day in days if day >= oldest), reverse=True)


def why_overdue(project: Project, due: datetime) -> str | None:
    """Say what is wrong, unless the run that was due then has published."""
    wanted = due_date(project, due)
    try:
        live = runs.live_run(project.database)
        # The same extract came again, as over a weekend, and the live scores still serve.
        was_repeated = gaps.has_run(project.database, wanted) and not overview.is_stale(
            project.database
        )
    except ChurnError as error:
        return str(error)
    if live and (live.as_of_date >= wanted or was_repeated):
        return None
    shown = f"Those of {live.as_of_date} are still live." if live else "None are live."
    return f"There are no scores for {wanted}. {shown}\nchurn status shows the last failure."
