"""Tells a flow run that is going from one that was killed, by a lock that dies with it.

Heartbeats would take minutes to tell, and would condemn healthy runs after a server restart.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

KILLED = (
    "The run was killed, perhaps by a reboot or for lack of memory. Readers still see one whole "
    "run, and the next run clears up by itself."
)


@contextmanager
def alive(project_folder: Path, flow_run_id: UUID | str) -> Iterator[None]:
    path = _lock_file(project_folder, flow_run_id)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        with FileLock(path, mode=0o600):
            yield
    finally:
        path.unlink(missing_ok=True)


def is_alive(project_folder: Path, flow_run_id: UUID) -> bool:
    path = _lock_file(project_folder, flow_run_id)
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


def _lock_file(project_folder: Path, flow_run_id: UUID | str) -> Path:
    return project_folder / "work" / f"{flow_run_id}.lock"
