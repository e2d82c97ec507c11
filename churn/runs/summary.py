"""What the operator is told about a job. It reaches Prefect, so it holds no customer's values."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from churn.errors import ChurnError, lack_of_room
from churn.files import write_text
from churn.project import ERRORS_FOLDER, timestamped_name
from churn.validation.checks import Check

MAX_WARNINGS = 10


@dataclass(frozen=True)
class Summary:
    """Each step's result may bring one. The job adds them up, and decides nothing from them."""

    outcome: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    checks: Sequence[Check] = ()
    drift: Mapping[str, float] = field(default_factory=dict)
    histogram: Sequence[int] = ()
    figures: Sequence[Mapping[str, str | float]] = ()

    def __add__(self, later: "Summary") -> "Summary":
        return Summary(
            later.outcome or self.outcome,
            {**self.facts, **later.facts},
            [*self.notes, *later.notes],
            [*self.checks, *later.checks],
            later.drift or self.drift,
            later.histogram or self.histogram,
            later.figures or self.figures,
        )

    def __str__(self) -> str:
        warnings = [f"Warning [{c.name}] {c}" for c in self.checks if c.outcome == "warning"]
        if hidden := len(warnings[MAX_WARNINGS:]):
            warnings[MAX_WARNINGS:] = [f"And {hidden} more warnings, in the report."]
        reports = [f"{name}: {v}" for name, v in self.facts.items() if name.endswith("report")]
        return "\n".join(filter(None, [*self.notes, *warnings, *reports, self.outcome]))


class Outcome(Summary):
    """The result of the step that does a job's work. It stands even if a later step fails."""


class ChecksFailedError(ChurnError):
    """Data was refused. The summary has every check, the passed ones too."""

    summary = Summary()


def explain_failure(error: Exception, project_folder: Path) -> ChurnError:
    """Return the error in our own words. A library's may hold a value or a password."""
    if isinstance(error, ChurnError):
        return error
    if known := lack_of_room(error, project_folder):
        return known
    details = Path(ERRORS_FOLDER, timestamped_name(datetime.now(), "", ".txt"))
    fix = f"The details are in {details} in the project. They may hold customers' data."
    try:
        write_text(project_folder / details, "".join(traceback.format_exception(error)))
    except OSError as obstacle:
        fix = f"The details couldn't be saved in {project_folder}: {obstacle.strerror}."
    return ChurnError(f"Unexpected {type(error).__name__} in {_place(error)}.", fix)


def _place(error: Exception) -> str:
    """Return the last line of this product that the error passed through."""
    place = "a library"
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("churn.", "churn_flows.")):
            place = f"{module}, line {line}"
    return place
