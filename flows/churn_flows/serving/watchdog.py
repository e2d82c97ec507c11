"""What Prefect doesn't notice by itself: downtime, killed runs, and a night without scores."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Scheduled

from churn.errors import ChurnError
from churn.operations import missed_nights
from churn.operations.schedule import last_time
from churn.project import Project
from churn_flows import liveness
from churn_flows.jobs import DEADLINE_MISSED, emit_alert_event
from churn_flows.serving.home import PrefectHome

LOOK_SECONDS = 5
FLOWS = ["nightly-scoring", "weekly-training", "backfill", "validation"]


def make_up_for_downtime(
    client: SyncPrefectClient, project: Project, deployment: DeploymentResponse, cron: str
) -> None:
    """Replace the runs that were missed or cut short by one, for the last time that was due."""
    now = datetime.now(UTC)
    ours = {"deployment_id": {"any_": [deployment.id]}}
    for run in _runs(client, "PENDING", "RUNNING", "CANCELLING", **ours):
        if not _is_alive(run):
            liveness.mark_crashed(client, run.id)
    due = {"expected_start_time": {"before_": now}}
    missed = [run for run in _runs(client, "SCHEDULED", **ours, **due) if _is_regular(run)]
    ended = _runs(client, "COMPLETED", "FAILED", "CRASHED", "CANCELLED", **ours)
    last = next(filter(_is_regular, ended), None)
    owed = [*missed, last] if last and _was_cut_short(last) else missed
    if not owed:
        return
    last_due = last_time(project, cron, now)
    if deployment.name == "nightly":
        # The run records them too, but it can't if somebody has scored by hand meanwhile.
        with suppress(ChurnError):
            first = min(run.expected_start_time or now for run in owed)
            missed_nights.record_since(project, first, last_due)
    client.create_flow_run_from_deployment(
        deployment.id, state=Scheduled(scheduled_time=last_due), tags=["made-up"]
    )
    for run in missed:
        client.delete_flow_run(run.id)


def keep_watch(project: Project, nightly: DeploymentResponse) -> None:
    suspects: set[UUID] = set()
    while True:
        try:
            with get_client(sync_client=True) as client:
                while True:
                    suspects = _mark_killed_runs(client, suspects)
                    _check_deadline(project, nightly.created or datetime.now(UTC))
                    time.sleep(LOOK_SECONDS)
        except Exception as error:
            # Most likely the server is restarting. The watch must outlive whatever it was.
            logging.getLogger(__name__).warning("The watch met a %s.", type(error).__name__)
            suspects = set()
            time.sleep(LOOK_SECONDS)


def _mark_killed_runs(client: SyncPrefectClient, suspects: set[UUID]) -> set[UUID]:
    """Mark the runs that held no lock at two looks: a live one has none as it starts and ends."""
    lifeless = {run.id for run in _runs(client, "RUNNING") if not _is_alive(run)}
    for run_id in lifeless & suspects:
        liveness.mark_crashed(client, run_id)
    return lifeless


def _check_deadline(project: Project, served_since: datetime) -> None:
    allowed = timedelta(minutes=project.settings.alerts.deadline_minutes)
    due = last_time(project, project.settings.schedule.scoring, datetime.now(UTC) - allowed)
    # On disk, so that a restart doesn't repeat the alert.
    checked = PrefectHome(project.folder).folder / "deadline"
    if due < served_since or (checked.exists() and checked.read_text() == str(due.date())):
        return
    if problem := missed_nights.why_overdue(project, due):
        emit_alert_event(
            DEADLINE_MISSED, f"Nothing published by {due + allowed:%Y-%m-%d %H:%M %Z}", problem
        )
    checked.write_text(str(due.date()))


def _runs(client: SyncPrefectClient, *states: str, **conditions: object) -> list[FlowRun]:
    """Return the newest runs in these states, the newest first."""
    return client.read_flow_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": FLOWS}}),
        flow_run_filter=FlowRunFilter.model_validate(
            {"state": {"type": {"any_": states}}, **conditions}
        ),
        sort=FlowRunSort.START_TIME_DESC,
    )


def _is_regular(run: FlowRun) -> bool:
    """Whether the schedule asked for this run, and not a person."""
    return run.auto_scheduled or "made-up" in run.tags


def _was_cut_short(run: FlowRun) -> bool:
    """Say whether a crash or a reboot ended it. Only a message tells a reboot from a person."""
    state = run.state
    return state is not None and (state.is_crashed() or "shutting down" in (state.message or ""))


def _is_alive(run: FlowRun) -> bool:
    return liveness.is_alive(Path(run.parameters.get("project", ".")), run.id)
