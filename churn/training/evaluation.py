"""Judges a saved version on a labelled file, or a choice of settings by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.metrics import Probabilities, has_both_classes
from churn.model.baseline import baseline_predictions
from churn.model.examples import FOLDS, Examples, require_both_classes
from churn.model.fitted import Model
from churn.model.metrics import Metrics, average, measure
from churn.model.versions import Version, require_finite
from churn.model.workers import Recipe, fit_here
from churn.progress import log_progress
from churn.reports.model import write_model_report
from churn.runs.summary import Summary
from churn.settings.model import ModelSettings
from churn.text import quoted_list
from churn.validation.leaks import find_leaks

IMPORTANCE_ROWS = 2000
MAX_FOLDS = 20


def evaluate_version(
    version: Version,
    examples: Examples,
    report: Path,
    notes: Sequence[str] = (),
    *,
    new_outcomes: bool = False,
    performance: Sequence[Mapping[str, Any]] = (),
) -> Summary:
    """Judge the version on rows that it can't have learnt from, and write the report.

    `new_outcomes` vouches that every outcome came after training, so that known customers count.
    """
    names = version.manifest.feature_names
    if missing := [name for name in names if name not in examples.features.column_names]:
        raise ChurnError(
            f"Model {version.name} needs {quoted_list(missing)}, which this data doesn't give.",
            "Use data with every feature of the model, or `churn evaluate --folds 5`.",
        )
    examples = examples.select(names)
    subject, model, chosen, caveats = _choose_model_and_rows(version, examples, new_outcomes)
    judged = examples.where(chosen)
    predictions = {
        subject: predictions_of(model, judged),
        "baseline": _baseline_out_of_fold(examples, FOLDS, chosen),
    }
    metrics = {name: measure(judged.churned, found) for name, found in predictions.items()}
    notes = [*caveats, *_leak_warnings(examples), *notes]
    write_model_report(
        report,
        title=f"Evaluation report: {version.name}",
        facts={
            "Model": f"{version.name}, trained on {version.manifest.created_at[:10]}",
            "Judged on": f"{len(judged):,} of {len(examples):,} rows",
            "Baseline": f"fitted on this data, in {FOLDS} folds",
        },
        notes=notes,
        examples=examples,
        captions=version.features.captions,
        churned=judged.churned,
        predictions=predictions,
        metrics=metrics,
        importance=importance_of(model, judged),
        history=model.history,
        performance=performance,
    )
    return Summary(notes=notes, figures=[found.figures(name) for name, found in metrics.items()])


def cross_validate(
    examples: Examples,
    settings: ModelSettings,
    folds: int,
    report: Path,
    *,
    captions: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> Summary:
    """Return the network's and the baseline's mean over the folds, then each fold's figures."""
    held_out = held_out_folds(examples, folds)
    predictions = {
        "network": np.empty(len(examples)),
        "baseline": _baseline_out_of_fold(examples, folds, np.ones(len(examples), np.bool_)),
    }
    importances = []
    for held, model in fit_folds(examples, settings, held_out):
        judged = examples.where(held)
        predictions["network"][held] = predictions_of(model, judged)
        importances.append(importance_of(model, judged))
    by_fold = {
        name: [measure(examples.churned[held], found[held]) for held in held_out]
        for name, found in predictions.items()
    }
    metrics: dict[str, Metrics] = {name: average(found) for name, found in by_fold.items()}
    metrics |= {f"fold {n}": found for n, found in enumerate(by_fold["network"], 1)}
    notes = [*_leak_warnings(examples), *notes]
    write_model_report(
        report,
        title="Cross-validation report",
        facts={
            "Folds": f"{folds}, by customer",
            "Accuracy": "the mean over the folds; curves pool them",
            "Training curves": "from the last fold",
            "Network": settings.network,
        },
        notes=notes,
        examples=examples,
        captions=captions or {},
        churned=examples.churned,
        predictions=predictions,
        metrics=metrics,
        importance={name: sum(fold[name] for fold in importances) for name in model.feature_names},
        history=model.history,
    )
    return Summary(notes=notes, figures=[found.figures(name) for name, found in metrics.items()])


