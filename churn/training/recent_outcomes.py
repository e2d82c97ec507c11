"""Draws the newest outcomes from the history, to set the level of a challenger and its twin."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import cache

from churn.model.examples import FOLDS, Examples
from churn.outcomes.cohorts import label_cohort
from churn.outcomes.history import History, RowWeights
from churn.training.training_set import TrainingSet

MAX_PERIODS = 4
# Of each period. It is more than a training date's share of the rows, so the level is less noisy.
MAX_CELLS = 4_000_000


def with_recent_outcomes(
    training_set: TrainingSet, history: History, row_weights: RowWeights | None = None
) -> TrainingSet:
    """Add each model's recent periods. The twin's hold none of the outcomes that judge it."""
    record, features = training_set.record, training_set.features
    assert record is not None
    rows = min(history.settings.max_rows, MAX_CELLS // len(features.names))

    @cache
    def outcomes_of(day: date) -> Examples:
        cohort = label_cohort(history, features.contract, day, rows, row_weights)
        return cohort.examples(features, history.snapshots).select(features.names)

    def periods(learnt: tuple[date, ...]) -> list[Examples]:
        known = (day for day in history.mature_dates if min(learnt) <= day <= max(learnt))
        return [outcomes_of(day) for day in _a_horizon_apart(known, record.horizon_days)]

    twin = periods(record.twin_dates)
    if not record.across_time:
        twin = [period.where(period.customers % FOLDS != 0) for period in twin]
    return replace(training_set, served_recent=periods(record.served_dates), twin_recent=twin)


def _a_horizon_apart(dates: Iterable[date], horizon_days: int) -> list[date]:
    """Step back from the newest date, so that no leaver counts twice."""
    chosen: list[date] = []
    for day in sorted(dates, reverse=True):
        if not chosen or (chosen[-1] - day).days >= horizon_days:
            chosen.append(day)
    return chosen[:MAX_PERIODS]
