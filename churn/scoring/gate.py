"""The gate: every check that decides whether scores may be published."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from churn.database import runs
from churn.errors import ChurnError
from churn.ingestion.arrivals import Extract
from churn.ingestion.checks import check_extract, enforce
from churn.ingestion.content import same_rows
from churn.ingestion.scan import Scan, scan_in_memory
from churn.model.champion import Predictor
from churn.model.versions import CONTENT_FILE
from churn.outcomes.history import History
from churn.project import Project
from churn.runs.summary import Summary
from churn.scoring.earlier_nights import comparable_nights, load_earlier_nights
from churn.scoring.scored_extract import ScoredExtract, mark_leavers, plan_scoring
from churn.steps import step
from churn.validation.against_earlier_nights import (
    Comparison,
    EarlierNights,
    Scoring,
    compare_with_earlier_nights,
)
from churn.validation.against_last_run import RunStats, check_score_shift, compare_with_last_run
from churn.validation.against_training import compare_with_training
from churn.validation.checks import Check, Waiver
from churn.validation.customer_sample import Sample
from churn.validation.row_counts import RowCounts, find_row_reasons
from churn.validation.usual_changes import NightChange


@dataclass(frozen=True)
class PreviousRuns:
    """What the gate needs from the database, which it is given no way to reach."""

    published: list[runs.PublishedRun]
    rolled_back: list[runs.PublishedRun]
    # The run that these scores would supersede.
    same_date: runs.PublishedRun | None
    last_night: runs.PublishedRun | None = None
    # The share of these customers that the last night scored too.
    shared_ids: float = 1
    # Tonight's sample of customers, and the earlier ones.
    samples: tuple[Sample, EarlierNights] | None = None


@dataclass(frozen=True)
class ApprovedRun:
    """Only `check_scores` makes one, and publishing takes nothing else."""

    scored: ScoredExtract
    waiver: Waiver
    checks: Sequence[Check]
    drift: Mapping[str, float]
    change: NightChange | None
    summary: Summary


@step("Read the earlier runs", retry=True)
def previous_runs(project: Project, scored: ScoredExtract, kind: runs.Kind) -> PreviousRuns:
    database = project.database
    published = runs.published_runs(database)
    shown = runs.shown_runs([run for run in published if run.kind == kind])
    rolled_back = runs.published_runs(database, status="rolled back")
    return PreviousRuns(published, rolled_back, shown.get(scored.as_of))


@step("Read the earlier nights", retry=True)
def previous_nights(
    project: Project, scored: ScoredExtract, history: History | None
) -> PreviousRuns:
    """Return the earlier runs, with the nights that tonight must follow on from."""
    previous, ids = previous_runs(project, scored, "score"), scored.ranking.sampled_ids
    if not ids:
        return previous
    nights = comparable_nights(runs.published_runs(project.database, "score"), scored)
    previous = replace(previous, samples=load_earlier_nights(project, scored, nights, history))
    if not nights:
        return previous
    last = nights[max((day for day in nights if day <= scored.as_of), default=min(nights))]
    shared = runs.count_scored(project.database, last.run_id, ids) / len(ids)
    return replace(previous, last_night=last, shared_ids=shared)


@step("Validate")
def check_scores(scored: ScoredExtract, previous: PreviousRuns, waiver: Waiver) -> ApprovedRun:
    """Run every check, and refuse the scores if one fails."""
    scan, ranking, version = scored.scan, scored.ranking, scored.champion.version
    compared = _compare_samples(scored, previous)
    found = check_against_model(scan, ranking.row_counts, scored.champion, compared.restless)
    found += Summary(
        checks=[
            *_check_last_night(scored, previous, compared),
            *compared.checks,
            *_check_rolled_back(scored, previous),
        ]
    )
    if ranking.row_counts.rows_used:
        mean = {"Mean probability": f"{ranking.mean_probability:.1%}"}
        found += Summary(facts=mean, histogram=ranking.histogram)
    if same_rows(json.loads(version.attachment(CONTENT_FILE)), scan.totals.content):
        note = (
            f"This is the very data that model {version.name} was trained on, so its scores look "
            "surer than those of new customers would."
        )
        found += Summary(notes=[note])
    found = enforce(found, scan.plan, waiver)
    require_customers(scan, ranking.row_counts)
    return ApprovedRun(scored, waiver, found.checks, found.drift, compared.change, found)


def check_against_model(
    scan: Scan, row_counts: RowCounts, predictor: Predictor, restless: Collection[str] = ()
) -> Summary:
    """Run the checks that need no earlier night: the rows, the suite and the training data."""
    found = check_extract(scan, row_counts, "scored")
    if not row_counts.rows_used:
        return found
    contract, gate = predictor.features.contract, scan.plan.gate
    checks, drift = compare_with_training(
        scan.totals.profile, predictor.reference, contract, gate, restless
    )
    return found + Summary(checks=checks, drift=drift)


@step("Validate")
def check_without_model(project: Project, extract: Extract) -> Summary:
    """Run the checks that an extract can have before the first training."""
    contract = project.settings.contract
    plan = plan_scoring(project, extract.source, contract)
    scan, results, _ = scan_in_memory(replace(plan, skip_reasons=partial(mark_leavers, None, None)))
    note = Summary(notes=["There is no model yet, so nothing was compared with training."])
    found = check_extract(scan, find_row_reasons(results).row_counts, "used")
    return enforce(note + found, plan, Waiver())


def require_customers(scan: Scan, row_counts: RowCounts) -> None:
    if not row_counts.rows_used:
        causes = "; ".join(map(row_counts.describe, row_counts.set_aside))
        raise ChurnError(
            f"{scan.plan.source.name} has no customer who can be scored: {causes}.",
            "Deliver the customers who are still with the company.",
        )


def _compare_samples(scored: ScoredExtract, previous: PreviousRuns) -> Comparison:
    if previous.samples is None:
        return Comparison()
    champion, retention = scored.champion, scored.retention
    scoring = Scoring(
        champion.model.predict,
        champion.reference,
        {change.name: change.column for change in champion.features.changes},
        retention.value,
        retention.capacity / scored.ranking.row_counts.rows_used,
    )
    return compare_with_earlier_nights(*previous.samples, scoring, scored.scan.plan.gate)


def _check_last_night(
    scored: ScoredExtract, previous: PreviousRuns, compared: Comparison
) -> list[Check]:
    if (last := previous.last_night) is None:
        return []
    counts, gate = scored.ranking.row_counts, scored.scan.plan.gate
    now = RunStats(scored.as_of, counts.customers, counts.rows_used)
    then = RunStats(last.as_of_date, last.customers, last.rows_scored)
    checks = compare_with_last_run(now, then, previous.shared_ids, gate)
    # With no customers to compare one by one, the distribution is all there is to go by.
    if (
        not (compared.change and compared.change.columns)
        and last.model_version == scored.champion.version.name
    ):
        checks.append(
            check_score_shift(last.score_counts, scored.ranking.score_counts, then.as_of, gate)
        )
    return checks


def _check_rolled_back(scored: ScoredExtract, previous: PreviousRuns) -> list[Check]:
    """Keep data whose scores were rolled back from going live again unnoticed."""
    withdrawn, published = (
        [run for run in each if same_rows(run.content, scored.scan.totals.content)]
        for each in (previous.rolled_back, previous.published)
    )
    if not withdrawn:
        return []
    last = max(withdrawn, key=lambda run: run.run_id)
    # The data is cleared if it was accepted since, or if it is shown and only the model was undone.
    other_model = scored.champion.version.name != last.model_version
    if any(other_model or run.run_id > last.run_id for run in published):
        return []
    found = f"the data of run {last.run_id}, whose scores of {last.as_of_date} were rolled back"
    title, fix = "Data that was rolled back", "Deliver a corrected extract."
    return [Check("rolled_back", title, "failed", "a new extract", found, fix)]
