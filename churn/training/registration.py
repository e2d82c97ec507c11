"""The steps that train a project's challenger, and record what was decided about it."""

import hashlib
import json
import re
import shutil
from dataclasses import dataclass, replace
from importlib.metadata import version as installed_version

from churn.database import registry, runs
from churn.database.performance import overall_performance
from churn.errors import ChurnError
from churn.ingestion.checks import describe_accepted
from churn.model.examples import Split, split_digest
from churn.model.versions import MANIFEST
from churn.model.workers import Fitter, fit_here
from churn.progress import log_progress
from churn.project import Project
from churn.runs.run import Run
from churn.runs.summary import Outcome, Summary
from churn.steps import step
from churn.training.challenger import (
    fit_challenger,
    notes_on,
    save_challenger,
    write_training_report,
)
from churn.training.comparability import CurrentChampion
from churn.training.score_change import compare_scores
from churn.training.training_data import TrainingData, why_training_waits
from churn.training.training_set import TrainingSet
from churn.validation.checks import Waiver


@dataclass(frozen=True)
class SavedChallenger:
    entry: registry.RegisteredModel
    summary: Summary
    # It names only the checks that failed, and were let pass.
    accepted: Waiver


@step("Look for mature dates", retry=True)
def skip_if_immature(
    project: Project, run: Run, data: TrainingData, champion: CurrentChampion
) -> Outcome | None:
    """End the run if there is a champion, and no outcomes to learn from yet."""
    if not (immature := why_training_waits(data, champion.version)):
        return None
    runs.end_run(project.database, run.id, "unchanged")
    return Outcome(f"Unchanged. {immature.problem} {champion.name} stays the champion.")


@step("Compare with earlier training", retry=True)
def skip_if_unchanged(
    project: Project, run: Run, training_set: TrainingSet, champion: CurrentChampion, waiver: Waiver
) -> Outcome | None:
    """End the run if this very model has just been trained, is the champion, or was rolled back."""
    database, digest = project.database, _digest(project, training_set)
    models, rolled_back = (
        registry.registered_models(database),
        registry.rolled_back_versions(database),
    )
    settled = {champion.name, *rolled_back, *(model.version for model in models[-1:])}
    if champion.version is None:
        settled.discard(champion.name)
    same = next((m for m in models if m.fingerprint == digest and m.version in settled), None)
    if same is None:
        return None
    held_back_by = same.evidence.get("held_back_by", ()) if same.version != champion.name else ()
    if {*held_back_by} & {*waiver.checks, *project.settings.gate.warn_only}:
        return None
    if champion.name is None:
        raise _no_champion(same.version, same.reason)
    runs.end_run(database, run.id, "unchanged", model_version=same.version)
    fate = ", which was rolled back" if same.version in rolled_back else ""
    return Outcome(
        f"Unchanged: the data and settings are those of {same.version}{fate}, so nothing was "
        f"trained. {champion.name} stays the champion."
    )


@step("Train and judge the challenger")
def train_challenger(
    project: Project,
    run: Run,
    training_set: TrainingSet,
    champion: CurrentChampion,
    waiver: Waiver,
    fit_models: Fitter = fit_here,
) -> SavedChallenger:
    settings, churned = project.settings.model, training_set.split.served.churned
    name = _claim_version(project, run)
    challenger = fit_challenger(training_set, settings, champion, name, fit_models)
    if champion.version:
        log_progress("Scoring the same customers with both models")
        retention, warn_only = project.settings.retention, project.settings.gate.warn_only
        challenger = compare_scores(
            challenger, training_set, champion.version, retention, waiver, warn_only
        )
    log_progress("Writing the report and saving the version")
    report, performance = (
        project.reports / f"model_{name}.html",
        overall_performance(project.database),
    )
    write_training_report(challenger, training_set, report, performance)
    entry = registry.RegisteredModel(
        name,
        save_challenger(challenger, training_set, settings, project.models),
        _digest(project, training_set),
        challenger.decision.promote,
        challenger.decision.reason,
        challenger.evidence | {"figures": challenger.figures},
    )
    facts = {
        "Challenger": name,
        "Leavers": f"{churned.sum():,} of {len(churned):,} ({churned.mean():.1%})",
        "Model report": str(report.relative_to(project.folder)),
    }
    notes = [*notes_on(training_set), *describe_accepted(challenger.checks, waiver)]
    summary = Summary(
        facts=facts, notes=notes, checks=challenger.checks, figures=challenger.figures
    )
    checks = [*training_set.summary.checks, *challenger.checks]
    accepted = sorted({check.name for check in checks if check.outcome == "accepted"})
    return SavedChallenger(entry, summary, replace(waiver, checks=tuple(accepted)))


@step("Record the decision", retry=True)
def record_decision(project: Project, run: Run, challenger: SavedChallenger) -> Outcome:
    database, entry = project.database, challenger.entry
    if all(model.version != entry.version for model in registry.registered_models(database)):
        # First, so that no champion is ever without the record of who let it through.
        _record_accepted(project, run, challenger.accepted)
        registry.register(database, entry, run.id)
    if (champion := registry.champion(database)) is None:
        raise _no_champion(entry.version, entry.reason)
    if entry.promoted:
        return Outcome(f"Promoted {entry.version}. {entry.reason}")
    return Outcome(f"Kept {champion.version}, and refused {entry.version}. {entry.reason}")


def _record_accepted(project: Project, run: Run, accepted: Waiver) -> None:
    with project.database.writing() as connection:
        for name in accepted.checks:
            subject = f"{name} in run {run.id}"
            runs.record_action(connection, "accept", subject, accepted.by, accepted.because)


def _no_champion(version: str, reason: str) -> ChurnError:
    return ChurnError(
        f"Model {version} wasn't promoted, so there is none to score with. {reason}",
        f"See reports/model_{version}.html. To use it all the same, run churn promote {version}.",
    )


def _digest(project: Project, training_set: TrainingSet) -> str:
    """Hash all that decides the weights. Captions, aliases and the champion's columns don't."""
    split, names = training_set.split, training_set.features.names
    used = Split(split.served.select(names), split.twin.select(names), split.judged.select(names))
    kept = sorted(n for n, column in training_set.features.contract.columns.items() if column.keep)
    settings = project.settings.model.model_dump_json()
    recipe = [split_digest(used), settings, kept, installed_version("churn-scoring")]
    recipe += [str(period.churned.sum()) for period in training_set.served_recent]
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()


def _claim_version(project: Project, run: Run) -> str:
    """Put the next name on record, so that what a killed run saves under it can be removed."""
    registered = {model.version for model in registry.registered_models(project.database)}
    for version in runs.release_claimed_versions(project.database) - registered:
        if (project.models / version / MANIFEST).exists():
            shutil.rmtree(project.models / version, ignore_errors=True)
        (project.reports / f"model_{version}.html").unlink(missing_ok=True)
    # The folders may also hold versions of another database, or the user's own files.
    paths = [*project.models.glob("v*"), *project.reports.glob("model_v*.html")]
    names = [*registered, *(path.stem.removeprefix("model_") for path in paths)]
    numbers = [int(name[1:]) for name in names if re.fullmatch(r"v\d+", name)]
    version = f"v{max(numbers, default=0) + 1}"
    runs.describe_run(project.database, run.id, model_version=version)
    return version
