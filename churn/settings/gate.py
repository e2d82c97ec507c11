"""The [gate] table of churn.toml."""

from pydantic import Field

from churn.settings.section import Section


class GateSettings(Section):
    """How far an extract may stray before its run is refused."""

    max_bad_rows: float = Field(default=0.01, ge=0, le=1)
    max_shrinkage: float = Field(default=0.1, ge=0, le=1)
    max_growth: float = Field(default=0.5, ge=0)
    min_shared_ids: float = Field(default=0.5, ge=0, le=1)
    # Beyond the usual share of customers who vanish with no churn event.
    max_lost_customers: float = Field(default=0.02, ge=0, le=1)
    # How much of the call list, or of the scores, an unusual change may move.
    max_list_change: float = Field(default=0.05, gt=0)
    # For how many days the same extract may count as that day's own, as over a weekend.
    max_repeat_days: int = Field(default=4, ge=0)
    max_unit_factor: float = Field(default=4, gt=1)
    max_score_shift: float = Field(default=0.2, gt=0)
    drift_warning: float = Field(default=0.2, gt=0)
    # Names of checks that are known to misfire. units:COLUMN covers all of that column's changes.
    warn_only: tuple[str, ...] = ()
