"""Loads scores into the database, and makes them live."""

from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from churn.database import night_changes, publishing, runs
from churn.erasure.erase import finish_interrupted_erasure
from churn.files import make_private_folder
from churn.outcomes.history import History
from churn.project import Project
from churn.retention.call_list import CallList, build_call_list
from churn.runs.run import Run
from churn.runs.summary import Outcome, Summary
from churn.scoring.gate import ApprovedRun
from churn.scoring.notices import reason_texts
from churn.scoring.passthrough_columns import into_slots
from churn.scoring.ranking import read_as_stored, read_for_loading
from churn.scoring.scored_extract import UNCHANGED, ScoredExtract
from churn.snapshots.files import write_snapshot
from churn.steps import step
from churn.validation.row_counts import LEFT


@dataclass(frozen=True)
class StagedScores:
    """A run's rows are in the database, where no reader sees them."""

    run: Run
    summary: Summary


@step("Finish an interrupted erasure", retry=True)
def finish_pending_erasure(project: Project) -> Summary:
    return Summary(notes=finish_interrupted_erasure(project))


@step("Record an unchanged run", retry=True)
def record_unchanged(project: Project, run: Run, scored: ScoredExtract) -> Outcome:
    name = scored.extract.source.name
    runs.end_run(project.database, run.id, "unchanged", source=name)
    return Outcome(
        f"Unchanged: {name} holds the same data as the extract of {scored.as_of}, so nothing "
        "was published. The live scores keep their date, and will go stale.",
        {"As-of date": str(scored.as_of)},
    )


@step("Load into the database", retry=True)
def stage_scores(project: Project, run: Run, scored: ScoredExtract) -> StagedScores:
    ranking, texts = scored.ranking, reason_texts(scored.champion)
    scores, notes = into_slots(project.database, read_for_loading(ranking.scores))
    reasons = {code: texts[code] for code in ranking.reason_codes}
    publishing.stage(project.database, run.id, scores, read_for_loading(ranking.unscored), reasons)
    return StagedScores(run, Summary(notes=notes))


@step("Publish", retry=True)
def publish_night(
    project: Project, approved: ApprovedRun, staged: StagedScores, history: History | None
) -> Outcome:
    """Keep the snapshot, and publish the scores with their call list."""
    scored, run_id = approved.scored, staged.run.id
    # The date goes on record first, so that the snapshot of a killed run can be found.
    runs.describe_run(project.database, run_id, as_of_date=scored.as_of)
    if scored.snapshot.exists():
        make_private_folder(project.snapshots)
        if len(sample := scored.scan.samples[0]) < scored.scan.totals.tally.rows:
            draft = scored.snapshot.with_name("sample.parquet")
            write_snapshot(draft, [sample], sample.column_names[0])
            draft.replace(project.sample_file(scored.as_of, run_id))
        scored.snapshot.replace(project.snapshot_file(scored.as_of, run_id))
    # Nobody would work the list of an old date, and enrolling from it would only add noise.
    live, settings = runs.live_run(project.database), project.settings
    if live and live.as_of_date > scored.as_of:
        return publish_scores(project, approved, staged)
    if project.age_hours(scored.as_of) > settings.schedule.stale_after_hours:
        note = "These scores are already stale, so there is no call list."
        return replace(publish_scores(project, approved, staged), notes=[note])
    lag = timedelta(settings.sources.as_of_lag_days)
    gone = history.already_left(scored.as_of + lag) if history and lag else None
    scores = partial(read_as_stored, scored.ranking.scores)
    calls = build_call_list(project.database, settings, scored.as_of, scores, gone)
    note = calls.describe(scored.ranking.row_counts.set_aside.get(LEFT, 0))
    return replace(publish_scores(project, approved, staged, calls), notes=[note])


@step("Publish", retry=True)
def publish_scores(
    project: Project, approved: ApprovedRun, staged: StagedScores, calls: CallList | None = None
) -> Outcome:
    """Switch the views over. Safe to repeat: a connection can drop after the commit."""
    database, scored, waiver, run_id = (
        project.database,
        approved.scored,
        approved.waiver,
        staged.run.id,
    )
    accepted = {check.name for check in approved.checks if check.outcome == "accepted"}
    if runs.status_of(database, run_id) != "published":
        with database.writing() as connection:
            publishing.publish(
                connection, database, run_id, _facts(project, approved), approved.drift
            )
            if approved.change:
                night_changes.record(
                    connection,
                    run_id,
                    approved.change.model_dump(mode="json", exclude_defaults=True),
                )
            if calls:
                calls.issue(connection, run_id)
            for name in accepted | ({UNCHANGED} & set(waiver.checks)):
                subject = f"{name} in run {run_id}"
                runs.record_action(connection, "accept", subject, waiver.by, waiver.because)
    live, counts = runs.live_run(database), scored.ranking.row_counts
    outcome = f"Published {counts.rows_used:,} scores as of {scored.as_of}."
    if live and live.run_id != run_id:
        outcome += f" They are in the history; those of {live.as_of_date} stay live."
    if unscored := counts.rows_read - counts.rows_used:
        outcome += f" {unscored:,} other rows are listed in churn_unscored."
    return Outcome(outcome, {"Run": str(run_id)})


def _facts(project: Project, approved: ApprovedRun) -> dict[str, Any]:
    scored, counts = approved.scored, approved.scored.ranking.row_counts
    record = scored.champion.version.record
    return {
        "source": scored.extract.source.name,
        "as_of_date": scored.as_of,
        "as_of_epoch": int(project.start_of(scored.as_of).timestamp()),
        "model_version": scored.champion.version.name,
        "horizon_days": record and record.horizon_days,
        "learned_through": record and max(record.served_dates) + timedelta(record.horizon_days),
        "rows_read": counts.rows_read,
        "rows_scored": counts.rows_used,
        "customers": counts.customers,
        "content": scored.scan.totals.content,
        "contract": scored.champion.features.contract.model_dump(mode="json"),
        "settings_digest": scored.settings_digest,
        "checks": [asdict(check) for check in approved.checks],
        "score_counts": scored.ranking.score_counts,
    }
