import asyncio
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from churn.operations.schedule import last_time, plain_utc, times_after
from churn.project import Project


@pytest.mark.parametrize("cron", ["0 2 * * *", "30 2 * * *", "30 1 * * *", "0 0 * * *"])
@pytest.mark.parametrize("zone", ["Europe/Paris", "America/New_York", "America/Santiago"])
def test_a_year_of_clock_changes_gives_one_run_for_each_date(trained, zone, cron):
    from prefect.server.schemas.schedules import CronSchedule

    trained.configure("schedule", timezone=zone)
    project, start = Project(trained.folder), datetime(2026, 1, 1, 12, tzinfo=UTC)
    schedule = CronSchedule(cron=cron, timezone=zone)
    fired = [plain_utc(time) for time in asyncio.run(schedule.get_dates(365, start))]

    days = [time.astimezone(project.zone).date() for time in fired]
    assert days == [days[0] + timedelta(place) for place in range(365)]
    ours = islice(times_after(project, cron, start), 365)
    assert [time.astimezone(UTC) for time in ours] == fired
    for minutes in (0, 45):
        later = (time + timedelta(minutes=minutes) for time in fired)
        assert [last_time(project, cron, time).astimezone(UTC) for time in later] == fired
