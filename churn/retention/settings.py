"""The [retention] table of churn.toml."""

from churn.section import Section


class RetentionSettings(Section):
    """Whom to call, and what to show beside their scores."""
