"""The [gate] table of churn.toml."""

from pydantic import Field

from churn.settings.section import Section


class GateSettings(Section):
    """How far an extract may stray before its run is refused."""

    max_bad_rows: float = Field(default=0.01, ge=0, le=1)
    max_shrinkage: float = Field(default=0.1, ge=0, le=1)
    max_growth: float = Field(default=0.5, ge=0)
    min_shared_ids: float = Field(default=0.5, ge=0, le=1)
    max_unit_factor: float = Field(default=4, gt=1)
    max_score_shift: float = Field(default=0.2, gt=0)
    drift_warning: float = Field(default=0.2, gt=0)
    # Names of checks that are known to misfire, such as the units of a month-to-date counter.
    warn_only: tuple[str, ...] = ()
