"""`churn status` for a person to read."""

from textwrap import indent

from churn.operations.status import ProjectStatus
from churn_flows.terminal import show

MAX_SHOWN = 3
_LABEL_WIDTH = 14


def show_status(status: ProjectStatus, drift_warning: float) -> None:
    lines = {
        "Live scores": _live(status),
        "Champion": status.champion or "none yet",
        "Last runs": "\n".join(_run(**run) for run in status.last_runs) or "none yet",
        "Last failure": "none",
    }
    if failure := status.last_failure:
        lines["Last failure"] = f"{_run(**failure)}\n{failure['failure']}"
    if undone := status.last_rollback:
        lines["Last rollback"] = (
            f"{undone['done_at']:%Y-%m-%d %H:%M}  {undone['subject']}\n"
            f"by {undone['done_by']}: {undone['because']}"
        )
    if status.drift:
        drifted = sum(psi > drift_warning for psi in status.drift.values())
        worst = [f"{name} {psi:.3f}" for name, psi in list(status.drift.items())[:MAX_SHOWN]]
        lines["Drift"] = f"{drifted} features above PSI {drift_warning}; most: {', '.join(worst)}"
    if status.decay:
        lines["Outcomes"] = status.decay
    newest_gaps = ", ".join(map(str, status.gaps[::-1][:MAX_SHOWN]))
    lines["Gaps"] = f"{len(status.gaps)}, most recently {newest_gaps}" if status.gaps else "none"
    used = ", ".join(f"{name} {_size(size)}" for name, size in status.storage_bytes.items())
    lines["Storage"] = f"{used}; {_size(status.free_bytes)} free"
    lines["Next runs"] = ", ".join(
        f"{job} {moment:%a %Y-%m-%d %H:%M %Z}" for job, moment in status.next_runs.items()
    )
    lines["churn serve"] = status.serving_at or "not running on this folder"
    for label, text in lines.items():
        show(f"{label:<{_LABEL_WIDTH}} {indent(text, ' ' * (_LABEL_WIDTH + 1)).lstrip()}")


def _live(status: ProjectStatus) -> str:
    if status.as_of_date is None:
        return "STALE: none have been published"
    return (
        f"{'STALE' if status.is_stale else 'fresh'}: {status.rows_scored:,} as of "
        f"{status.as_of_date}, {status.age_hours:.0f} hours old, by model {status.model_version}"
    )


def _run(**run: object) -> str:
    text = f"{run['started_at']:%Y-%m-%d %H:%M}  run {run['run_id']}, {run['kind']}"
    facts = (run["status"], run["as_of_date"], run["model_version"])
    return f"{text}: {' '.join(str(fact) for fact in facts if fact)}"


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
