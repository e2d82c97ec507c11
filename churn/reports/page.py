"""Renders a template into a file that only its owner can read."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(
    loader=PackageLoader("churn.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["show"] = lambda value, spec: "n/a" if value is None else format(value, spec)


def write_page(path: Path, template: str, **context: Any) -> None:
    written = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    page = TEMPLATES.get_template(template).render(written=written, **context)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", errors="replace", opener=_open_private) as file:
        file.write(page)


def _open_private(path: str, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    os.fchmod(descriptor, 0o600)
    return descriptor
