"""Child processes that end when their parent does, even if it is killed."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from churn.errors import ChurnError
from churn_flows.serving.home import PrefectHome

START_SECONDS = 300
STOP_SECONDS = 15


class Child:
    """Runs a module of this package in a process group of its own, which Ctrl-C doesn't reach."""

    def __init__(
        self, name: str, home: PrefectHome, *arguments: str, listener: socket.socket | None = None
    ) -> None:
        self.name, self._home, self._arguments = name, home, arguments
        self._shared = [listener.fileno()] if listener else []
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Return once the child has called `report_ready`."""
        # -P keeps the files in the current folder from shadowing modules.
        command = [sys.executable, "-P", "-m", f"churn_flows.serving.{self.name}"]
        self.log = self._home.log_file(self.name)
        self._line, childs_end = socket.socketpair()
        with childs_end, self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*command, *self._arguments, *map(str, self._shared)],
                stdin=childs_end.fileno(),
                stdout=log,
                stderr=log,
                pass_fds=self._shared,
                cwd=self._home.folder.parent,
                env=os.environ | {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING"},
                start_new_session=True,
            )
        self._line.settimeout(START_SECONDS)
        with suppress(OSError):
            if self._line.recv(1):
                return
        self.stop()
        raise ChurnError(f"Prefect's {self.name} didn't start.", f"The cause is in {self.log}.")

    @property
    def has_died(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def stop(self) -> None:
        if self._process is None:
            return
        process, self._process = self._process, None
        self._line.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def end_with_parent() -> None:
    """Make this child end when its parent does, however that happens. Call it first."""

    def watch() -> None:
        with suppress(OSError):
            os.read(0, 1)
        os.killpg(0, signal.SIGTERM)
        time.sleep(STOP_SECONDS)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def report_ready() -> None:
    with suppress(OSError):
        os.write(0, b".")
