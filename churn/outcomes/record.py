"""What a model learned from time. It is stored with the version, and read again to score."""

from datetime import date, timedelta
from typing import TYPE_CHECKING

from churn.outcomes.changes import Change
from churn.section import Section

if TYPE_CHECKING:
    from churn.model.versions import Version

ATTACHMENT = "outcomes.json"


class TrainingRecord(Section):
    horizon_days: int
    served_dates: tuple[date, ...]
    twin_dates: tuple[date, ...]
    judged_date: date
    # False while the history is too short, and a fifth of the customers is held out instead.
    across_time: bool
    changes: tuple[Change, ...]
    # What the champion of the day asked of the judged rows.
    judged_on_fifth: bool
    judged_changes: tuple[Change, ...]

    @property
    def twin_learned_through(self) -> date:
        return max(self.twin_dates) + timedelta(self.horizon_days)

    @property
    def attachments(self) -> dict[str, str]:
        return {ATTACHMENT: self.model_dump_json(indent=1)}


def record_of(version: "Version | None") -> TrainingRecord | None:
    """Return the version's record, or None if it learned from a labelled table."""
    if version is None or f"attachments/{ATTACHMENT}" not in version.manifest.files:
        return None
    return TrainingRecord.model_validate_json(version.attachment(ATTACHMENT))


def changes_of(version: "Version | None") -> tuple[Change, ...]:
    record = record_of(version)
    return record.changes if record else ()
