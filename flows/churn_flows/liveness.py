"""Tells a flow run that is going from one that was killed, by a lock that dies with it.

Heartbeats would take minutes to tell, and would condemn healthy runs after a server restart.
"""

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from churn.scratch import scratch_lock

KILLED = (
    "The run was killed, perhaps by a reboot or for lack of memory. Readers still see one whole "
    "run, and the next run clears up by itself."
)


def alive(project_folder: Path, flow_run_id: str) -> AbstractContextManager[None]:
    return scratch_lock(project_folder / "work", flow_run_id)


def is_alive(project_folder: Path, flow_run_id: UUID) -> bool:
    path = project_folder / "work" / f"{flow_run_id}.lock"
    try:
        if path.exists():
            with FileLock(path, mode=0o600, blocking=False):
                path.unlink(missing_ok=True)
    except Timeout:
        return True
    return False


def mark_crashed(client: SyncPrefectClient, flow_run_id: UUID) -> None:
    # The run may have reported to another server.
    with suppress(ObjectNotFound):
        state = client.read_flow_run(flow_run_id).state
        if state and not state.is_final():
            client.set_flow_run_state(flow_run_id, Crashed(message=KILLED), force=True)
