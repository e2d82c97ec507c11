"""What the weekly retrain learns from and is judged on, drawn from the mature dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from churn.errors import ChurnError
from churn.extracts.contract import Contract
from churn.model.examples import FEWEST_OF_A_CLASS, FOLDS, Examples, Split
from churn.outcomes.change_choice import choose_changes
from churn.outcomes.changes import Change, earlier_date, with_change_columns
from churn.outcomes.history import History, Keep
from churn.outcomes.labels import Cohort, label_cohort, leave_out, require_matching_ids
from churn.outcomes.record import TrainingRecord, record_of
from churn.outcomes.settings import OutcomeSettings

if TYPE_CHECKING:
    from churn.model.versions import Version

# Dates closer than this have nearly the same customers and the same leavers.
DAYS_APART = 7
MOST_CELLS = 30_000_000


class NothingMatureError(ChurnError):
    """No snapshot's outcomes are known yet. A new project gets past this by waiting."""


@dataclass(frozen=True)
class TrainingSet:
    split: Split
    # The project's contract, with the types and captions of the change features.
    contract: Contract
    feature_names: list[str]
    record: TrainingRecord
    notes: list[str]
    # Why the champion's twin can't be judged on this split, if it can't.
    champion_unfit: str | None


def build_training_set(
    history: History,
    contract: Contract,
    champion: "Version | None" = None,
    keep: Keep | None = None,
) -> TrainingSet:
    """Return the same split for the same mature dates, events and settings."""
    settings, mature = history.settings, require_mature_dates(history)
    newest = mature[-1]
    require_matching_ids(history, newest)
    before_gap = [day for day in mature if day + timedelta(settings.horizon_days) <= newest]
    served_dates = sample_dates(mature, settings)
    twin_dates = sample_dates(before_gap, settings) if before_gap else served_dates
    most_rows = min(settings.max_rows, MOST_CELLS // max(len(contract.features), 1))

    @cache
    def cohort(as_of: date, rows: int) -> Cohort:
        return label_cohort(history, contract, as_of, rows, keep)

    def gather(dates: list[date], changes: list[Change], held_out: bool) -> list[Examples]:
        cohorts = (cohort(day, most_rows // len(dates)) for day in dates)
        parts = [each.with_changes(changes, history, contract, training=True) for each in cohorts]
        return [part.where(part.customers % FOLDS != 0) for part in parts] if held_out else parts

    candidates = _candidates(history, contract, twin_dates)
    parts = gather(twin_dates, candidates, held_out=not before_gap)
    days = np.repeat([day.toordinal() for day in twin_dates], [len(part) for part in parts])
    twin = _stack(parts)
    _require_leavers(twin, twin_dates)
    # A column added since would be blank wherever a model could be validated on it.
    unseen = [name for name in contract.features if twin.features[name].null_count == len(twin)]
    learnable = leave_out(contract, dict.fromkeys(unseen, "not in the older snapshots"))
    changes = choose_changes(twin, days, candidates, need_gain=settings.change_features == "auto")
    changes = [change for change in changes if change.column not in unseen]
    names = [*learnable.features, *(change.name for change in changes)]

    on_fifth, theirs, unfit = _fair_to(champion, newest, settings)
    on_fifth = on_fifth or not before_gap
    judged_changes = list(dict.fromkeys([*changes, *theirs]))
    judged = cohort(newest, most_rows).with_changes(
        judged_changes, history, contract, training=False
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
        judged_changes=tuple(judged_changes),
    )
    return TrainingSet(
        Split(served.select(names), twin.select(names), judged),
        with_change_columns(learnable, judged_changes),
        names,
        record,
        [*_describe(record, len(candidates), unseen), *history.notes],
        unfit,
    )


def require_mature_dates(history: History) -> list[date]:
    if mature := history.mature_dates:
        return mature
    settings = history.settings
    if not history.snapshots:
        raise NothingMatureError(
            "There are no snapshots to learn from.",
            "Import past extracts, or train on a labelled table.",
        )
    oldest = min(history.snapshots)
    due = oldest + timedelta(settings.horizon_days + settings.label_lag_days)
    if due > history.today:
        problem = f"The oldest snapshot, of {oldest}, is mature on {due} at the earliest."
        fix = "Wait, import older extracts, or train on a labelled table."
    else:
        problem = "The churn events don't cover the horizon and the label lag of any snapshot."
        fix = "Check that the events are up to date, and reach back as far as the snapshots."
    raise NothingMatureError(" ".join(["No date is mature yet.", problem, *history.notes]), fix)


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


def _candidates(history: History, contract: Contract, dates: list[date]) -> list[Change]:
    days = history.settings.change_days
    possible = any(earlier_date(history.snapshots, day, days) for day in dates)
    if history.settings.change_features == "off" or not possible:
        return []
    numbers = [name for name, column in contract.features.items() if column.type == "number"]
    changes = (Change(column=name, days=days) for name in numbers)
    return [change for change in changes if change.name not in contract.columns]


def _fair_to(
    champion: "Version | None", judged_date: date, settings: OutcomeSettings
) -> tuple[bool, tuple[Change, ...], str | None]:
    """Return whether only the held-out fifth may judge, what it must carry, and any obstacle."""
    record = record_of(champion)
    if record is None:
        # Nobody knows which period a labelled table covers, but its twin never saw that fifth.
        return champion is not None, (), None
    if record.horizon_days != settings.horizon_days:
        return False, (), f"it predicts {record.horizon_days} days ahead"
    if record.judged_date == judged_date:
        # Nothing is newly mature, so the split must be the very one that the champion had.
        return record.judged_on_fifth, record.judged_changes, None
    if record.twin_learned_through <= judged_date:
        return False, record.changes, None
    if not record.across_time:
        return True, record.changes, None
    return False, (), f"it learned from outcomes later than {judged_date}"


def _stack(parts: list[Examples]) -> Examples:
    return Examples(
        pa.concat_tables(part.features for part in parts).unify_dictionaries(),
        np.concatenate([part.churned for part in parts]),
        np.concatenate([part.customers for part in parts]),
    )


def _require_leavers(examples: Examples, dates: list[date]) -> None:
    if (leavers := int(examples.churned.sum())) < FEWEST_OF_A_CLASS:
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
