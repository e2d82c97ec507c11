"""The [outcomes] table of churn.toml."""

from typing import Literal

from pydantic import Field

from churn.settings.contract import Format
from churn.settings.section import Section


class OutcomeSettings(Section):
    """How the churn events are written, and what is learned from them."""

    id: str
    date: str
    # When each subscription began, if the events are a table of subscriptions.
    start: str | None = None
    # A subscription that begins within so many days of an end carries on from it.
    grace_days: int = Field(default=7, ge=0, le=365)
    format: Format = Format()

    horizon_days: int = Field(default=30, ge=1, le=1095)
    label_lag_days: int = Field(default=7, ge=0, le=365)
    # "events" believes the feed only where it shows signs of life; "calendar" always does.
    completeness: Literal["events", "calendar"] = "events"
    # Of the customers who vanish from the extracts, the share that may have no churn event.
    max_unexplained: float = Field(default=0.2, ge=0, le=1)

    history_days: int = Field(default=365, ge=1, le=3650)
    max_dates: int = Field(default=12, ge=1, le=100)
    max_rows: int = Field(default=500_000, ge=1000)

    change_features: Literal["auto", "on", "off"] = "auto"
    change_days: int = Field(default=30, ge=1, le=365)

    segment: str | None = None
