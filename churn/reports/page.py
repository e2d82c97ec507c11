"""Renders a page, and the report of a run. It loads no Matplotlib, to keep the night quick."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from churn.files import write_text
from churn.validation.checks import Check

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
    write_text(path, page)


WORST_FIRST = ("failed", "accepted", "warning", "passed")


def write_run_report(
    path: Path,
    *,
    title: str,
    outcome: str,
    facts: Mapping[str, str],
    notes: Sequence[str],
    checks: Sequence[Check],
    drift: Mapping[str, float],
    histogram: Sequence[int],
    drift_warning: float = 0.2,
) -> None:
    """`drift` is PSI by feature; `histogram` counts probabilities in equal bins from 0 to 1."""
    write_page(
        path,
        "run.html",
        title=title,
        outcome=outcome,
        facts=facts,
        notes=notes,
        checks={kind: [one for one in checks if one.outcome == kind] for kind in WORST_FIRST},
        drift=sorted(drift.items(), key=lambda item: -item[1]),
        drift_warning=drift_warning,
        histogram=[int(count) for count in histogram],
    )
