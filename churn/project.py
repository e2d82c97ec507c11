"""A project: its folder, its settings and its database."""

from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from churn.database.connection import Database
from churn.database.opening import in_schema, prepare
from churn.settings import SETTINGS_FILE, read_settings

DEFAULT_DATABASE = "sqlite:///churn.db"


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CHURN_", env_ignore_empty=True)

    database_url: SecretStr = SecretStr(DEFAULT_DATABASE)


class Project:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.settings = read_settings(self.folder / SETTINGS_FILE)
        self.erased = self.folder / "erased.json"
        self.exports = self.folder / "exports"
        self.models = self.folder / "models"
        self.outcomes = self.folder / "outcomes"
        self.reports = self.folder / "reports"
        self.snapshots = self.folder / "snapshots"
        self.work = self.folder / "work"

    @cached_property
    def database(self) -> Database:
        """The scores database, migrated and claimed for this project on first use."""
        settings = self.settings
        url = Environment().database_url.get_secret_value()
        database = Database(DEFAULT_DATABASE if settings.database.sqlite_only else url, self.folder)
        if settings.database.schema_name:
            database = in_schema(database, settings.database.schema_name, self.folder)
        prepare(database, settings.project_id, settings.schedule.stale_after_hours)
        return database

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.schedule.timezone)

    def today(self) -> date:
        return datetime.now(self.zone).date()

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone)

    def suite_file(self, purpose: str) -> Path:
        return self.folder / "expectations" / f"{purpose}.json"

    def snapshot_file(self, as_of: date, run_id: int) -> Path:
        return self.snapshots / f"{as_of}_run{run_id}.parquet"
