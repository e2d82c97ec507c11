"""Which extract a job reads, and the date of its data."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Literal

from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_batches
from churn.extracts.source import Source
from churn.extracts.sql_source import SqlSource
from churn.project import Project
from churn.settings.tables import SqlSettings
from churn.steps import step

Purpose = Literal["training", "scoring"]
# A path that starts at the project, or a source that the caller has opened.
Given = str | Source | None


@dataclass(frozen=True)
class Extract:
    source: Source
    as_of: date | None


@dataclass(frozen=True)
class DatedExtract(Extract):
    as_of: date


def open_source(folder: Path, setting: str | Path | SqlSettings | Source) -> Source:
    """Return the source that a setting or an argument names. A path starts at `folder`."""
    if isinstance(setting, str | Path):
        return FileSource(folder / setting)
    return SqlSource(setting) if isinstance(setting, SqlSettings) else setting


def configured_source(project: Project, role: Literal[Purpose, "events"]) -> Source | None:
    setting = getattr(project.settings.sources, role)
    return None if setting is None else open_source(project.folder, setting)


def is_dated(project: Project) -> bool:
    """Say whether the scoring source delivers one extract for each date."""
    source = configured_source(project, "scoring")
    return source is not None and source.is_dated


def due_date(project: Project, moment: datetime) -> date:
    """Return the as-of date of the extract that should have been delivered by then."""
    lag = timedelta(project.settings.sources.as_of_lag_days * is_dated(project))
    return moment.astimezone(project.zone).date() - lag


def newest_delivery(project: Project, scheduled_for: datetime) -> date | None:
    """Return the date of a file that has fallen due and arrived since that time, if one has."""
    source = configured_source(project, "scoring")
    then, now = due_date(project, scheduled_for), due_date(project, datetime.now(UTC))
    return max(
        (day for day in (source.dates() if source else ()) if then < day <= now), default=None
    )


@step("Receive the extract")
def receive_extract(
    project: Project, given: Given, as_of: date | None, scheduled_for: datetime | None = None
) -> DatedExtract:
    """Return the extract to score. A scheduled run waits for it."""
    today = project.today()
    source, as_of = _source_and_date(project, "scoring", given, as_of)
    if source.is_dated and given is None:
        as_of = as_of or due_date(project, scheduled_for or datetime.now(UTC))
        source = source.on(as_of)
    elif source.is_live and as_of and as_of < today:
        raise ChurnError(
            f"The SQL source holds today's rows, which can't be filed under {as_of}.",
            "Leave out --as-of, or score a file that was exported on that date.",
        )
    _wait_for(project, source, scheduled_for)
    # An undated source holds today's rows, however late the run is.
    return DatedExtract(source, as_of or today)


def receive_labelled_table(
    project: Project, given: Given, as_of: date | None, scheduled_for: datetime | None = None
) -> Extract:
    source, as_of = _source_and_date(project, "training", given, as_of)
    if source.is_dated and given is None:
        past = [day for day in source.dates() if day <= project.today()]
        as_of = as_of or max(past, default=project.today())
        source = source.on(as_of)
    elif source == configured_source(project, "training"):
        as_of = as_of or _not_in_future(project, project.settings.sources.training_as_of)
    _wait_for(project, source, scheduled_for)
    return Extract(source, as_of)


@step("Choose the suites")
def purposes_of(project: Project, file: str | None) -> list[Purpose]:
    """Return the jobs whose checks apply to a file, or to the configured sources."""
    contract = project.settings.contract
    sources = configured_source(project, "training"), configured_source(project, "scoring")
    training, scoring = (source is not None for source in sources)
    if file is not None:
        given = open_source(project.folder, file)
        first = next(read_batches(given, contract, need_id=False, need_label=False))
        training = contract.label in first.column_names
        scoring = [given == source for source in sources] != [True, False]
    if not training:
        return ["scoring"]
    return ["training", "scoring"] if scoring and contract.id else ["training"]


def _source_and_date(
    project: Project, purpose: Purpose, given: Given, as_of: date | None
) -> tuple[Source, date | None]:
    configured = configured_source(project, purpose)
    source = configured if given is None else open_source(project.folder, given)
    if source is None:
        raise ChurnError(
            f"The project has no {purpose} source.",
            f'Give a file, or set {purpose} = "PATH" under [sources] in churn.toml.',
        )
    named = configured.date_of(source) if configured else None
    if named and as_of and named != as_of:
        raise ChurnError(
            f"{source.name} is named for {named}, so it can't be filed under {as_of}.",
            "Leave out --as-of, or rename the file if its name is wrong.",
        )
    return source, _not_in_future(project, named or as_of)


def _wait_for(project: Project, source: Source, scheduled_for: datetime | None) -> None:
    # Nobody is there to start a scheduled run again, so it waits for a late or growing file.
    if scheduled_for:
        settings = project.settings.sources
        deadline = scheduled_for.astimezone(project.zone) + timedelta(minutes=settings.wait_minutes)
        source.wait(deadline, settings.settle_seconds)


def _not_in_future(project: Project, as_of: date | None) -> date | None:
    if as_of and as_of > project.today():
        raise ChurnError(
            f"The as-of date {as_of} is in the future: today is {project.today()}.",
            "Give the date of the data, and check timezone under [schedule] in churn.toml.",
        )
    return as_of
