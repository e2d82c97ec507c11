"""The events that this product sends to Prefect, for automations to turn into alerts."""

from typing import Literal

from prefect.events import emit_event

Notice = Literal["deadline", "refused", "test"]

_EVENTS = {
    "deadline": "churn.deadline.missed",
    "refused": "churn.challenger.refused",
    "test": "churn.alert.tested",
}


def event_name(notice: Notice) -> str:
    return _EVENTS[notice]


def announce(notice: Notice, subject: str, body: str) -> None:
    emit_event(
        event_name(notice),
        resource={"prefect.resource.id": "churn.project"},
        payload={"subject": subject, "body": body},
    )
