"""Throwaway PostgreSQL and Prefect servers on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg

NO_TELEMETRY = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def skip_outside_ci(reason):
    import pytest

    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return result


def postgres_programs():
    """Return the folder of PostgreSQL's programs. Debian keeps them off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Postgres:
    # The space and the slash show that a password survives every driver's quoting.
    password = "planted pass/word-7319"

    def __init__(self, settings=""):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="churn-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(self.password)
        for path in (self.folder, self.folder / "password"):
            if self._user:
                shutil.chown(path, self._user)
        login = ["-U", "churn", "--pwfile=password", "-A", "scram-sha-256"]
        self._run("initdb", "-D", "data", *login, "-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
        self._options = f"-h 127.0.0.1 -p {self.port} -k '' {settings}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", self._options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def url(self, name):
        password = self.password.replace(" ", "%20").replace("/", "%2F")
        return f"postgresql://churn:{password}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [postgres_programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)


def start_prefect(home, url, *options):
    """Return the server's process, once it answers at this address."""
    settings = NO_TELEMETRY | {"PREFECT_HOME": str(home), "PREFECT_API_URL": url}
    port = str(httpx.URL(url).port)
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", port]
    home.mkdir(parents=True, exist_ok=True)
    with (home / "server.log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        server = subprocess.Popen([*command, *options], env=os.environ | settings, **streams)
    try:
        wait_until(lambda: server.poll() or answers(f"{url}/health"), 180, "the Prefect server")
        assert server.poll() is None, (home / "server.log").read_text()
    except BaseException:
        server.kill()
        raise
    return server


@contextmanager
def running_prefect(home, port):
    """Yield the API's address."""
    url = f"http://127.0.0.1:{port}/api"
    server = start_prefect(home, url)
    try:
        yield url
    finally:
        server.terminate()
        server.wait()


def answers(url):
    try:
        # Loading the certificates for each try would take a core from the server that is starting.
        return httpx.get(url, verify=NO_CERTIFICATES).is_success
    except httpx.TransportError:
        return False
