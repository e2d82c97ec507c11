"""The state of a project at a glance. It must stay quick, so it imports nothing heavy."""

import shutil
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from churn.database import gaps, overview, performance, registry, runs
from churn.operations.schedule import next_runs
from churn.project import Project

RUNS_SHOWN = 5


class ProjectStatus(BaseModel):
    as_of_date: date | None
    age_hours: float | None
    is_stale: bool
    rows_scored: int
    model_version: str | None
    champion: str | None
    last_runs: list[dict[str, Any]]
    last_failure: dict[str, Any] | None
    last_rollback: dict[str, Any] | None
    drift: dict[str, float]
    decayed: bool | None
    decay: str | None
    gaps: list[date]
    storage_bytes: dict[str, int]
    free_bytes: int
    serving_at: str | None
    next_runs: dict[str, datetime]


def status_of(project: Project, serving_at: str | None) -> ProjectStatus:
    database = project.database
    live, champion = runs.live_run(database), registry.champion(database)
    failures = overview.last_runs(database, 1, failed=True)
    rollbacks = [each for each in registry.actions(database) if each["action"] == "roll back"]
    decayed, decay = _decay(project)
    folders = (project.snapshots, project.models, project.reports, project.folder / ".prefect")
    return ProjectStatus(
        as_of_date=live.as_of_date if live else None,
        age_hours=round(project.age_hours(live.as_of_date), 1) if live else None,
        is_stale=overview.is_stale(database),
        rows_scored=live.rows_scored if live else 0,
        model_version=live.model_version if live else None,
        champion=champion.version if champion else None,
        last_runs=[_local(project, run) for run in overview.last_runs(database, RUNS_SHOWN)],
        last_failure=_local(project, failures[0]) if failures else None,
        last_rollback=_local(project, rollbacks[-1]) if rollbacks else None,
        drift=overview.drift_of(database, live.run_id) if live else {},
        decayed=decayed,
        decay=decay,
        gaps=gaps.open_gaps(database),
        storage_bytes={
            "database": database.stored_bytes(),
            **{folder.name.lstrip("."): _size(folder) for folder in folders},
        },
        free_bytes=shutil.disk_usage(project.folder).free,
        serving_at=serving_at,
        next_runs=next_runs(project),
    )


def _decay(project: Project) -> tuple[bool | None, str | None]:
    if project.settings.outcomes is None:
        return None, None
    from churn.outcomes.decay import detect_recorded_decay

    decay = detect_recorded_decay(performance.overall_performance(project.database))
    return decay.decayed, decay.summary


def _local(project: Project, row: dict[str, Any]) -> dict[str, Any]:
    return row | {n: project.local_time(v) for n, v in row.items() if isinstance(v, datetime)}


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        # A run may be removing files meanwhile.
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
