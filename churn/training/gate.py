"""The gate that a training set passes before anything is fitted: is it like the champion's?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from churn.errors import ChurnError
from churn.ingestion.checks import enforce_checks
from churn.model.champion import Champion
from churn.model.versions import Version
from churn.runs.summary import ChecksFailedError, Summary
from churn.settings.gate import GateSettings
from churn.training.champion_view import ChampionView
from churn.training.column_checks import (
    check_flipped_values,
    check_links_with_label,
    check_swapped_columns,
    check_values,
    compare_columns,
)
from churn.training.label_checks import COLLAPSE_CHECK, check_labels
from churn.training.training_set import TrainingSet
from churn.validation.checks import Check, Waiver
from churn.validation.profile import Profile, add_profiles


def pass_gate(
    training_set: TrainingSet, champion: Version, settings: GateSettings, waiver: Waiver
) -> TrainingSet:
    """Refuse the training set if a check fails that nobody accepted. Add the checks to it."""
    found = Summary(checks=check_against_champion(training_set, champion, settings))
    source = "The history" if training_set.record else training_set.summary.facts["Source"]
    try:
        found = enforce_checks(found, source, settings.warn_only, waiver)
    except ChecksFailedError as error:
        error.summary = training_set.summary + error.summary
        raise
    return replace(training_set, summary=training_set.summary + found)


def check_against_champion(
    training_set: TrainingSet, champion: Version, settings: GateSettings
) -> list[Check]:
    view = ChampionView(champion, training_set)
    labels = list(check_labels(view))
    collapsed = any(c.name == COLLAPSE_CHECK and c.outcome == "failed" for c in labels)
    columns = {check.name: check for check in _check_columns(view, settings, not collapsed)}
    sound = Check(
        "columns", "Every column", "passed", f"values like {champion.name}'s", "such values"
    )
    # A damaged column can make the labels look wrong, so it is named first.
    return [*(columns.values() or [sound]), *labels]


def _check_columns(
    view: ChampionView, settings: GateSettings, trust_labels: bool
) -> Iterator[Check]:
    record, theirs = view.training_set.record, view.version.record
    if record and theirs and record.judged_date == theirs.judged_date:
        return
    columns, current = compare_columns(view), view.training_set.current
    tonight = _profile_of_last_night(view)
    # A change that the published nights have too is one that the model must learn.
    unconfirmed = [c for c in columns if not (tonight and c.is_nearer_to(tonight[c.name]))]
    # Swapped columns would fail the other checks too, under the wrong cause.
    if swapped := list(check_swapped_columns(unconfirmed)):
        yield from swapped
        names = {check.name.partition(":")[2] for check in swapped}
        unconfirmed = [column for column in unconfirmed if column.name not in names]
    if unconfirmed and not (record and current and record.judged_date in current.published):
        yield from check_values(view, unconfirmed, settings)
    yield from check_flipped_values(unconfirmed)
    if trust_labels and view.same_question:
        yield from check_links_with_label(columns)


def _profile_of_last_night(view: ChampionView) -> Profile:
    current = view.training_set.current
    if not (current and current.as_of in current.published):
        return {}
    features = Champion.of(view.version, view.training_set.features.contract).features
    try:
        batches = current.features(replace(features, changes=()))
        return reduce(add_profiles, map(view.reference.measure, batches), {})
    except ChurnError:
        # A damaged snapshot must not stop a training that doesn't need it.
        return {}
