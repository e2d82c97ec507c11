"""Everything that churn.toml can say."""

import tomllib
from datetime import date
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator, model_validator

from churn.errors import ChurnError
from churn.extracts.contract import Contract
from churn.extracts.sources import SqlSource
from churn.extracts.text import quoted
from churn.model.settings import ModelSettings
from churn.operations.settings import AlertSettings, HistorySettings, ServeSettings
from churn.outcomes.settings import OutcomeSettings
from churn.retention.settings import RetentionSettings
from churn.section import Section
from churn.validation.settings import GateSettings

SETTINGS_FILE = "churn.toml"


class Sources(Section):
    """A path, which may hold `{as_of}`, or a SQL table or query."""

    scoring: str | SqlSource | None = None
    training: str | SqlSource | None = None
    events: str | SqlSource | None = None
    training_as_of: date | None = None
    # 1 if the file that arrives each night is named for the day before.
    as_of_lag_days: int = Field(default=0, ge=0)
    wait_minutes: float = Field(default=180, ge=0)
    settle_seconds: float = Field(default=20, ge=0)


class Schedule(Section):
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


class Cluster(Section):
    """A Dask cluster for the nightly job to check and score on."""

    scheduler: str | None = None
    part_rows: int = Field(default=500_000, ge=1)


class Settings(Section):
    project_id: str
    contract: Contract
    sources: Sources = Sources()
    schedule: Schedule = Schedule()
    database: DatabaseSettings = DatabaseSettings()
    gate: GateSettings = GateSettings()
    outcomes: OutcomeSettings | None = None
    retention: RetentionSettings = RetentionSettings()
    serve: ServeSettings = ServeSettings()
    alerts: AlertSettings = AlertSettings()
    history: HistorySettings = HistorySettings()
    cluster: Cluster = Cluster()
    model: ModelSettings = ModelSettings()
    tune: dict[str, list[Any]] = Field(default_factory=dict)

    @property
    def kept_columns(self) -> list[str]:
        """The columns that snapshots must hold, whether or not they are features."""
        return [self.outcomes.segment] if self.outcomes and self.outcomes.segment else []

    @model_validator(mode="after")
    def _events_come_with_their_columns(self) -> Self:
        if (self.sources.events is None) != (self.outcomes is None):
            raise ValueError("events under [sources] and the [outcomes] table need each other")
        return self

    @model_validator(mode="after")
    def _retention_names_columns(self) -> Self:
        columns, value = self.contract.columns, self.retention.value
        if value is not None and (value not in columns or columns[value].type != "number"):
            raise ValueError(f'retention.value: {quoted(value)} is no "number" under [columns]')
        for name in self.retention.carry:
            if name not in columns:
                raise ValueError(f"retention.carry: {quoted(name)} is not under [columns]")
        return self


def read_settings(path: Path) -> Settings:
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        raise ChurnError(
            f"{path.parent} is not a project: it has no {path.name}.",
            "Run churn init there, or name the project's folder with --project.",
        ) from None
    except UnicodeDecodeError:
        raise ChurnError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ChurnError(f"{path} is not valid TOML: {error}.", "Correct that line.") from None
    parts = {name: tables.pop(name) for name in ("format", "columns") if name in tables}
    customers = tables.pop("customers", {})
    contract = customers | parts if isinstance(customers, dict) else customers
    try:
        return Settings.model_validate(tables | {"contract": contract})
    except ValidationError as error:
        faults = "\n".join(f"- {_describe(fault)}" for fault in error.errors()[:5])
        raise ChurnError(f"{path} has a mistake:\n{faults}", "Correct it there.") from None


def _describe(fault: Any) -> str:
    place = [str(part) for part in fault["loc"] if "[" not in str(part)]
    if place[:1] == ["contract"]:
        place = place[1:] if place[1:2] in (["format"], ["columns"]) else ["customers", *place[1:]]
    problem = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
    return ": ".join(filter(None, [".".join(place), problem.removeprefix("Value error, ")]))
