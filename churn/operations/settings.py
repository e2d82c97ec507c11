"""The [serve], [alerts] and [history] tables of churn.toml."""

from churn.section import Section


class ServeSettings(Section):
    """The project's own Prefect server."""


class AlertSettings(Section):
    """Whom to tell when something goes wrong."""


class HistorySettings(Section):
    """How long past runs are kept."""
