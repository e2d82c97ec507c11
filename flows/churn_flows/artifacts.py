"""A run's summary as a Markdown artifact in the Prefect UI."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from prefect.artifacts import create_markdown_artifact

from churn.runs.job import Job
from churn.runs.summary import Summary
from churn.validation.checks import Check, CheckOutcome

MAX_DRIFT_ROWS = 15
BAR_WIDTH = 30
_WORST_FIRST: tuple[CheckOutcome, ...] = ("failed", "accepted", "warning", "passed")


def publish_summary(job: Job) -> None:
    report = job.report.relative_to(job.project.folder)
    create_markdown_artifact(
        f"{as_markdown(job.summary)}\n\nThe full report is {_text(report)} in the project folder.",
        key=f"churn-{job.kind}",
        description=_text(job.summary.outcome.partition("\n")[0]),
    )


def as_markdown(summary: Summary) -> str:
    parts = [_text(line) for line in summary.outcome.splitlines()]
    parts.append("\n".join(f"- {_text(name)}: {_text(v)}" for name, v in summary.facts.items()))
    parts += map(_text, summary.notes)
    if summary.checks:
        parts += _checks(summary.checks)
    if summary.figures:
        # On its side, because the UI's column is narrow.
        header, *rows = (
            [name.replace("_", " "), *(each.get(name, "") for each in summary.figures)]
            for name in summary.figures[0]
        )
        parts += ["### Figures", _grid(header, rows)]
    if summary.histogram:
        width, tallest = 100 // len(summary.histogram), max(summary.histogram)
        bars = (
            (f"{place * width} to {(place + 1) * width}%", count, _bar(count / tallest))
            for place, count in enumerate(summary.histogram)
        )
        parts += ["### Score distribution", _grid(["Probability", "Customers", ""], bars)]
    if summary.drift:
        worst = sorted(summary.drift.items(), key=lambda item: -item[1])[:MAX_DRIFT_ROWS]
        parts += ["### Drift from the training data", _grid(["Feature", "PSI"], worst)]
    if passed := [check for check in summary.checks if check.outcome == "passed"]:
        parts += ["### Checks that passed", _check_grid(passed)]
    return "\n\n".join(filter(None, parts))


def _checks(checks: Sequence[Check]) -> list[str]:
    """Count those that passed, and spell out the rest."""
    counts = Counter(check.outcome for check in checks)
    parts = [
        "### Checks",
        " ".join(f"{each.capitalize()}: {counts[each]}." for each in _WORST_FIRST if counts[each]),
    ]
    worst_first = sorted(checks, key=lambda check: _WORST_FIRST.index(check.outcome))
    notable = [check for check in worst_first if check.outcome != "passed"]
    return [*parts, _check_grid(notable)] if notable else parts


def _check_grid(checks: Sequence[Check]) -> str:
    rows = ((check.outcome, check.name, check.expected, check.observed) for check in checks)
    return _grid(["Outcome", "Check", "Expected", "Found"], rows)


def _grid(header: Sequence[object], rows: Iterable[Iterable[object]]) -> str:
    lines = [map(_text, header), ["---"] * len(header), *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bar(share: float) -> str:
    return "█" * round(share * BAR_WIDTH)


def _text(value: object) -> str:
    """Write a value so that Markdown shows it as it is, even a column name that looks like HTML."""
    shown = format(value, {float: ".4f", int: ","}.get(type(value), ""))
    # Entities, because a backslash doesn't stop every renderer from linking an address.
    marks = r"[\\`*\[\]<>|~&#!@$]|(?<!\w)_|_(?!\w)|__+|:(?=/)|(?<=www)\."
    flat = " ".join(shown.split())
    return re.sub(marks, lambda found: "".join(f"&#{ord(c)};" for c in found[0]), flat)
