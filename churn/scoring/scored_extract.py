"""Scores and ranks an extract, in scratch files. It changes nothing else."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from churn.database import call_lists, runs
from churn.erasure.erased_customers import erased_customers
from churn.extracts.source import Source
from churn.features.feature_set import DateFeatures
from churn.ingestion.arrivals import DatedExtract
from churn.ingestion.content import same_delivery
from churn.ingestion.executors import Executor, in_threads
from churn.ingestion.project_history import snapshots_of
from churn.ingestion.scan import ReadPlan, Scan, scan_to_files
from churn.model.champion import Champion, Predictor
from churn.outcomes.history import History, Leavers
from churn.progress import log_progress
from churn.project import Project
from churn.runs.summary import Summary
from churn.scoring.notices import Notices, notices_of
from churn.scoring.passthrough_columns import carry_along, columns_to_carry
from churn.scoring.ranking import Ranking, rank_scores
from churn.settings.contract import CHURNED, Contract
from churn.settings.retention import RetentionSettings
from churn.steps import step
from churn.validation.checks import Waiver
from churn.validation.profile import Profile
from churn.validation.row_counts import LEFT
from churn.validation.suite import load_suite

# The name under which `--accept` files data that was seen before as new.
UNCHANGED = "unchanged"


@dataclass(frozen=True)
class ScoredExtract:
    extract: DatedExtract
    # Earlier than the extract's own date if the same data was published before.
    as_of: date
    champion: Champion
    retention: RetentionSettings
    scan: Scan
    snapshot: Path
    ranking: Ranking
    # The champion's features of the scan's sample.
    sample_features: pa.Table
    # Of every setting that shapes what is published, or whether it may be.
    settings_digest: str
    summary: Summary


@step("Read and score", retry=True)
def score_extract(
    project: Project,
    folder: Path,
    extract: DatedExtract,
    champion: Champion,
    history: History | None,
    retention: RetentionSettings,
    executor: Executor = in_threads,
) -> ScoredExtract:
    settings, as_of, contract = project.settings, extract.as_of, champion.features.contract
    log_progress(f"Scoring {extract.source.name} as of {as_of} with model {champion.version.name}")
    carried = columns_to_carry(retention)
    leavers = history.already_left(as_of) if history else None
    plan = replace(
        plan_scoring(project, extract.source, contract),
        skip_reasons=partial(mark_leavers, contract.id, leavers),
        extra=[*settings.kept_columns, *carried.values()],
        # The next model may use columns that the champion doesn't, so snapshots keep them.
        optional=list(settings.contract.features),
    )
    features = champion.features.as_of(as_of, snapshots_of(project))
    notices = notices_of(history, as_of, champion)
    scorer = partial(score_batch, champion, features, notices, carried)
    snapshot, results_file = folder / "snapshot.parquet", folder / "results.arrow"
    scan = scan_to_files(plan, snapshot, results_file, scorer, executor)
    sample_features = features.build(scan.samples[0])
    notes = [*features.notes, *(history.notes if history else ())]
    # The earlier values can take hundreds of megabytes, and ranking needs the room.
    del features, scorer
    shaping = [contract, settings.gate, *plan.suite.expectations, retention]
    texts = [*(each.model_dump_json() for each in shaping), str(settings.outcomes is None)]
    texts += [str(notices.digest)] if notices and notices.digest else []
    digest = hashlib.sha256("".join(texts).encode()).hexdigest()
    facts = {
        "Source": extract.source.name,
        "As-of date": str(as_of),
        "Model": champion.version.name,
    }
    summary = Summary(facts=facts, notes=notes)
    ranking = rank_scores(results_file, notices.reason if notices and notices.digest else None)
    return ScoredExtract(
        extract,
        as_of,
        champion,
        retention,
        scan,
        snapshot,
        ranking,
        sample_features,
        digest,
        summary,
    )


@step("Read and score", retry=True)
def score_night(
    project: Project,
    folder: Path,
    extract: DatedExtract,
    champion: Champion,
    history: History | None,
    waiver: Waiver,
    executor: Executor = in_threads,
) -> ScoredExtract:
    """Score tonight's extract. Data that was published before keeps its date, but for a weekend."""

    def score(as_of: date) -> ScoredExtract:
        dated, retention = replace(extract, as_of=as_of), project.settings.retention
        return score_extract(project, folder, dated, champion, history, retention, executor)

    scored, nights = score(extract.as_of), runs.published_runs(project.database, "score")
    seen = [n.as_of_date for n in nights if same_delivery(n.content, scored.scan.totals.content)]
    if not seen or extract.as_of in seen or UNCHANGED in waiver.checks:
        return scored
    may_repeat = 0 < (extract.as_of - seen[0]).days <= project.settings.gate.max_repeat_days
    if may_repeat and seen[-1] == nights[-1].as_of_date and _is_behind(project, nights[-1], scored):
        note = (
            f"This is the same data as the extract of {seen[0]}, as happens over a weekend. It is "
            "filed under today, to bring the leavers and the call list up to date."
        )
        return replace(scored, summary=scored.summary + Summary(notes=[note]))
    scored = replace(scored, as_of=seen[-1])
    if is_unchanged(scored, runs.shown_runs(nights)[scored.as_of], waiver):
        return scored
    note = (
        f"This is the same data as the extract of {scored.as_of}. The model or the settings have "
        "changed, so it was scored again under that date."
    )
    scored = score(scored.as_of)
    return replace(scored, summary=scored.summary + Summary(notes=[note]))


