import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import date

import psutil
import pytest

from operations.running import Served, have_ended, live_date, on_its_own, run_command
from servers import skip_outside_ci, wait_until
from workspace import CHURN, Workspace

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo, run once while strace lists every address that it or a child turns to."""
    strace = shutil.which("strace") or skip_outside_ci("strace is not installed")
    place = Workspace(tmp_path_factory.mktemp("demo"), "postgresql://ignored@127.0.0.1:1/ignored")
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    launcher = (strace, "-f", "-qq", "--seccomp-bpf", "-s0", "-e", calls, "-o", "calls", CHURN)
    # Some libraries hold their telemetry back when they see these.
    silencers = ("CI", "DO_NOT_TRACK", "GX_ANALYTICS_ENABLED", "PYTEST_CURRENT_TEST")
    environment = {k: v for k, v in on_its_own(place).items() if k not in silencers}
    done = run_command(place, "demo", environment=environment, launcher=launcher)
    assert done.returncode == 0, done.stdout
    return Workspace(place.folder / "churn-demo"), done.stdout, (place.folder / "calls").read_text()


def test_the_demo_publishes_and_shows_the_riskiest_customers(demo):
    project, output, _ = demo
    assert live_date(project) == str(date.today())
    riskiest = project.sql("SELECT customer_id, reason_1 FROM churn_scores WHERE risk_rank <= 10")
    assert len(riskiest) == 10 and all(id in output and reason in output for id, reason in riskiest)
    assert "FROM churn_scores" in output and "serve --project" in output
    assert project.value("SELECT min(auc) FROM churn_model_performance WHERE segment IS NULL") > 0.6
    assert not re.search("Traceback|tensorflow|oneDNN|cuda|absl", output, re.IGNORECASE)


def test_the_demo_tries_no_outside_connection(demo):
    calls = demo[2]
    assert set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)) == {"127.0.0.1"}
    # Looking up a name would give it away too, even through a resolver on loopback.
    assert "htons(53)" not in calls


def test_the_demos_runs_show_when_it_is_served(demo):
    with Served(demo[0]) as served:
        nights = served.start().runs("COMPLETED")
        assert f"score {date.today()}" in [run["name"] for run in nights] and len(nights) == 2
        steps = served.api("/task_runs/filter", flow_runs={"id": {"any_": [nights[-1]["id"]]}})
        assert "Publish" in [step["name"] for step in steps]
        assert {step["state_type"] for step in steps} == {"COMPLETED"}
        shown = "".join(artifact["data"] for artifact in served.api("/artifacts/filter"))
        for part in ("Rows scored", "Checks", "Drift", "Score distribution", "Promoted v1"):
            assert part in shown


def test_a_kill_in_the_first_start_leaves_no_orphan_and_two_commands_can_start_at_once(
    trained_without_prefect,
):
    project = trained_without_prefect

    def start():
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            [CHURN, "validate"], cwd=project.folder, env=on_its_own(project), **options
        )

    database = project.folder / ".prefect" / "prefect.db"
    killed = start()
    wait_until(database.exists, 300, "Prefect's first migration")
    servers = psutil.Process(killed.pid).children()
    killed.kill()
    killed.communicate()
    assert servers and have_ended(servers)

    for command in [start(), start()]:
        output = command.communicate(timeout=600)[0]
        assert command.returncode == 0 and "Traceback" not in output, output
    with closing(sqlite3.connect(database)) as prefect:
        assert prefect.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)] * 2
