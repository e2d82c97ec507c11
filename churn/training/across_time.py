"""Draws a training set from the mature dates."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache

import numpy as np
import pyarrow as pa

from churn.errors import ChurnError
from churn.features.changes import Change, earlier_date
from churn.features.feature_set import FeatureSet
from churn.model.examples import FOLDS, MIN_OF_A_CLASS, Examples, Split
from churn.model.record import TrainingRecord
from churn.model.versions import Version
from churn.outcomes.cohorts import Cohort, label_cohort
from churn.outcomes.history import History, RowWeights
from churn.outcomes.maturity import describe_left_out
from churn.outcomes.reconciliation import require_agreement
from churn.runs.summary import Summary
from churn.settings.contract import Contract
from churn.settings.outcomes import OutcomeSettings
from churn.training.change_selection import choose_changes
from churn.training.comparability import rows_fair_to
from churn.training.training_set import TrainingSet

# Dates closer than this have nearly the same customers and the same leavers.
DAYS_APART = 7
MAX_CELLS = 30_000_000


def training_set_from_history(
    history: History,
    contract: Contract,
    champion: Version | None = None,
    row_weights: RowWeights | None = None,
) -> TrainingSet:
    """Return the same split for the same mature dates, events and settings."""
    if immature := why_nothing_is_mature(history):
        raise immature
    settings, mature = history.settings, history.mature_dates
    newest = mature[-1]
    require_agreement(history)
    before_gap = [day for day in mature if day + timedelta(settings.horizon_days) <= newest]
    served_dates = sample_dates(mature, settings)
    twin_dates = sample_dates(before_gap, settings) if before_gap else served_dates
    max_rows = min(settings.max_rows, MAX_CELLS // max(len(contract.features), 1))

    @cache
    def cohort(as_of: date, rows: int) -> Cohort:
        return label_cohort(history, contract, as_of, rows, row_weights)

    contract = (
        FeatureSet(contract).with_placeholders(cohort(newest, max_rows).rows, newest).contract
    )

    def gather(dates: list[date], changes: list[Change], held_out: bool) -> list[Examples]:
        cohorts = (cohort(day, max_rows // len(dates)) for day in dates)
        features = FeatureSet(contract, tuple(changes))
        parts = [each.training_examples(features, history.snapshots) for each in cohorts]
        return [part.where(part.customers % FOLDS != 0) for part in parts] if held_out else parts

    candidates = _candidates(history, contract, twin_dates)
    parts = gather(twin_dates, candidates, held_out=not before_gap)
    days = np.repeat([day.toordinal() for day in twin_dates], [len(part) for part in parts])
    twin = _stack(parts)
    _require_leavers(twin, twin_dates)
    # A column added since would be blank wherever a model could be validated on it.
    unseen = [name for name in contract.features if twin.features[name].null_count == len(twin)]
    learnable = contract.leaving_out(dict.fromkeys(unseen, "not in the older snapshots"))
    changes = choose_changes(twin, days, candidates, need_gain=settings.change_features == "auto")
    changes = [change for change in changes if change.column not in unseen]
    features = FeatureSet(learnable, tuple(changes))

    on_fifth, theirs = rows_fair_to(champion, newest, settings.horizon_days)
    on_fifth = on_fifth or not before_gap
    judged_changes = tuple(dict.fromkeys([*changes, *theirs]))
    judged = cohort(newest, max_rows).examples(
        FeatureSet(contract, judged_changes), history.snapshots
    )
    if on_fifth:
        judged = judged.where(judged.customers % FOLDS == 0)
    served = _stack(gather(served_dates, changes, held_out=False))

    record = TrainingRecord(
        horizon_days=settings.horizon_days,
        served_dates=tuple(served_dates),
        twin_dates=tuple(twin_dates),
        judged_date=newest,
        across_time=bool(before_gap),
        changes=tuple(changes),
        judged_on_fifth=on_fifth,
        judged_changes=judged_changes,
    )
    split = Split(served.select(features.names), twin.select(features.names), judged)
    source = {"Source": f"{len(history.snapshots):,} snapshots and the churn events"}
    notes = [*_describe(record, len(candidates), unseen), *history.notes]
    notes += describe_left_out(_why_left_out(history, {*served_dates, *twin_dates}))
    return TrainingSet(split, features, Summary(facts=source, notes=notes), record)


def why_nothing_is_mature(history: History) -> ChurnError | None:
    if history.mature_dates:
        return None
    settings = history.settings
    if not history.population.dates():
        return ChurnError(
            "There are no snapshots to learn from.",
            "Import past extracts, or train on a labelled table.",
        )
    oldest = min(history.population.dates())
    due = oldest + timedelta(settings.horizon_days + settings.label_lag_days)
    if due > history.today:
        problem = f"The oldest snapshot, of {oldest}, is mature on {due} at the earliest."
        fix = "Wait, import older extracts, or train on a labelled table."
    else:
        problem = "The churn events don't cover the horizon and the label lag of any snapshot."
        fix = "Check that the events are up to date, and reach back as far as the snapshots."
        reasons = {day: history.maturity.why_immature(day) for day in history.population.dates()}
        problem = " ".join([problem, *describe_left_out(reasons)])
    return ChurnError(" ".join(["No date is mature yet.", problem, *history.notes]), fix)


def sample_dates(mature: list[date], settings: OutcomeSettings) -> list[date]:
    """Take the newest date, then ever longer steps back: recent behaviour matters most."""
    newest = mature[-1]
    chosen = [newest]
    for day in reversed(mature):
        age = (newest - day).days
        if len(chosen) == settings.max_dates or age > settings.history_days:
            break
        # The last step stops short of the limit, so that a date is found within it.
        due = settings.history_days * (len(chosen) / settings.max_dates) ** 2
        if age >= due and (chosen[-1] - day).days >= min(DAYS_APART, settings.horizon_days):
            chosen.append(day)
    return chosen[::-1]


def _why_left_out(history: History, used: set[date]) -> dict[date, str]:
    settings = history.settings
    oldest = max(used) - timedelta(settings.history_days)
    too_old = f"history_days is {settings.history_days}"
    thinned = f"training takes up to {settings.max_dates} dates, further apart the older they are"
    return {
        day: history.maturity.why_immature(day) or (too_old if day < oldest else thinned)
        for day in history.population.dates()
        if day not in used
    }


def _candidates(history: History, contract: Contract, dates: list[date]) -> list[Change]:
    days = history.settings.change_days
    possible = any(earlier_date(history.snapshots, day, days) for day in dates)
    if history.settings.change_features == "off" or not possible:
        return []
    numbers = [name for name, column in contract.features.items() if column.type == "number"]
    changes = (Change(column=name, days=days) for name in numbers)
    return [change for change in changes if change.name not in contract.columns]


def _stack(parts: list[Examples]) -> Examples:
    return Examples(
        pa.concat_tables(part.features for part in parts).unify_dictionaries(),
        np.concatenate([part.churned for part in parts]),
        np.concatenate([part.customers for part in parts]),
    )


def _require_leavers(examples: Examples, dates: list[date]) -> None:
    if (leavers := int(examples.churned.sum())) < MIN_OF_A_CLASS:
        raise ChurnError(
            f"Only {leavers} of the {len(examples):,} rows from {_period(dates)} are of "
            "customers who then left: too few to learn from.",
            "Import more history, or raise horizon_days under [outcomes] in churn.toml.",
        )


def _describe(record: TrainingRecord, candidates: int, unseen: list[str]) -> list[str]:
    notes = [
        f"The served model predicts leaving within {record.horizon_days} days, and learned from "
        f"{_period(record.served_dates)}."
    ]
    if not record.across_time:
        notes.append(
            "The history is too short to validate across time, so a fifth of the customers of "
            f"{record.judged_date} was held out instead."
        )
    else:
        notes.append(
            f"Validated across time: the twin learned from {_period(record.twin_dates)}, with "
            f"outcomes up to {record.twin_learned_through}, and was judged on the customers of "
            f"{record.judged_date}."
        )
        if record.judged_on_fifth:
            notes.append("Only the fifth of them that the champion's twin never saw was used.")
    if record.changes:
        notes.append(f"Change features: {', '.join(change.name for change in record.changes)}.")
    elif candidates:
        notes.append(f"None of {candidates} change features showed a gain on validation rows.")
    if unseen:
        notes.append(f"Left out until older snapshots have values for them: {', '.join(unseen)}.")
    return notes


def _period(dates: Sequence[date]) -> str:
    if len(dates) == 1:
        return f"the snapshot of {dates[0]}"
    return f"{len(dates)} snapshots of {dates[0]} to {dates[-1]}"
