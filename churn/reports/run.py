"""The report of a validation or scoring run. It loads no Matplotlib, to keep the night quick."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from churn.reports.page import write_page
from churn.validation.checks import Check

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
