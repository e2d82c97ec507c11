"""Reads churn.toml, and words its mistakes."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from churn.errors import ChurnError
from churn.settings.contract import Contract
from churn.settings.gate import GateSettings
from churn.settings.model import ModelSettings
from churn.settings.outcomes import OutcomeSettings
from churn.settings.retention import RetentionSettings
from churn.settings.section import Section
from churn.settings.tables import (
    AlertSettings,
    ClusterSettings,
    DatabaseSettings,
    PruningSettings,
    ScheduleSettings,
    ServeSettings,
    SourceSettings,
)
from churn.text import quoted

SETTINGS_FILE = "churn.toml"
T = TypeVar("T", bound=Section)


class Settings(Section):
    project_id: str
    contract: Contract
    sources: SourceSettings = SourceSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    database: DatabaseSettings = DatabaseSettings()
    gate: GateSettings = GateSettings()
    outcomes: OutcomeSettings | None = None
    retention: RetentionSettings = RetentionSettings()
    serve: ServeSettings = ServeSettings()
    alerts: AlertSettings = AlertSettings()
    history: PruningSettings = PruningSettings()
    cluster: ClusterSettings = ClusterSettings()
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
    return parse_table(Settings, tables | {"contract": contract}, str(path))


def parse_table(kind: type[T], values: Mapping[str, Any], place: str) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = "\n".join(f"- {_describe(fault)}" for fault in error.errors()[:5])
        raise ChurnError(f"{place} has a mistake:\n{faults}", "Correct it there.") from None


def _describe(fault: Any) -> str:
    place = [str(part) for part in fault["loc"] if "[" not in str(part)]
    if place[:1] == ["contract"]:
        place = place[1:] if place[1:2] in (["format"], ["columns"]) else ["customers", *place[1:]]
    problem = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
    return ": ".join(filter(None, [".".join(place), problem.removeprefix("Value error, ")]))