def _is_behind(project: Project, live: runs.PublishedRun, scored: ScoredExtract) -> bool:
    """Say whether the live run no longer serves the extract's day, though the data is the same."""
    settings, since = project.settings, live.as_of_date
    days = (scored.as_of - since).days + settings.sources.as_of_lag_days + 1
    return (
        24 * days > settings.schedule.stale_after_hours
        or scored.ranking.row_counts.rows_used != live.rows_scored
        or call_lists.has_lost_customers(project.database, live.run_id)
    )


def is_unchanged(scored: ScoredExtract, shown: runs.PublishedRun | None, waiver: Waiver) -> bool:
    """Say whether the run that is shown for this date leaves nothing new to publish."""
    if shown is None or UNCHANGED in waiver.checks:
        return False
    if not same_delivery(shown.content, scored.scan.totals.content):
        # If this data was corrected since, only a run for that very date may bring it back.
        return scored.as_of != scored.extract.as_of
    # On its own date, other leavers are news too.
    same_leavers = (
        scored.as_of != scored.extract.as_of
        or scored.ranking.row_counts.rows_used == shown.rows_scored
    )
    made_with = (scored.champion.version.name, scored.settings_digest)
    return same_leavers and (shown.model_version, shown.settings_digest) == made_with


def plan_scoring(project: Project, source: Source, contract: Contract) -> ReadPlan:
    suite, erased = load_suite(project.suite_file("scoring"), contract), erased_customers(project)
    return ReadPlan(source, suite, project.settings.gate, erased=erased, need_id=True)


def mark_leavers(id: str | None, leavers: Leavers | None, rows: pa.Table) -> dict[str, pa.Array]:
    """Mark those who have left, by the extract's own label or by the churn events."""
    left = np.zeros(len(rows), np.bool_)
    if CHURNED in rows.column_names:
        left |= rows[CHURNED].fill_null(False).to_numpy()
    if leavers:
        left |= leavers.among(rows[id])
    return {LEFT: pa.array(left)} if left.any() else {}


def score_batch(
    predictor: Predictor,
    features: DateFeatures,
    notices: Notices | None,
    carried: Mapping[str, str],
    rows: pa.Table,
    eligible: pa.Array,
) -> tuple[dict[str, pa.Array], Profile]:
    scores, profile = predictor.score(features, rows, eligible)
    if notices:
        scores = notices.apply(scores, rows[features.contract.id])
    return scores | carry_along(rows, carried), profile
