"""The dates that a model learned from and was judged on. It is stored with the version."""

from datetime import date, timedelta

from churn.features.changes import Change
from churn.settings.section import Section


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
