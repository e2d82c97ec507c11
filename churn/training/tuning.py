"""Cross-validates every combination in a grid of settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import ValidationError

from churn.errors import ChurnError
from churn.model.examples import Examples
from churn.model.metrics import Figures, Metrics, average, measure
from churn.progress import log_progress
from churn.settings.model import ModelSettings
from churn.training.evaluation import fit_folds, held_out_folds, predictions_of

MAX_COMBINATIONS = 500
EXAMPLE = "Under [tune] in churn.toml, give each setting a list, such as batch_size = [25, 32]."


@dataclass(frozen=True)
class TuningResult:
    """One combination, as the grid spells it, and its mean over the folds."""

    changes: dict[str, Any]
    metrics: Metrics

    @property
    def figures(self) -> Figures:
        return self.metrics.figures(_describe(self.changes))


def tune(
    examples: Examples,
    settings: ModelSettings,
    grid: Mapping[str, Sequence[Any]],
    folds: int,
) -> list[TuningResult]:
    """Try each combination on the same folds, and return them best first by log-loss."""
    # A mistake in the last combination must not surface after hours of fitting.
    candidates = [(changes, _changed(settings, changes)) for changes in _combinations(grid)]
    held_out = held_out_folds(examples, folds)
    trials: list[TuningResult] = []
    for number, (changes, candidate) in enumerate(candidates, 1):
        log_progress(f"Trying {_describe(changes)} ({number} of {len(candidates)})")
        try:
            by_fold = [
                measure(examples.churned[held], predictions_of(model, examples.where(held)))
                for held, model in fit_folds(examples, candidate, held_out)
            ]
        except ChurnError as error:
            # One learning rate that diverges must not cost the rest of the grid.
            if number == len(candidates) and not trials:
                raise
            log_progress(f"Left out {_describe(changes)}. {error.problem}")
        else:
            trials.append(TuningResult(changes, average(by_fold)))
    return sorted(trials, key=lambda trial: trial.metrics.log_loss)


def _combinations(grid: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if not grid:
        raise ChurnError("There is no grid of settings to try.", EXAMPLE)
    for name, values in grid.items():
        if not isinstance(values, list | tuple) or not values:
            raise ChurnError(f"{name} under [tune] is not a list of values to try.", EXAMPLE)
    if (count := math.prod(map(len, grid.values()))) > MAX_COMBINATIONS:
        raise ChurnError(
            f"The grid has {count:,} combinations, and the limit is {MAX_COMBINATIONS}.",
            "Shorten the lists under [tune] in churn.toml.",
        )
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _changed(settings: ModelSettings, changes: dict[str, Any]) -> ModelSettings:
    try:
        return ModelSettings.model_validate(settings.model_dump() | changes)
    except ValidationError as error:
        fault = error.errors()[0]
        setting = f"{fault['loc'][0]}: " if fault["loc"] else ""
        raise ChurnError(
            f"Can't try {_describe(changes)}. {setting}{fault['msg']}.",
            "Under [tune] in churn.toml, list only keys and values that [model] accepts.",
        ) from None


def _describe(changes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in changes.items())
