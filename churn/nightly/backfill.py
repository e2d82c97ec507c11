"""Which past dates a backfill can score."""

from datetime import date

from churn.database import runs
from churn.errors import ChurnError
from churn.jobs.arrivals import Extract
from churn.jobs.past import snapshots_of
from churn.project import Project


def extracts_to_backfill(project: Project, first: date, last: date) -> list[Extract]:
    """Scores that were really published are the record of what was known then, and are kept."""
    kept = {day: path for day, path in snapshots_of(project).items() if first <= day <= last}
    if not kept:
        raise ChurnError(
            f"There is no snapshot from {first} to {last}.",
            "Bring past extracts in with churn import, or choose other dates.",
        )
    nightly = {r.as_of_date for r in runs.published_runs(project.database) if r.kind == "score"}
    return [Extract(kept[day], day) for day in sorted(kept.keys() - nightly)]
