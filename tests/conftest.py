import gc
import importlib
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from churn.demo.company import ID, LABEL, Company
from churn.progress import LOGGER
from servers import (
    NO_TELEMETRY,
    Postgres,
    free_port,
    postgres_programs,
    skip_outside_ci,
    start_prefect,
)
from sharing import IS_WORKER, SHARED, built_once
from workspace import Workspace, days_ago

SERVERS = {"prefect_api", "postgres", "chromium"}
# So that no worker starts one of these when the others have nearly finished.
LONGEST_FILES = """
    serving demo_and_temporary_server training crashes first_steps gate model_commands challenger
    learning_from_time fitted_model upgrades work_pool cluster publishing training_across_time
"""

# Naming a server that is already running saves its start-up while working on one test.
RUNNING_PREFECT = os.environ.get("CHURN_TEST_PREFECT_API_URL")
# Prefect reads its settings once, at import, so they must not wait for a fixture.
if not IS_WORKER:
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "CHURN_DATABASE"))]:
        del os.environ[name]
    os.environ.update(
        NO_TELEMETRY,
        PREFECT_API_URL=RUNNING_PREFECT or f"http://127.0.0.1:{free_port()}/api",
        PREFECT_HOME=str(SHARED / "prefect-client"),
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
    )
# Python's default has the collector walk the libraries' millions of objects again and again.
gc.set_threshold(100_000)


def pytest_collection():
    # Setting up its logging closes every handler, and TensorFlow's would close pytest's output.
    importlib.import_module("prefect.main")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `make quick` leaves out, and start with the longest files."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SERVERS & set(item.fixturenames) or parameters.get("database_url") == "postgresql":
            item.add_marker("server")
        if "default_model" in item.fixturenames:
            item.add_marker("default_network")
    places = {f"test_{name}": place for place, name in enumerate(LONGEST_FILES.split())}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_collection_finish():
    gc.freeze()


def pytest_unconfigure():
    """Stop the Prefect server, which outlives the worker that started it."""
    if not IS_WORKER:
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((SHARED / "prefect" / "pid").read_text()), signal.SIGKILL)


@pytest.fixture(autouse=True)
def stays_quick(request, monkeypatch):
    """Fail a test that `make quick` would run, if it fits the default network."""

    def refuse(*_):
        pytest.fail("This test fits the default network: mark it default_network.")

    is_quick = not any(map(request.node.get_closest_marker, ("server", "default_network")))
    if is_quick and "churn.model.fitting" in sys.modules:
        monkeypatch.setattr("churn.model.fitting.distil", refuse)


@pytest.fixture(scope="session")
def public_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CHURN_TEST_DATA", default)).resolve()
    if not (folder / "telco.csv").exists():
        skip_outside_ci("the public data is absent: set CHURN_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or skip_outside_ci("Chromium is not installed")


@pytest.fixture(scope="session")
def prefect_api():
    """One server for all workers."""
    url = os.environ["PREFECT_API_URL"]

    def start(home):
        # No test of this server needs schedules or automations, and they would poll all the time.
        (home / "pid").write_text(str(start_prefect(home, url, "--no-services").pid))

    if not RUNNING_PREFECT:
        built_once("prefect", start)
    yield url
    # Prefect sends its logs from a thread, and would complain at exit that the server is gone.
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()


@pytest.fixture(scope="session")
def postgres():
    if postgres_programs() is None:
        skip_outside_ci("PostgreSQL is not installed")
    with Postgres("-c fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def company():
    """Shared by all tests, so none may record contacts with it."""
    return Company(2000, start=days_ago(500), days=600)


@pytest.fixture
def empty(tmp_path, prefect_api):
    (tmp_path / "project").mkdir()
    return Workspace(tmp_path / "project")


@pytest.fixture(scope="session")
def trained_folder(company):
    def build(folder):
        project = Workspace(folder)
        labelled = project.write(company.labelled(days_ago(400)), "labelled.csv")
        project.churn("init", labelled, "--id", ID, "--label", LABEL)
        project.configure("model", network="plain", epochs=15)
        project.train()

    return built_once("trained", build)


@pytest.fixture
def trained_without_prefect(tmp_path, trained_folder):
    """A copy of a project whose model v1, a plain network, learned from labelled.csv, on SQLite."""
    return Workspace(shutil.copytree(trained_folder, tmp_path / "copy"))


@pytest.fixture
def trained(trained_without_prefect, prefect_api):
    """The same, for a test that runs validate, train, score or backfill as a command."""
    return trained_without_prefect


@pytest.fixture
def on_each_database(trained, database_url):
    """The same, on SQLite and on PostgreSQL."""
    if database_url:
        trained.url = database_url
        (trained.folder / "churn.db").unlink()
        trained.churn("promote", "v1")
    return trained


@pytest.fixture
def progress(monkeypatch):
    """The lines of progress that the library logs."""
    lines = []
    monkeypatch.setattr(LOGGER, "info", lines.append)
    return lines
