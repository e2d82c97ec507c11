"""The tables of churn.toml that say where data comes from and goes, and when jobs run."""

from datetime import date
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, field_validator, model_validator

from churn.settings.section import Section


class SqlSettings(Section):
    """A table or a query in a database."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str | None = Field(default=None, repr=False)
    url_env: str | None = None
    table: str | None = None
    query: str | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url or url_env")
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self


class SourceSettings(Section):
    """A path, which may hold `{as_of}`, or a SQL table or query."""

    scoring: str | SqlSettings | None = None
    training: str | SqlSettings | None = None
    events: str | SqlSettings | None = None
    training_as_of: date | None = None
    # 1 if the file that arrives each night is named for the day before.
    as_of_lag_days: int = Field(default=0, ge=0)
    wait_minutes: float = Field(default=180, ge=0)
    settle_seconds: float = Field(default=20, ge=0)


class ScheduleSettings(Section):
    scoring: str = "0 2 * * *"
    training: str = "0 4 * * 0"
    timezone: str = "UTC"
    # Counted from the midnight that starts the as-of date.
    stale_after_hours: float = Field(default=48, gt=0)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError('unknown time zone; write it like "Europe/Paris"') from None
        return name


class DatabaseSettings(Section):
    # For a trial project, which must not write wherever CHURN_DATABASE_URL points.
    sqlite_only: bool = False
    # On PostgreSQL, where the views and tables go. It is created if need be.
    schema_name: str | None = Field(
        default=None, alias="schema", pattern=r"^[a-z_][a-z0-9_]{0,62}$"
    )


class ClusterSettings(Section):
    """A Dask cluster for the nightly job to check and score on."""

    scheduler: str | None = None
    part_rows: int = Field(default=500_000, ge=1)


class ServeSettings(Section):
    """The project's own Prefect server."""

    port: int = Field(default=4200, ge=1, le=65535)


class AlertSettings(Section):
    """Whom to tell when something goes wrong. The secrets come from the environment."""

    # Counted from the time of the scoring schedule.
    deadline_minutes: float = Field(default=240, gt=0, le=100_000)

    email_to: tuple[str, ...] = ()
    email_from: str = ""
    smtp_host: str = ""
    smtp_port: int = Field(default=587, ge=1, le=65535)
    smtp_user: str = ""
    smtp_security: Literal["starttls", "ssl", "none"] = "starttls"

    @model_validator(mode="after")
    def _email_can_be_sent(self) -> Self:
        if self.email_to and not (self.smtp_host and self.email_from):
            raise ValueError("email_to needs email_from and smtp_host")
        if self.email_to and not all("@" in each for each in (*self.email_to, self.email_from)):
            raise ValueError("email_to and email_from take email addresses")
        return self


class PruningSettings(Section):
    """How long past runs are kept."""

    keep_days: int | None = Field(default=None, ge=1, le=36_500)
