"""Whether the champion can fairly be compared with a challenger, and on which rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from churn.database import registry
from churn.errors import ChurnError
from churn.features.changes import Change
from churn.model.record import TrainingRecord
from churn.model.versions import Version, load_version
from churn.project import Project
from churn.runs.summary import Summary
from churn.settings.contract import Contract
from churn.steps import step
from churn.text import quoted_list
from churn.training.training_set import TrainingSet


@dataclass(frozen=True)
class CurrentChampion:
    name: str | None = None
    # None if there is no champion, or its files can't be used.
    version: Version | None = None
    summary: Summary = field(default_factory=Summary)


@step("Load the champion", retry=True)
def load_champion_if_usable(project: Project) -> CurrentChampion:
    """Load the champion. A damaged one must not stop the training that would replace it."""
    if (entry := registry.champion(project.database)) is None:
        return CurrentChampion()
    try:
        version = load_version(project.models, entry.version, entry.checksum)
    except ChurnError as error:
        note = f"The champion is left out of the comparison. {error.problem}"
        return CurrentChampion(entry.version, summary=Summary(notes=[note]))
    return CurrentChampion(entry.version, version)


def why_incomparable(
    champion: CurrentChampion, training_set: TrainingSet, leaks: Mapping[str, str]
) -> str | None:
    """Say why the champion's twin can't be judged on this training set, if it can't."""
    if (version := champion.version) is None:
        return "its files can't be used" if champion.name else None
    split, record, contract = (
        training_set.split,
        training_set.record,
        training_set.features.contract,
    )
    old, names = version.features.contract, version.manifest.feature_names
    if record and (
        why := _why_out_of_step(version.record, record.judged_date, record.horizon_days)
    ):
        return why
    if old.id != contract.id:
        return "its customers were identified by another column"
    if (old.label, old.positive) != (contract.label, contract.positive):
        return "it was trained on another label"
    if missing := [name for name in names if name not in split.judged.features.column_names]:
        return f"the data no longer has {quoted_list(missing)}"
    if changed := [name for name in old.features if is_read_differently(name, old, contract)]:
        return f"the type or the map of {quoted_list(changed)} has changed"
    if leaking := [name for name in names if name in leaks]:
        return f"it rests on a leak in {quoted_list(leaking)}"
    # A split across time judges known customers on later outcomes, and does so for both models.
    holds_out_customers = not np.isin(split.judged.customers, split.twin.customers).any()
    if holds_out_customers and version.fitted_on(split.judged, "twin").any():
        return "it was fitted on the customers who are now held out"
    return None


def rows_fair_to(
    champion: Version | None, judged_date: date, horizon_days: int
) -> tuple[bool, tuple[Change, ...]]:
    """Decide on which of a date's rows the champion can fairly be compared with the challenger.

    Return whether only the held-out fifth will do, and the change features that they must have.
    """
    if champion is None or _why_out_of_step(record := champion.record, judged_date, horizon_days):
        return False, ()
    if record is None:
        # Nobody knows which period a labelled table covers, but its twin never saw that fifth.
        return True, ()
    if record.judged_date == judged_date:
        # Nothing is newly mature, so the split must be the very one that the champion had.
        return record.judged_on_fifth, record.judged_changes
    return record.twin_learned_through > judged_date, record.changes


def _why_out_of_step(
    record: TrainingRecord | None, judged_date: date, horizon_days: int
) -> str | None:
    if record and record.horizon_days != horizon_days:
        return f"it predicts {record.horizon_days} days ahead"
    if record and record.across_time and record.twin_learned_through > judged_date:
        return f"it learned from outcomes later than {judged_date}"
    return None


def is_read_differently(name: str, old: Contract, new: Contract) -> bool:
    before, now = old.columns[name], new.columns[name]
    # Models of earlier releases took placeholders for real dates.
    misread = bool(now.placeholders) and "placeholders" not in before.model_fields_set
    return misread or (before.type, before.map) != (now.type, now.map)
