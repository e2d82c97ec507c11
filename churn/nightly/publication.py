"""Loads a night's scores into the database, and makes them live."""

from dataclasses import asdict
from datetime import datetime, timedelta
from functools import partial

from churn.database import publishing, runs
from churn.jobs.run import Run
from churn.nightly.carrying import into_slots
from churn.nightly.gate import ApprovedRun
from churn.nightly.night import UNCHANGED, Night
from churn.nightly.ranking import Ranking, read_as_stored, read_for_loading
from churn.retention.call_list import CallList, draw_up
from churn.validation.accounts import LEFT


def stage_scores(run: Run, night: Night, ranking: Ranking) -> None:
    texts = night.champion.reason_texts
    publishing.stage(
        run.project.database,
        run.run_id,
        into_slots(run, read_for_loading(ranking.scores)),
        read_for_loading(ranking.unscored),
        {code: texts[code] for code in ranking.reason_codes},
    )


def publish_scores(run: Run, approved: ApprovedRun) -> None:
    """Safe to repeat: a connection can drop after the commit has gone through."""
    project, night, waiver = run.project, approved.night, approved.waiver
    database, accounts = project.database, approved.ranking.accounts
    # The date goes on record first, so that a sweep can find the snapshot of a killed run.
    runs.describe_run(database, run.run_id, as_of_date=night.as_of)
    if run.kind == "score" and night.scan.snapshot.exists():
        project.snapshots.mkdir(mode=0o700, exist_ok=True)
        night.scan.snapshot.replace(project.snapshot_file(night.as_of, run.run_id))
    record = night.champion.record
    facts = {
        "source": str(night.scan.reading.extract),
        "as_of_epoch": int(project.start_of(night.as_of).timestamp()),
        "model_version": night.champion.version.name,
        "horizon_days": record and record.horizon_days,
        "learned_through": record and max(record.served_dates) + timedelta(record.horizon_days),
        "rows_read": accounts.rows_read,
        "rows_scored": accounts.rows_used,
        "customers": accounts.customers,
        "content": night.scan.content,
        "contract": night.champion.contract.model_dump(mode="json"),
        "settings_digest": night.settings_digest,
        "checks": [asdict(check) for check in run.summary.checks],
        "score_counts": approved.ranking.score_counts,
    }
    accepted = {check.name for check in run.summary.checks if check.outcome == "accepted"}
    calls = _call_list(run, approved)
    with database.writing() as connection:
        if not publishing.is_published(connection, run.run_id):
            publishing.publish(connection, database, run.run_id, facts, run.summary.drift)
            if calls:
                calls.issue(connection, run.run_id)
            for name in accepted | ({UNCHANGED} & set(waiver.checks)):
                subject = f"{name} in run {run.run_id}"
                runs.record_action(connection, "accept", subject, waiver.by, waiver.because)
    live = runs.live_run(database)
    if calls:
        run.summary.notes.append(calls.describe(accounts.set_aside.get(LEFT, 0)))
    run.summary.facts["Run"] = str(run.run_id)
    run.summary.outcome = f"Published {accounts.rows_used:,} scores as of {night.as_of}."
    if live and live.run_id != run.run_id:
        run.summary.outcome += f" They are in the history; those of {live.as_of_date} stay live."
    if unscored := accounts.rows_read - accounts.rows_used:
        run.summary.outcome += f" {unscored:,} other rows are listed in churn_unscored."


def _call_list(run: Run, approved: ApprovedRun) -> CallList | None:
    """Nobody would work the list of an old date, and enrolling from it would only add noise."""
    project, night = run.project, approved.night
    live = runs.live_run(project.database)
    if run.kind != "score" or (live and live.as_of_date > night.as_of):
        return None
    age = datetime.now().timestamp() - project.start_of(night.as_of).timestamp()
    if age > project.settings.schedule.stale_after_hours * 3600:
        run.summary.notes.append("These scores are already stale, so there is no call list.")
        return None
    scores = partial(read_as_stored, approved.ranking.scores)
    return draw_up(project.database, project.settings, night.as_of, scores, night.gone)
