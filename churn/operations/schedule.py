"""When the schedules fall due, worked out as Prefect does but without importing it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from churn.errors import ChurnError
from churn.project import Project

# A clock change disturbs the order of times, so a search starts this far off.
_CLOCK_CHANGE = timedelta(hours=2)


def next_runs(project: Project) -> dict[str, datetime]:
    schedule, now = project.settings.schedule, datetime.now(UTC)
    upcoming = {}
    for job, cron in (("scoring", schedule.scoring), ("training", schedule.training)):
        upcoming[job] = next(times_after(project, cron, now))
    return upcoming


def plain_utc(moment: datetime) -> datetime:
    """Return a plain datetime. Prefect's own kind has other arithmetic."""
    return datetime.fromtimestamp(moment.timestamp(), UTC)


def times_after(project: Project, cron: str, moment: datetime) -> Iterator[datetime]:
    moment = plain_utc(moment)
    times = _times(project, cron, moment - _CLOCK_CHANGE, reverse=False)
    return (time for time in times if time > moment)


def last_time(project: Project, cron: str, moment: datetime) -> datetime:
    moment = plain_utc(moment)
    times = _times(project, cron, moment + _CLOCK_CHANGE, reverse=True)
    return next(time for time in times if time <= moment)


def _times(project: Project, cron: str, moment: datetime, reverse: bool) -> Iterator[datetime]:
    """Yield the cron line's times. A skipped one comes an hour late, and a repeated one once."""
    start = moment.astimezone(project.zone).replace(tzinfo=None, fold=0)
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        if next(CronSim(cron, start), None) is None:
            raise CronSimError("it never falls due")
    except CronSimError as error:
        raise ChurnError(
            f'"{cron}" under [schedule] in churn.toml is not a cron line: {str(error).lower()}.',
            'Write minute, hour, day, month and weekday, such as "0 2 * * *" for 02:00 each day.',
        ) from None
    for time in CronSim(cron, start, reverse=reverse):
        yield time.replace(tzinfo=project.zone).astimezone(UTC).astimezone(project.zone)
