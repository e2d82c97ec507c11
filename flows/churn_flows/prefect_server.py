"""Chooses the Prefect server that a command reports to. It must run before Prefect is imported."""

import os

from churn.project import Project

_NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}


def choose_server(project: Project) -> None:
    os.environ.update(_NO_TELEMETRY)
    # The command prints its own progress and errors; Prefect's log goes to the server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if not os.environ.get("PREFECT_API_URL"):
        os.environ.update(
            PREFECT_HOME=str(project.folder / ".prefect"),
            PREFECT_SERVER_EPHEMERAL_ENABLED="true",
            PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="180",
        )
