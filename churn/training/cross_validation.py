"""`churn evaluate` and `churn tune`, which read and check data as training does."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import tomlkit

from churn.database.performance import overall_performance
from churn.files import write_text
from churn.ingestion.arrivals import Given, receive_labelled_table
from churn.model.champion import load_champion
from churn.project import Project
from churn.runs.summary import Summary
from churn.settings.file import SETTINGS_FILE
from churn.training.evaluation import cross_validate, evaluate_version
from churn.training.training_data import (
    build_training_set,
    read_labelled_table,
    receive_training_data,
)
from churn.training.tuning import TuningResult, tune
from churn.validation.checks import Waiver


def evaluate_champion(
    project: Project,
    given: Given,
    as_of: date | None,
    waiver: Waiver,
    new_outcomes: bool,
    report: Path,
) -> Summary:
    champion, table = load_champion(project), receive_labelled_table(project, given, as_of)
    found = read_labelled_table(project, table, champion.features, waiver)
    performance = overall_performance(project.database)
    return evaluate_version(
        champion.version,
        found.split.served,
        report,
        found.summary.notes,
        new_outcomes=new_outcomes,
        performance=performance,
    )


def cross_validate_settings(
    project: Project, given: Given, as_of: date | None, waiver: Waiver, folds: int, report: Path
) -> Summary:
    found = build_training_set(project, receive_training_data(project, given, as_of), None, waiver)
    note = "The folds hold out customers, not later dates, so this isn't validated across time."
    notes, captions = [note] if found.record else found.summary.notes, found.features.captions
    settings = project.settings.model
    return cross_validate(
        found.split.served, settings, folds, report, captions=captions, notes=notes
    )


def tune_settings(
    project: Project, given: Given, as_of: date | None, waiver: Waiver, folds: int
) -> list[TuningResult]:
    found = build_training_set(project, receive_training_data(project, given, as_of), None, waiver)
    return tune(found.split.served, project.settings.model, project.settings.tune, folds)


def write_model_settings(project: Project, changes: Mapping[str, Any]) -> None:
    """Set keys under [model], and keep the user's comments and layout."""
    path = project.folder / SETTINGS_FILE
    document = tomlkit.parse(path.read_text("utf-8-sig"))
    document.setdefault("model", tomlkit.table()).update(changes)
    write_text(path, tomlkit.dumps(document))
