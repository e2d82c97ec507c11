"""Sets up Prefect's automations and notification blocks, as churn.toml and the environment say."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect.blocks.core import Block
from prefect.blocks.notifications import AppriseNotificationBlock, CustomWebhookNotificationBlock
from prefect.client.orchestration import SyncPrefectClient
from prefect.events.schemas.automations import AutomationCore

from churn.operations.channels import CHANNELS, alert_channels
from churn.project import Project
from churn_flows.jobs import ALERT_TESTED, CHALLENGER_REFUSED, DEADLINE_MISSED

_FAILED = {
    "expect": [f"prefect.flow-run.{state}" for state in ("Failed", "Crashed", "TimedOut")],
    # Whoever runs a validation is there to read its answer.
    "match_related": {
        "prefect.resource.role": "flow",
        "prefect.resource.name": ["nightly-scoring", "weekly-training", "backfill"],
    },
}
_FAILED_TEXT = (
    "event.resource['prefect.resource.name'] ~ ' ' ~ event.resource['prefect.state-name']|lower",
    "event.resource['prefect.state-message']",
)
_NOTICE_TEXT = ("event.payload.subject", "event.payload.body")
# Each automation's trigger, and the Jinja expressions for its subject and body.
_AUTOMATIONS: dict[str, tuple[dict[str, Any], tuple[str, str]]] = {
    "churn: a run failed or crashed": (_FAILED, _FAILED_TEXT),
    "churn: nothing published by the deadline": (
        {"expect": [DEADLINE_MISSED]},
        _NOTICE_TEXT,
    ),
    "churn: a challenger was refused": ({"expect": [CHALLENGER_REFUSED]}, _NOTICE_TEXT),
    "churn: test alert": ({"expect": [ALERT_TESTED]}, _NOTICE_TEXT),
}
# Slack reads <...> as a link or a mention, and a column may be named anything.
_SLACK_ESCAPES = "|replace('&', '&amp;')|replace('<', '&lt;')|replace('>', '&gt;')"


class SmtpEmail(AppriseNotificationBlock):
    """Sends email through an SMTP server. Prefect's own email block is for SendGrid only."""

    _block_type_name = "SMTP Email"


def set_up(client: SyncPrefectClient, project: Project) -> None:
    urls = alert_channels(project.settings.alerts)
    for automation in client.read_automations():
        if automation.name in _AUTOMATIONS:
            client.delete_automation(automation.id)
    for channel in set(CHANNELS) - urls.keys():
        with suppress(ValueError):
            type(_block(channel, "")).delete(f"churn-{channel}")
    blocks = {
        channel: _block(channel, url.get_secret_value()).save(f"churn-{channel}", overwrite=True)
        for channel, url in urls.items()
    }
    for name, (trigger, text) in _AUTOMATIONS.items() if blocks else ():
        definition = {
            "name": name,
            "description": "churn serve rewrites this at every start.",
            "trigger": {"type": "event", "posture": "Reactive", "threshold": 1, **trigger},
            "actions": [_action(channel, block, *text) for channel, block in blocks.items()],  # type: ignore[arg-type]
        }
        client.create_automation(AutomationCore.model_validate(definition))


def _block(channel: str, url: str) -> Block:
    if channel == "email":
        return SmtpEmail.model_validate({"url": url})
    slack, plain = {"text": "{{subject}}\n{{body}}"}, {"subject": "{{subject}}", "body": "{{body}}"}
    return CustomWebhookNotificationBlock.model_validate(
        {
            "name": channel,
            # Such an address is a secret, and only this way does the block keep it as one.
            "url": "{{url}}",
            "secrets": {"url": url},
            "json_data": slack if channel == "slack" else plain,
        }
    )


def _action(channel: str, block: UUID, subject: str, body: str) -> dict[str, object]:
    escapes = _SLACK_ESCAPES if channel == "slack" else ""
    return {
        "type": "send-notification",
        "block_document_id": block,
        "subject": f"churn: {{{{ ({subject}){escapes} }}}}",
        "body": f"{{{{ ({body}){escapes} }}}}",
    }