def held_out_folds(examples: Examples, folds: int) -> list[NDArray[np.bool_]]:
    """Return each fold's rows. Folds that can't work are refused here, before any fitting."""
    if not 2 <= folds <= MAX_FOLDS:
        raise ChurnError(f"Can't cross-validate on {folds} folds.", f"Use 2 to {MAX_FOLDS}.")
    held_out = [examples.customers % folds == fold for fold in range(folds)]
    for number, held in enumerate(held_out, 1):
        if not held.any():
            raise ChurnError(f"There are too few customers for {folds} folds.", "Use fewer folds.")
        require_both_classes(examples.churned[~held], 2, f"The data outside fold {number}")
    return held_out


def fit_folds(
    examples: Examples,
    settings: ModelSettings,
    held_out: Sequence[NDArray[np.bool_]],
) -> Iterator[tuple[NDArray[np.bool_], Model]]:
    for number, held in enumerate(held_out, 1):
        log_progress(f"Fold {number} of {len(held_out)}")
        yield held, fit_here([Recipe(examples.where(~held), settings)])[0]


def predictions_of(model: Model, examples: Examples) -> Probabilities:
    probability = model.predict(examples.features.select(model.feature_names))
    return require_finite(probability.astype(np.float64))


def importance_of(model: Model, examples: Examples) -> dict[str, float]:
    """Return the mean size of each feature's contribution to a customer's score."""
    features = examples.sample(IMPORTANCE_ROWS).features.select(model.feature_names)
    sizes = np.abs(model.contributions(features)).mean(axis=0)
    return dict(zip(model.feature_names, sizes.tolist(), strict=True))


def _choose_model_and_rows(
    version: Version, examples: Examples, new_outcomes: bool
) -> tuple[str, Model, NDArray[np.bool_], list[str]]:
    """Choose the model and the rows, so that training fit is never passed off as accuracy."""
    new = ~version.fitted_on(examples, "served")
    if new.all():
        return "champion", version.model, new, []
    overlap = f"This data holds customers that {version.name} was fitted on."
    if new_outcomes:
        vouched = f"{overlap} They are judged, on your word that these outcomes came later."
        return "champion", version.model, np.ones_like(new), [vouched]
    new_to_twin = ~version.fitted_on(examples, "twin")
    # The served model is the one asked about, so it is preferred while it has rows enough.
    if 2 * new.sum() >= new_to_twin.sum() and has_both_classes(examples.churned[new]):
        caveat = f"{overlap} Only the {new.sum():,} rows that are surely new to it are judged."
        return "champion", version.model, new, [caveat]
    if not has_both_classes(examples.churned[new_to_twin]):
        raise ChurnError(
            f"{overlap} Too few others remain to judge it on.",
            "Use other customers, or `churn evaluate --folds 5`. "
            "If every outcome here came after training, add --new-outcomes.",
        )
    caveat = (
        f"{overlap} Judging it on them would flatter it, so these figures are its evaluation "
        f"twin's, on the {new_to_twin.sum():,} rows that the twin was not fitted on."
    )
    return "champion's twin", version.load_twin(), new_to_twin, [caveat]


def _baseline_out_of_fold(
    examples: Examples, folds: int, chosen: NDArray[np.bool_]
) -> Probabilities:
    # Only when every customer is in one fold is there nothing to learn from.
    probability = np.full(len(examples), examples.churned.mean())
    for fold in range(folds):
        held = examples.customers % folds == fold
        if (wanted := held & chosen).any() and not held.all():
            features = examples.features.filter(wanted)
            probability[wanted] = baseline_predictions(examples.where(~held), features)
    return probability[chosen]


def _leak_warnings(examples: Examples) -> list[str]:
    if leaks := find_leaks(examples.features, examples.churned):
        return [f"These figures may be too good, from a leak in {quoted_list(list(leaks))}."]
    return []
