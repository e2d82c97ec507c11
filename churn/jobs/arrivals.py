"""Which extract a run reads, and the date of its data."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Literal

from churn.errors import ChurnError
from churn.extracts import sources
from churn.extracts.reader import read_batches
from churn.extracts.sources import Source, SqlSource
from churn.project import Project

Purpose = Literal["training", "scoring"]


@dataclass(frozen=True)
class Extract:
    source: Source
    as_of: date | None

    def __str__(self) -> str:
        return sources.describe(self.source)


def is_dated(configured: str | SqlSource | None) -> bool:
    return isinstance(configured, str) and bool(sources.AS_OF.search(configured))


def due_date(project: Project, moment: datetime) -> date:
    """Return the date of the file that a dated source should have delivered by then."""
    lag = timedelta(project.settings.sources.as_of_lag_days)
    return moment.astimezone(project.zone).date() - lag


def newest_delivery(project: Project, scheduled_for: datetime) -> date | None:
    """Return the date of a file that has fallen due and arrived since that time, if one has."""
    configured = project.settings.sources.scoring
    then, now = due_date(project, scheduled_for), due_date(project, datetime.now(project.zone))
    if then == now or not is_dated(configured):
        return None
    days = sources.available_dates(str(project.folder / str(configured)))
    return max((day for day in days if then < day <= now), default=None)


def scoring_extract(
    project: Project, file: str | None, as_of: date | None, scheduled_for: datetime | None = None
) -> Extract:
    configured, today = project.settings.sources.scoring, project.today()
    if file is not None:
        source: Source = project.folder / file
        as_of = _date_of(project.folder / file, configured, as_of)
    elif is_dated(configured):
        as_of = as_of or due_date(project, scheduled_for or datetime.now(project.zone))
        source = resolve(project, sources.dated_path(str(configured), as_of), "scoring")
    else:
        # An undated source holds today's rows, however late the run is.
        source = resolve(project, configured, "scoring")
        if isinstance(source, SqlSource) and as_of and as_of < today:
            raise ChurnError(
                f"The SQL source holds today's rows, which can't be filed under {as_of}.",
                "Leave out --as-of, or score a file that was exported on that date.",
            )
    return Extract(source, _not_in_future(as_of, today) or today)


def training_extract(project: Project, file: str | None, as_of: date | None) -> Extract:
    configured = project.settings.sources.training
    if file is not None:
        source: Source = project.folder / file
        as_of = _date_of(project.folder / file, configured, as_of)
        if isinstance(configured, str) and source == project.folder / configured:
            as_of = as_of or project.settings.sources.training_as_of
    elif is_dated(configured):
        pattern = str(project.folder / str(configured))
        past = [day for day in sources.available_dates(pattern) if day <= project.today()]
        as_of = as_of or max(past, default=project.today())
        source = Path(sources.dated_path(pattern, as_of))
    else:
        source = resolve(project, configured, "training")
        as_of = as_of or project.settings.sources.training_as_of
    return Extract(source, _not_in_future(as_of, project.today()))


def purposes_of(project: Project, file: str | None) -> list[Purpose]:
    """Return the jobs whose checks apply to a file, or to the configured sources."""
    configured, contract = project.settings.sources, project.settings.contract
    training, scoring = configured.training is not None, configured.scoring is not None
    if file is not None:
        path = project.folder / file
        first = next(read_batches(path, contract, need_id=False, need_label=False))
        training = contract.label in first.column_names
        is_source = [
            path == project.folder / str(s) for s in (configured.training, configured.scoring)
        ]
        scoring = is_source != [True, False]
    if not training:
        return ["scoring"]
    return ["training", "scoring"] if scoring and contract.id else ["training"]


def resolve(project: Project, configured: str | SqlSource | None, purpose: str) -> Source:
    if configured is None:
        raise ChurnError(
            f"The project has no {purpose} source.",
            f'Give a file, or set {purpose} = "PATH" under [sources] in churn.toml.',
        )
    return project.folder / configured if isinstance(configured, str) else configured


def wait_for(project: Project, extract: Extract, scheduled_for: datetime) -> None:
    """Nobody is there to run again, so a scheduled run waits for a late or growing file."""
    if isinstance(extract.source, Path):
        settings = project.settings.sources
        deadline = scheduled_for.astimezone(project.zone) + timedelta(minutes=settings.wait_minutes)
        sources.wait_for_file(extract.source, deadline, settings.settle_seconds)


def _date_of(path: Path, configured: str | SqlSource | None, given: date | None) -> date | None:
    named = sources.date_in_path(configured, path) if isinstance(configured, str) else None
    if named and given and named != given:
        raise ChurnError(
            f"{path.name} is named for {named}, so it can't be filed under {given}.",
            "Leave out --as-of, or rename the file if its name is wrong.",
        )
    return named or given


def _not_in_future(as_of: date | None, today: date) -> date | None:
    if as_of and as_of > today:
        raise ChurnError(
            f"The as-of date {as_of} is in the future: today is {today}.",
            "Give the date of the data, and check timezone under [schedule] in churn.toml.",
        )
    return as_of
