"""Where alerts go."""

import os
import re
from urllib.parse import quote, urlencode

from pydantic import SecretStr

from churn.errors import ChurnError
from churn.settings.tables import AlertSettings

CHANNELS = ("webhook", "slack", "email")


def alert_channels(settings: AlertSettings) -> dict[str, SecretStr]:
    """Return the address of each channel that is set up."""
    urls = {}
    for channel in ("webhook", "slack"):
        variable = f"CHURN_ALERT_{channel.upper()}_URL"
        if url := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"https?://\S+", url):
                raise ChurnError(f"{variable} is not a web address.", "Start it with https://.")
            urls[channel] = url
    if settings.email_to:
        urls["email"] = _email_url(settings)
    return {channel: SecretStr(url) for channel, url in urls.items()}


def _email_url(settings: AlertSettings) -> str:
    """Write the settings as Apprise, which sends Prefect's notifications, wants them."""
    options = {
        "smtp": settings.smtp_host,
        "mode": "insecure" if settings.smtp_security == "none" else settings.smtp_security,
        "from": settings.email_from,
        "to": ",".join(settings.email_to),
        "format": "text",
    }
    if settings.smtp_user:
        if not (password := os.environ.get("CHURN_ALERT_SMTP_PASSWORD")):
            raise ChurnError(
                "smtp_user under [alerts] has no password.", "Set CHURN_ALERT_SMTP_PASSWORD."
            )
        options |= {"user": settings.smtp_user, "pass": password}
    scheme = "mailto" if settings.smtp_security == "none" else "mailtos"
    query = urlencode(options, quote_via=quote)
    return f"{scheme}://{settings.smtp_host}:{settings.smtp_port}?{query}"
