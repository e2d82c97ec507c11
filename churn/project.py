"""A project: its folder, its settings and its database."""

import os
import re
import uuid
from datetime import UTC, date, datetime, time
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from churn.database.connection import Database
from churn.database.migrating import migrate, require_usable
from churn.database.opening import open_database
from churn.settings.file import SETTINGS_FILE, read_settings

DEFAULT_DATABASE = "sqlite:///churn.db"


ERRORS_FOLDER = "errors"
_TIMESTAMPED = re.compile(
    r"\d{4}-\d\d-\d\d_\d{6}_"
    r"([0-9a-f]{4}\.txt|(score|train|validate|backfill|evaluate)(_[0-9a-f]{4})?\.html)"
)


def timestamped_name(moment: datetime, prefix: str, suffix: str) -> str:
    return f"{moment:%Y-%m-%d_%H%M%S}_{prefix}{uuid.uuid4().hex[:4]}{suffix}"


def timestamped_files(folder: Path) -> list[Path]:
    """Return the run reports or tracebacks that we wrote there, and none of the user's files."""
    return [path for path in folder.glob("*") if _TIMESTAMPED.fullmatch(path.name)]


class Project:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.settings = read_settings(self.folder / SETTINGS_FILE)
        self.erased = self.folder / "erased.json"
        self.errors = self.folder / ERRORS_FOLDER
        self.exports = self.folder / "exports"
        self.models = self.folder / "models"
        self.outcomes = self.folder / "outcomes"
        self.reports = self.folder / "reports"
        self.snapshots = self.folder / "snapshots"
        self.work = self.folder / "work"

    @cached_property
    def database(self) -> Database:
        """The scores database as it is. Call `migrate` before writing to it."""
        chosen = self.settings.database
        url = None if chosen.sqlite_only else os.environ.get("CHURN_DATABASE_URL")
        database = open_database(url or DEFAULT_DATABASE, self.folder, chosen.schema_name)
        require_usable(database, self.settings.project_id)
        return database

    def migrate(self) -> None:
        """Create the database's tables and views, or bring them up to date."""
        migrate(self.database, self.settings.project_id, self.settings.schedule.stale_after_hours)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.schedule.timezone)

    def today(self) -> date:
        return datetime.now(self.zone).date()

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone)

    def local_time(self, stored: datetime) -> datetime:
        # SQLite hands times back without their zone, which is UTC.
        return stored.replace(tzinfo=stored.tzinfo or UTC).astimezone(self.zone)

    def age_hours(self, as_of: date) -> float:
        """Return the hours since the midnight that started this date."""
        return (datetime.now().timestamp() - self.start_of(as_of).timestamp()) / 3600

    def new_report(self, kind: str) -> Path:
        return self.reports / timestamped_name(datetime.now(self.zone), f"{kind}_", ".html")

    def suite_file(self, purpose: str) -> Path:
        return self.folder / "expectations" / f"{purpose}.json"

    def sample_file(self, as_of: date, run_id: int) -> Path:
        """A large snapshot's sample of customers, which later nights are compared with."""
        return self.snapshots / f"{as_of}_run{run_id}.sample.parquet"

    def snapshot_file(self, as_of: date, run_id: int) -> Path:
        return self.snapshots / f"{as_of}_run{run_id}.parquet"
