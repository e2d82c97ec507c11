"""Chooses the Prefect server that a command reports to. It must run before Prefect is imported."""

import atexit
import os
import socket
from urllib.parse import urlsplit

from churn.errors import ChurnError
from churn.progress import log_progress
from churn.project import Project
from churn_flows.serving.children import Child
from churn_flows.serving.home import LOOPBACK, NO_TELEMETRY, PrefectHome


def choose_server(project: Project) -> None:
    os.environ.update(NO_TELEMETRY)
    # The command prints its own progress and errors; Prefect's log goes to the server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if os.environ.get("PREFECT_API_URL"):
        return
    home = PrefectHome(project.folder)
    home.create()
    if address := home.served_at():
        home.point_prefect_at(address)
        return
    log_progress("Starting a temporary Prefect server. While churn serve runs, commands skip this.")
    with socket.create_server((LOOPBACK, 0)) as listener:
        home.point_prefect_at(f"http://{LOOPBACK}:{listener.getsockname()[1]}")
        server = Child("server", home, "temporary", listener=listener)
        # Registered before Prefect's own handlers, so it runs after they have sent their logs.
        atexit.register(server.stop)
        server.start()


def server_trouble(error: BaseException | None) -> ChurnError | None:
    """Explain an error that came of talking to the Prefect server, if it is one."""
    import httpx

    while error and not isinstance(error, httpx.HTTPError | httpx.InvalidURL):
        error = error.__cause__ or error.__context__
    if error is None:
        return None
    # The address may hold a password.
    place = urlsplit(os.environ.get("PREFECT_API_URL", "")).netloc.rpartition("@")[2]
    problem = f"Can't reach the Prefect server at {place or 'PREFECT_API_URL'}."
    fix = "Start it, correct PREFECT_API_URL, or unset that to use the project's own server."
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        problem = f"The Prefect server at {place} answered {status} {error.response.reason_phrase}."
        if status in (401, 403):
            fix = "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY, or unset PREFECT_API_URL."
        elif status >= 500:
            fix = "Look at its log, and at the free space on its disk."
    return ChurnError(problem, f"{fix}\nchurn status shows which scores are live.")
