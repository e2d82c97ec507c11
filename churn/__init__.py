"""Churn scoring from Python: `fit`, `Project` and `ChurnError`. See docs/python.md."""

from typing import TYPE_CHECKING, Any

from churn.errors import ChurnError

if TYPE_CHECKING:
    from churn.api import FittedModel, Project, fit

__all__ = ["ChurnError", "FittedModel", "Project", "fit"]


def __getattr__(name: str) -> Any:
    # The libraries load on first use, so that importing this package is instant.
    if name not in __all__:
        raise AttributeError(f"module 'churn' has no attribute {name!r}")
    from churn import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
