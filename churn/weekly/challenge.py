"""Trains a challenger on this week's examples, and records what was decided about it."""

import hashlib
import json
import re
import shutil
from dataclasses import dataclass, field
from importlib.metadata import version as installed_version

from churn.database import registry, runs
from churn.database.performance import overall_performance
from churn.errors import ChurnError, PassingError
from churn.extracts.contract import Contract
from churn.jobs.content import Content
from churn.jobs.run import Run
from churn.model.examples import Split, fingerprint
from churn.model.versions import Version, load_version
from churn.nightly.champion import CONTENT_FILE, REFERENCE_FILE
from churn.project import Project
from churn.validation.profile import describe_training


@dataclass(frozen=True)
class Lesson:
    """What a challenger learns from and is judged on."""

    split: Split
    contract: Contract
    feature_names: list[str]
    champion: Version | None
    notes: list[str]
    content: Content = field(default_factory=dict)
    attachments: dict[str, str] = field(default_factory=dict)


def load_defender(run: Run) -> Version | None:
    """Return the champion. A damaged one must not stop the training that would replace it."""
    entry = registry.champion(run.project.database)
    if entry is None:
        return None
    try:
        return load_version(run.project.models, entry.version, entry.checksum)
    except PassingError:
        raise
    except ChurnError as error:
        run.summary.notes.append(f"The champion is left out of the comparison. {error.problem}")
        return None


def is_repeat(run: Run, lesson: Lesson, defender: Version | None) -> bool:
    """End the run if this very model has just been trained, is the champion, or was rolled back."""
    database, digest = run.project.database, _digest(run.project, lesson)
    models, champion = registry.registered_models(database), registry.champion(database)
    rolled_back = registry.rolled_back_versions(database)
    settled = {*rolled_back, *(model.version for model in models[-1:])}
    if champion and defender:
        settled.add(champion.version)
    elif champion:
        settled.discard(champion.version)
    twin = next((m for m in models if m.fingerprint == digest and m.version in settled), None)
    if twin is None:
        return False
    if champion is None:
        raise _no_champion(twin.version, twin.reason)
    runs.end_run(database, run.run_id, "unchanged", model_version=twin.version)
    fate = ", which was rolled back" if twin.version in rolled_back else ""
    run.summary.outcome = (
        f"Unchanged: the data and settings are those of {twin.version}{fate}, so nothing was "
        f"trained. {champion.version} stays the champion."
    )
    return True


def train(run: Run, lesson: Lesson) -> registry.RegisteredModel:
    # Late, because importing TensorFlow takes seconds.
    from churn.model.challenger import train_challenger

    project, served = run.project, lesson.split.served
    version = _claim_version(run)
    report = project.reports / f"model_{version}.html"
    reference = describe_training(
        served.features.select(list(lesson.contract.features)), served.churned
    )
    challenger = train_challenger(
        lesson.split,
        lesson.contract,
        project.settings.model,
        feature_names=lesson.feature_names,
        models=project.models,
        version=version,
        champion=lesson.champion,
        attachments={
            REFERENCE_FILE: reference.model_dump_json(),
            CONTENT_FILE: json.dumps(lesson.content),
            **lesson.attachments,
        },
        report=report,
        notes=lesson.notes,
        progress=run.say,
        performance=overall_performance(project.database),
    )
    run.summary.notes += lesson.notes
    run.summary.figures = challenger.figures
    run.summary.facts |= {
        "Challenger": version,
        "Leavers": f"{served.churned.sum():,} of {len(served):,} ({served.churned.mean():.1%})",
        "Model report": str(report.relative_to(project.folder)),
    }
    return registry.RegisteredModel(
        version,
        challenger.checksum,
        _digest(project, lesson),
        challenger.promote,
        challenger.reason,
        challenger.evidence | {"figures": challenger.figures},
    )


def record_decision(run: Run, challenger: registry.RegisteredModel) -> None:
    database = run.project.database
    if all(model.version != challenger.version for model in registry.registered_models(database)):
        registry.register(database, challenger, run.run_id)
    champion = registry.champion(database)
    if champion is None:
        raise _no_champion(challenger.version, challenger.reason)
    run.summary.outcome = (
        f"Promoted {challenger.version}. {challenger.reason}"
        if challenger.promoted
        else f"Kept {champion.version}, and refused {challenger.version}. {challenger.reason}"
    )


def _no_champion(version: str, reason: str) -> ChurnError:
    return ChurnError(
        f"Model {version} wasn't promoted, so there is none to score with. {reason}",
        f"See reports/model_{version}.html. To use it all the same, run churn promote {version}.",
    )


def _digest(project: Project, lesson: Lesson) -> str:
    """Leave out what changes no weight: captions, aliases, and columns only the champion uses."""
    split, names = lesson.split, lesson.feature_names
    used = Split(split.served.select(names), split.twin.select(names), split.judged.select(names))
    vouched = sorted(name for name, column in lesson.contract.columns.items() if column.keep)
    settings = project.settings.model.model_dump_json()
    recipe = [fingerprint(used), settings, vouched, installed_version("churn-scoring")]
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()


def _claim_version(run: Run) -> str:
    """The name goes on record first, so that what a killed run saved under it can be removed."""
    project, database = run.project, run.project.database
    registered = {model.version for model in registry.registered_models(database)}
    abandoned = runs.release_claimed_versions(database) - registered
    for version in abandoned:
        shutil.rmtree(project.models / version, ignore_errors=True)
        (project.reports / f"model_{version}.html").unlink(missing_ok=True)
    # The folder may also hold versions that were registered in another database.
    names = [*registered, *(path.name for path in project.models.glob("v*"))]
    numbers = [int(name[1:]) for name in names if re.fullmatch(r"v\d+", name)]
    version = f"v{max(numbers, default=0) + 1}"
    runs.describe_run(database, run.run_id, model_version=version)
    return version
