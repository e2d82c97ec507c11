"""The [serve], [alerts] and [history] tables of churn.toml."""

from typing import Literal, Self

from pydantic import Field, model_validator

from churn.section import Section


class ServeSettings(Section):
    """The project's own Prefect server."""

    port: int = Field(default=4200, ge=1, le=65535)


class AlertSettings(Section):
    """Whom to tell when something goes wrong. The secrets come from the environment."""

    # Counted from the time of the scoring schedule.
    deadline_minutes: float = Field(default=240, gt=0, le=100_000)

    email_to: tuple[str, ...] = ()
    email_from: str = ""
    smtp_host: str = ""
    smtp_port: int = Field(default=587, ge=1, le=65535)
    smtp_user: str = ""
    smtp_security: Literal["starttls", "ssl", "none"] = "starttls"

    @model_validator(mode="after")
    def _email_can_be_sent(self) -> Self:
        if self.email_to and not (self.smtp_host and self.email_from):
            raise ValueError("email_to needs email_from and smtp_host")
        if self.email_to and not all("@" in each for each in (*self.email_to, self.email_from)):
            raise ValueError("email_to and email_from take email addresses")
        return self


class HistorySettings(Section):
    """How long past runs are kept."""

    keep_days: int | None = Field(default=None, ge=1, le=36_500)
