"""The [retention] table of churn.toml."""

from pydantic import Field, field_validator

from churn.settings.section import Section
from churn.text import quoted

# PostgreSQL would cut a longer name short.
MAX_NAME_BYTES = 63
# Of churn_scores and churn_call_list.
OWN_COLUMNS = frozenset(
    {
        *("customer_id", "as_of_date", "model_version", "run_id", "horizon_days", "priority"),
        *("churn_probability", "risk_rank", "risk_band", "risk_percentile"),
        *("reason_1", "reason_2", "reason_3", "customer_value", "value_at_risk"),
        *("previous_as_of_date", "previous_probability", "probability_change", "model_changed"),
    }
)


class RetentionSettings(Section):
    """Whom to call, and what to show beside their scores."""

    capacity: int = Field(default=100, ge=0, le=100_000)
    cool_down_days: int = Field(default=30, ge=1, le=3650)
    value: str | None = None
    carry: tuple[str, ...] = Field(default=(), max_length=20)

    campaign: str = Field(default="calls", min_length=1)
    control_share: float = Field(default=0.1, ge=0, le=0.5)
    enrolment_days: int = Field(default=90, ge=1, le=3650)

    @field_validator("carry")
    @classmethod
    def _fit_in_the_views(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        taken = set(OWN_COLUMNS)
        rename = "Rename it under [columns], with its old name in aliases"
        for name in names:
            if name.lower() in taken:
                raise ValueError(f"the views already have a column {quoted(name)}. {rename}")
            if not 0 < len(name.encode()) <= MAX_NAME_BYTES or "\0" in name:
                raise ValueError(f"{quoted(name)} is too long for a column of a view. {rename}")
            taken.add(name.lower())
        return names
