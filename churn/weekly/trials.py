"""Evaluating and tuning: they judge models and settings, and promote nothing."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import tomlkit

from churn.database.performance import overall_performance
from churn.extracts.contract import Contract
from churn.extracts.reader import read_table
from churn.jobs.arrivals import training_extract
from churn.jobs.past import as_if_uncalled, history_of
from churn.model.evaluation import Evaluation, cross_validate, evaluate_version
from churn.model.examples import Examples
from churn.model.tuning import Trial, tune
from churn.nightly.champion import require_champion
from churn.outcomes.training_set import build_training_set
from churn.progress import say
from churn.project import Project
from churn.retention.erasure import erased_customers
from churn.settings import SETTINGS_FILE
from churn.weekly.labelled import examples_in


def evaluate_file(
    project: Project, file: str | None, as_of: date | None, new_outcomes: bool, report: Path
) -> Evaluation:
    champion = require_champion(project)
    examples, notes = _labelled(project, champion.contract, file, as_of)
    # A labelled table has no past to measure changes against.
    no_ids = pa.nulls(len(examples), pa.string())
    features = champion.changes({}, project.today()).add_to(examples.features, no_ids)
    return evaluate_version(
        champion.version,
        replace(examples, features=features),
        report,
        notes,
        new_outcomes=new_outcomes,
        performance=overall_performance(project.database),
    )


def cross_validate_file(
    project: Project, file: str | None, as_of: date | None, folds: int, report: Path
) -> Evaluation:
    settings = project.settings
    examples, notes = _training_examples(project, file, as_of)
    captions = settings.contract.captions
    return cross_validate(
        examples, settings.model, folds, report, say, captions=captions, notes=notes
    )


def tune_on_file(project: Project, file: str | None, as_of: date | None, folds: int) -> list[Trial]:
    examples, _ = _training_examples(project, file, as_of)
    return tune(examples, project.settings.model, project.settings.tune, folds, say)


def write_model_settings(project: Project, changes: Mapping[str, Any]) -> None:
    """Keep the user's comments and layout."""
    path = project.folder / SETTINGS_FILE
    document = tomlkit.parse(path.read_text("utf-8-sig"))
    document.setdefault("model", tomlkit.table()).update(changes)
    draft = path.with_suffix(".partial")
    draft.write_text(tomlkit.dumps(document), "utf-8")
    draft.replace(path)


def _training_examples(
    project: Project, file: str | None, as_of: date | None
) -> tuple[Examples, list[str]]:
    contract = project.settings.contract
    history = history_of(project, as_of) if file is None else None
    if history is None or (not history.mature_dates and project.settings.sources.training):
        return _labelled(project, contract, file, as_of)
    note = "The folds hold out customers, not later dates, so this isn't validated across time."
    keep = as_if_uncalled(project, history)
    return build_training_set(history, contract, keep=keep).split.served, [note]


def _labelled(
    project: Project, contract: Contract, file: str | None, as_of: date | None
) -> tuple[Examples, list[str]]:
    extract = training_extract(project, file, as_of)
    rows = read_table(extract.source, contract, need_id=False, need_label=True)
    if contract.id in rows.column_names:
        rows = rows.filter(~erased_customers(project).among(rows[contract.id]))
    examples = examples_in(rows, contract, extract.as_of)
    skipped = len(rows) - len(examples)
    note = f"{skipped:,} of {len(rows):,} rows were left out as faulty, repeated or unlabelled."
    return examples, [note] if skipped else []
