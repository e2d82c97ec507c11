"""The child process that is the Prefect server, on a socket that its parent has opened."""

import socket
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import uvicorn
from filelock import FileLock

from churn_flows.serving.children import end_with_parent, report_ready
from churn_flows.serving.home import PrefectHome

# The UI would otherwise fetch pictures from outside hosts.
OWN_HOST_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


def main(temporary: bool, listener: socket.socket) -> None:
    end_with_parent()
    from prefect.server.api.server import create_app

    # The server can only send through a kind of block that it has imported.
    import churn_flows.serving.alerts  # noqa: F401

    folder = PrefectHome(Path.cwd()).folder
    # Servers may share Prefect's database, but only one at a time may create or migrate it.
    starting = FileLock(folder / "starting.lock", mode=0o600)
    starting.acquire()
    unfinished = folder / "unfinished"
    if unfinished.exists() or not (folder / "prefect.db").exists():
        # Prefect can't resume a first migration that was interrupted.
        unfinished.touch()
        for name in (
            "prefect.db",
            "prefect.db-wal",
            "prefect.db-shm",
            "prefect.db-journal",
            "memo_store.toml",
        ):
            (folder / name).unlink(missing_ok=True)
    app = create_app(ephemeral=temporary, final=True)

    @app.middleware("http")
    async def forbid_outside_hosts(request: Any, respond: Callable[[Any], Awaitable[Any]]) -> Any:
        response = await respond(request)
        response.headers["Content-Security-Policy"] = OWN_HOST_ONLY
        return response

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                unfinished.unlink(missing_ok=True)
                starting.release()
                report_ready()

    config = uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=3)
    Server(config).run([listener])


if __name__ == "__main__":
    main(sys.argv[1] == "temporary", socket.socket(fileno=int(sys.argv[2])))
