"""Fits a challenger and its twin, judges the twin, and saves both with the evidence."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from churn.metrics import Probabilities
from churn.model.baseline import baseline_predictions
from churn.model.examples import Examples
from churn.model.fitted import Model
from churn.model.level import shift_to_recent
from churn.model.metrics import Figures
from churn.model.versions import CONTENT_FILE, RECORD_FILE, REFERENCE_FILE, Version, save_version
from churn.model.workers import Fitter, Recipe, fit_here
from churn.progress import log_progress
from churn.reports.model import Verdict, write_model_report
from churn.settings.contract import Contract
from churn.settings.model import ModelSettings
from churn.text import quoted_list
from churn.training.choice import baseline_wins, nested_predictions
from churn.training.comparability import CurrentChampion, why_incomparable
from churn.training.evaluation import importance_of, predictions_of
from churn.training.promotion import BEATEN_NETWORK, Decision, decide
from churn.training.training_set import TrainingSet, require_a_fair_test
from churn.validation.checks import Check
from churn.validation.leaks import find_leaks
from churn.validation.profile import TrainingReference, describe_training


@dataclass(frozen=True)
class Challenger:
    name: str
    served: Model
    twin: Model
    reference: TrainingReference
    champion: str | None
    # Each model's, on the judged rows.
    predictions: dict[str, Probabilities]
    decision: Decision
    # On how its scores differ from the champion's.
    checks: Sequence[Check] = ()

    @property
    def figures(self) -> list[Figures]:
        return [self.decision.metrics[name].figures(name) for name in self.predictions]

    @property
    def evidence(self) -> dict[str, Any]:
        return self.decision.evidence | {"champion": self.champion}


def notes_on(training_set: TrainingSet) -> list[str]:
    note = "This model comes from one labelled table, so it wasn't validated across time."
    return [] if training_set.record else [note]


def fit_challenger(
    training_set: TrainingSet,
    settings: ModelSettings,
    champion: CurrentChampion,
    name: str,
    fit_models: Fitter = fit_here,
) -> Challenger:
    """Fit the served model and its twin, and decide whether they should replace the champion."""
    split, features = training_set.split, training_set.features
    require_a_fair_test(split)
    learnt, everyone, judged = (
        split.twin.select(features.names),
        split.served.select(features.names),
        split.judged,
    )
    log_progress("Checking for leaks")
    leaks = _leaks_not_kept(split.served, features.contract)
    log_progress(f"Fitting the model on {len(everyone):,} rows, and its twin on {len(learnt):,}")
    recipes = [
        Recipe(learnt, settings, training_set.twin_recent),
        Recipe(everyone, settings, training_set.served_recent),
    ]
    twin, served = fit_models(recipes)

    log_progress(f"Judging on {len(judged):,} held-out rows")
    network = predictions_of(twin, judged)
    baseline = baseline_predictions(learnt, judged.features, training_set.twin_recent)
    predictions = {"challenger": network}
    if settings.network == "default" and baseline_wins(judged, network, baseline):
        log_progress("The logistic baseline beats the network, and takes its place")
        twin, served = fit_models([replace(recipe, settings=None) for recipe in recipes])
        predictions = {
            "challenger": nested_predictions(judged, network, baseline),
            BEATEN_NETWORK: network,
        }
    incomparable = why_incomparable(champion, training_set, leaks)
    if champion.version and not incomparable:
        predictions["champion"] = predictions_of(champion.version.load_twin(), judged)
    predictions["baseline"] = baseline
    decision = decide(
        judged,
        predictions,
        learnt_rate=_chance_rate(learnt, training_set.twin_recent),
        leaks={name: why for name, why in leaks.items() if name in features.names},
        incomparable=incomparable,
    )
    if champion.version and decision.lost_to_champion:
        advice = _dropped_columns_advice(champion.version, features.names, name)
        decision = replace(decision, reason=decision.reason + advice)
    own = everyone.features.select(list(features.contract.features))
    reference = describe_training(own, everyone.churned)
    return Challenger(name, served, twin, reference, champion.name, predictions, decision)


def save_challenger(
    challenger: Challenger, training_set: TrainingSet, settings: ModelSettings, models: Path
) -> str:
    """Write the version, and return its checksum."""
    attachments = {
        REFERENCE_FILE: challenger.reference.model_dump_json(),
        CONTENT_FILE: json.dumps(training_set.content),
    }
    if training_set.record:
        attachments[RECORD_FILE] = training_set.record.model_dump_json(indent=1)
    decision = {"promote": challenger.decision.promote, "reason": challenger.decision.reason}
    return save_version(
        models,
        challenger.name,
        served=challenger.served,
        twin=challenger.twin,
        split=training_set.split,
        features=training_set.features,
        settings=settings,
        metrics=challenger.evidence | decision,
        attachments=attachments,
    )


def write_training_report(
    challenger: Challenger,
    training_set: TrainingSet,
    path: Path,
    performance: Sequence[Mapping[str, Any]] = (),
) -> None:
    split, names = training_set.split, training_set.features.names
    write_model_report(
        path,
        title=f"Training report: {challenger.name}",
        verdict=Verdict(challenger.decision.promote, challenger.decision.reason),
        facts={
            "Served model": f"{len(split.served):,} rows, {len(names):,} features",
            "Evaluation twin": f"{len(split.twin):,} rows",
            "Judged on": f"{len(split.judged):,} held-out rows",
            "Champion": challenger.champion or "none yet",
        },
        notes=[*training_set.summary.notes, *notes_on(training_set)],
        examples=split.served.select(names),
        captions=training_set.features.captions,
        churned=split.judged.churned,
        predictions={
            n: found for n, found in challenger.predictions.items() if n != BEATEN_NETWORK
        },
        metrics=challenger.decision.metrics,
        importance=importance_of(challenger.twin, split.judged),
        history=challenger.twin.history,
        performance=performance,
    )


def _chance_rate(learnt: Examples, recent: Sequence[Examples]) -> float:
    """Return the one probability that chance gives everyone. It follows the level too."""
    usual = logit(learnt.churned.mean())
    return float(expit(usual + shift_to_recent(lambda rows: np.full(len(rows), usual), recent)))


def _leaks_not_kept(examples: Examples, contract: Contract) -> dict[str, str]:
    vouched = {name for name, column in contract.columns.items() if column.keep}
    names = [name for name in examples.features.column_names if name not in vouched]
    return find_leaks(examples.features.select(names), examples.churned) if names else {}


def _dropped_columns_advice(champion: Version, names: list[str], version: str) -> str:
    dropped = [name for name in champion.manifest.feature_names if name not in names]
    if not dropped:
        return ""
    return (
        f" The champion still uses {quoted_list(dropped)}. "
        f"To stop that at this cost in accuracy, run `churn promote {version}`."
    )
