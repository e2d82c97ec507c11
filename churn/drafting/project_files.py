"""Writes a new project's churn.toml and suites."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import tomlkit
from tzlocal import get_localzone_name

from churn.drafting.suites import draft_suites
from churn.errors import ChurnError
from churn.settings.contract import Contract
from churn.settings.file import SETTINGS_FILE
from churn.settings.tables import ScheduleSettings, SqlSettings

_COMMENTS = {
    "sources": (
        "Where extracts come from when a command is given no file. A path may be dated,\n"
        'like "inbox/customers_{as_of}.csv".'
    ),
    "customers": "A customer has left when the label has the positive value.",
    "format": "How the files are written.",
    "schedule": "When `churn serve` scores and retrains, as cron lines.",
    "outcomes": (
        "The columns of the churn events, how far ahead a score looks, and how many days late\n"
        "an event may arrive."
    ),
    "retention": (
        'capacity is the calls a day. Add value = "COLUMN" to order them by value at risk, and\n'
        'carry = ["COLUMN"] to show columns beside the scores. With churn events, control_share\n'
        "of those selected are not called, and the verdict counts the first enrolment_days."
    ),
    "columns": (
        'type is "number", "category" or "date". Add caption = "..." to name a column in the\n'
        'reasons, aliases = ["..."] when it is renamed, and keep = true to use a left-out one.'
    ),
}


def refuse_to_overwrite(folder: Path) -> None:
    for name in (SETTINGS_FILE, "expectations/training.json", "expectations/scoring.json"):
        if (folder / name).exists():
            raise ChurnError(
                f"{folder.resolve()} already holds a project's {name}.",
                "Edit that project, or start a new one in another folder with --project.",
            )


def source_setting(source: Path | SqlSettings, folder: Path) -> Any:
    """Name a file inside the project by a relative path, so that a copied project still works."""
    if isinstance(source, SqlSettings):
        return source.model_dump(exclude_none=True)
    path, folder = source.parent.resolve() / source.name, folder.resolve()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def write_project(
    folder: Path, contract: Contract, sample: pa.Table, tables: Mapping[str, Mapping[str, Any]]
) -> None:
    """Write churn.toml, with these tables besides the contract's, and the drafted suites."""
    (folder / "expectations").mkdir(parents=True, exist_ok=True)
    for purpose, text in draft_suites(sample, contract).items():
        (folder / "expectations" / f"{purpose}.json").write_text(text, "utf-8")
    (folder / SETTINGS_FILE).write_text(_settings_text(contract, tables), "utf-8")


def _settings_text(contract: Contract, tables: Mapping[str, Mapping[str, Any]]) -> str:
    customers = contract.model_dump(exclude_defaults=True, exclude={"format", "columns"})
    file_format = contract.format.model_dump(exclude_defaults=True)
    schedule = ScheduleSettings().model_dump(include={"scoring", "training"})
    ordered = {
        "sources": {},
        "customers": customers,
        "format": {"encoding": contract.format.encoding} | file_format,
        "schedule": schedule | {"timezone": get_localzone_name() or "UTC"},
        **tables,
        "columns": {n: c.model_dump(exclude_defaults=True) for n, c in contract.columns.items()},
    }
    parts = [
        "# Ties this project to its database. Keep it as it is.\n"
        + tomlkit.dumps({"project_id": str(uuid.uuid4())})
    ]
    for name, table in ordered.items():
        comment = "".join(f"# {line}\n" for line in _COMMENTS.get(name, "").splitlines())
        parts.append(comment + tomlkit.dumps({name: table}))
    return "\n".join(parts)
