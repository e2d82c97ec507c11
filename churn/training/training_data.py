"""Chooses between the history and the labelled table, to train, evaluate or tune."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from churn.database import runs
from churn.erasure.erased_customers import erased_customers
from churn.errors import ChurnError
from churn.features.feature_set import FeatureSet
from churn.ingestion.arrivals import Extract, Given, receive_labelled_table
from churn.ingestion.project_history import control_weights, read_history, snapshots_of
from churn.ingestion.scan import ReadPlan
from churn.model.versions import Version
from churn.outcomes.history import History
from churn.project import Project
from churn.runs.summary import Summary
from churn.snapshots.files import on_disk
from churn.steps import step
from churn.training.across_time import training_set_from_history, why_nothing_is_mature
from churn.training.current_customers import CurrentCustomers
from churn.training.gate import pass_gate
from churn.training.recent_outcomes import with_recent_outcomes
from churn.training.training_set import TrainingSet, require_a_fair_test, training_set_from_table
from churn.validation.checks import Waiver
from churn.validation.suite import load_suite


@dataclass(frozen=True)
class TrainingData:
    history: History | None
    # None when the history is what is learned from.
    table: Extract | None
    summary: Summary = field(default_factory=Summary)


@step("Receive the training data", retry=True)
def receive_training_data(
    project: Project, given: Given, as_of: date | None, scheduled_for: datetime | None = None
) -> TrainingData:
    """Prefer the history, unless a file is given or a labelled table can do until it matures."""
    history, notes = read_history(project, as_of) if given is None else None, []
    if history:
        immature = why_nothing_is_mature(history)
        if not immature or project.settings.sources.training is None:
            return TrainingData(history, None)
        notes = [f"{immature.problem} The labelled table is used meanwhile."]
    table = receive_labelled_table(project, given, as_of, scheduled_for)
    return TrainingData(history, table, Summary(notes=notes))


def why_training_waits(data: TrainingData, champion: Version | None) -> ChurnError | None:
    """Say why there are no outcomes to learn from yet, if a champion can serve meanwhile."""
    if champion and data.history and not data.table:
        return why_nothing_is_mature(data.history)
    return None


@step("Build the training set", retry=True)
def build_training_set(
    project: Project, data: TrainingData, champion: Version | None, waiver: Waiver
) -> TrainingSet:
    """Label the data, check it, and refuse it if it is at odds with the champion's."""
    found = _label(project, data, champion, waiver)
    require_a_fair_test(found.split)
    if champion is None:
        return found
    found = replace(found, current=_current_customers(project, data.history))
    return pass_gate(found, champion, project.settings.gate, waiver)


def _label(
    project: Project, data: TrainingData, champion: Version | None, waiver: Waiver
) -> TrainingSet:
    """Label the data so that the champion can be judged on it too."""
    contract = project.settings.contract
    if data.table:
        theirs = champion.features.contract.features if champion else ()
        optional = [name for name in theirs if name in contract.columns]
        return read_labelled_table(project, data.table, FeatureSet(contract), waiver, optional)
    assert data.history is not None
    weights = control_weights(project, data.history)
    found = training_set_from_history(data.history, contract, champion, weights)
    found = with_recent_outcomes(found, data.history, weights)
    return replace(found, summary=found.summary + Summary(notes=weights.notes))


def _current_customers(project: Project, history: History | None) -> CurrentCustomers | None:
    snapshots = on_disk(snapshots_of(project))
    today = history.today if history else project.today()
    newest = max((day for day in snapshots if day <= today), default=None)
    if newest is None or project.settings.contract.id is None:
        return None
    published = {run.as_of_date for run in runs.published_runs(project.database, "score")}
    left = history.already_left(newest) if history else None
    return CurrentCustomers(newest, snapshots, published, left)


def read_labelled_table(
    project: Project,
    table: Extract,
    features: FeatureSet,
    waiver: Waiver,
    optional: Sequence[str] = (),
) -> TrainingSet:
    suite = load_suite(project.suite_file("training"), features.contract)
    erased = erased_customers(project)
    plan = ReadPlan(table.source, suite, project.settings.gate, erased=erased, optional=optional)
    return training_set_from_table(plan, features, table.as_of, waiver)
