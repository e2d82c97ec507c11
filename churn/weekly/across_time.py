"""Examples from the kept snapshots and the churn events."""

from dataclasses import replace
from datetime import date

from churn.database import runs
from churn.jobs.past import as_if_uncalled, history_of
from churn.jobs.run import Run
from churn.model.versions import Version
from churn.outcomes.history import History
from churn.outcomes.training_set import NothingMatureError, build_training_set, require_mature_dates
from churn.weekly.challenge import Lesson


def mature_history(run: Run, today: date | None) -> History | None:
    """Return the history to learn from, or None if the labelled table has to do."""
    history = history_of(run.project, today)
    if history is None:
        return None
    try:
        require_mature_dates(history)
    except NothingMatureError as error:
        if run.project.settings.sources.training is not None:
            run.summary.notes.append(f"{error.problem} The labelled table is used meanwhile.")
            return None
    return history


def lesson_from_history(run: Run, history: History, champion: Version | None) -> Lesson | None:
    """Return None, and end the run, if there is a champion and nothing to learn from yet."""
    run.summary.facts["Source"] = f"{len(history.snapshots):,} snapshots and the churn events"
    keep = as_if_uncalled(run.project, history)
    try:
        found = build_training_set(history, run.project.settings.contract, champion, keep)
    except NothingMatureError as error:
        if champion is None:
            raise
        runs.end_run(run.project.database, run.run_id, "unchanged")
        run.summary.outcome = f"Unchanged. {error.problem} {champion.name} stays the champion."
        return None
    notes = [*found.notes, *keep.notes]
    lesson = Lesson(found.split, found.contract, found.feature_names, champion, notes)
    if champion and found.champion_unfit:
        note = f"The champion, {champion.name}, can't be compared: {found.champion_unfit}."
        lesson = replace(lesson, champion=None, notes=[*lesson.notes, note])
    return replace(lesson, attachments=found.record.attachments)
