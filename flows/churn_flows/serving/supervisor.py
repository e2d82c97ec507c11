"""`churn serve`: keeps the server and the scheduler running until it is told to stop."""

import os
import shlex
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from filelock import Timeout

from churn.errors import ChurnError
from churn.operations.channels import alert_channels
from churn.operations.schedule import next_runs
from churn.progress import log_progress
from churn.project import Project
from churn_flows.serving.children import Child
from churn_flows.serving.home import LOOPBACK, PrefectHome
from churn_flows.terminal import show, show_error

# More deaths than this are for the service manager, and its operator, to see.
MAX_RESTARTS = 3
RESTART_WINDOW_SECONDS = 600


def serve(project: Project, host: str, port: int, test_alert: bool) -> None:
    upcoming, channels = next_runs(project), alert_channels(project.settings.alerts)
    if test_alert and not channels:
        raise ChurnError("No alerts are set up.", "Set CHURN_ALERT_WEBHOOK_URL, for example.")
    home = PrefectHome(project.folder)
    home.create()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _interrupt)
    with suppress(KeyboardInterrupt), ExitStack() as running:
        _claim(home, running)
        # The socket outlives a server that dies, so requests wait for the next one.
        listener = running.enter_context(_listen(host, port))
        address = f"http://{LOOPBACK if host == '0.0.0.0' else host}:{port}"
        if os.environ.get("PREFECT_API_URL", "").rstrip("/") not in ("", f"{address}/api"):
            show_error("PREFECT_API_URL is set. Unset it for commands to report to this server.")
        home.point_prefect_at(address)
        children = [Child("server", home, "lasting", listener=listener), Child("scheduler", home)]
        log_progress("Starting the Prefect server. The first time takes half a minute.")
        for child in children:
            running.callback(child.stop)
            child.start()
            # As soon as the server is up, commands may report to it.
            home.address_file.write_text(address)
        show(f"The Prefect UI is at {address}")
        show(f"Log in with the whole line from: cat {shlex.quote(str(home.password_file))}")
        for job, moment in upcoming.items():
            show(f"Next {job}: {moment:%a %Y-%m-%d %H:%M %Z}")
        show(f"Alerts go to: {', '.join(channels) or 'nobody, as none are set up'}")
        if test_alert:
            from churn_flows.jobs import ALERT_TESTED, emit_alert_event

            emit_alert_event(ALERT_TESTED, "Test alert", "Alerts from churn serve reach you.")
        show("Serving. Stop with Ctrl-C.")
        _keep_alive(children)
    show("Stopped. A run that falls due meanwhile is made up for at the next start.")


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the stopping short.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


def _claim(home: PrefectHome, running: ExitStack) -> None:
    try:
        # Commands take the lock for an instant, to see whether it is held.
        running.enter_context(home.serving.acquire(timeout=1))
    except Timeout:
        where = f", at {address}" if (address := home.served_at()) else ""
        raise ChurnError(
            f"churn serve is already running for this project{where}.",
            "Use that one, or stop it first.",
        ) from None
    home.address_file.write_text("")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise ChurnError(
            f"Can't listen on port {port} of {host}: {str(error.strerror).partition(' (')[0]}.",
            "Choose another with --port, or with port under [serve] in churn.toml.",
        ) from None


def _keep_alive(children: Sequence[Child]) -> None:
    deaths: list[float] = []
    while True:
        time.sleep(0.5)
        for child in children:
            if not child.has_died:
                continue
            now = time.monotonic()
            deaths = [*(then for then in deaths if now - then < RESTART_WINDOW_SECONDS), now]
            if len(deaths) > MAX_RESTARTS:
                raise ChurnError(f"Prefect's {child.name} keeps dying.", f"See {child.log}.")
            show_error(f"Prefect's {child.name} died. Starting it again.")
            child.stop()
            child.start()
            show_error(f"Prefect's {child.name} is back.")
