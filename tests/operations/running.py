"""Real processes for the tests of unattended operation, and receivers for their alerts."""

import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import httpx
import psutil

from churn.demo.company import ID
from servers import free_port, wait_until
from workspace import CHURN, days_ago

KILL = "os.kill(os.getpid(), 9)"


def publish(project, company, days, *options):
    """Publish a night by the command, for a test that needs the flow."""
    name = project.write(company.extract(days_ago(days)))
    return project.churn("score", name, "--as-of", days_ago(days), *options)


def customers(company, days):
    return set(company.extract(days_ago(days))[ID].to_pylist())


def live_date(project):
    return str(project.value("SELECT as_of_date FROM churn_status"))


def on_its_own(project, **extra):
    """The environment of a user who has no Prefect server of their own."""
    return {k: v for k, v in project.environment.items() if not k.startswith("PREFECT_")} | extra


def run_command(project, *arguments, environment=None, launcher=(CHURN,), **options):
    return subprocess.run(
        [*launcher, *map(str, arguments)],
        cwd=project.folder,
        env=environment or project.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        **options,
    )


def fault(target, statement):
    """Python that has a statement run in place of "module.function"."""
    module, _, name = target.rpartition(".")
    return f"""
import os, {module}
assert hasattr({module}, "{name}")
def fault(*args, **kwargs): {statement}
{target} = fault
"""


def with_fault(target, statement):
    """A launcher of the command with that fault."""
    script = f"{fault(target, statement)}from churn_flows.cli import main; main()"
    return (sys.executable, "-c", script)


def run_forked(project, *arguments, prelude=""):
    process = project.fork(*arguments, prelude=prelude)
    output = process.output()
    return subprocess.CompletedProcess(arguments, process.returncode, output)


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_until(lambda: all(map(has_ended, processes)), what="the children to end")


class Served:
    """`churn serve` on a project, and its Prefect API."""

    def __init__(self, project, **environment):
        self.project, self.port, self.process = project, free_port(), None
        self.address = f"http://127.0.0.1:{self.port}"
        self.environment = on_its_own(project, **environment)
        self._log = project.folder.parent / f"serve-{self.port}.log"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        return self._log.read_text()

    @property
    def password(self):
        return (self.project.folder / ".prefect" / "password").read_text().strip()

    def start(self, *options):
        if self.process is None or self.process.poll() is not None:
            with self._log.open("w") as log:
                self.process = subprocess.Popen(
                    [CHURN, "serve", "--port", str(self.port), *options],
                    cwd=self.project.folder,
                    env=self.environment,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            wait_until(lambda: "Serving." in self.output or self.process.poll(), 600, "serve")
            assert self.process.poll() is None, self.output
        return self

    def stop(self):
        """Press Ctrl-C, which a terminal sends to the whole process group."""
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process and self.process.wait(120)

    def children(self, running=""):
        found = psutil.Process(self.process.pid).children(recursive=True)
        return [child for child in found if running in " ".join(child.cmdline())]

    def command(self, *arguments, launcher=(CHURN,), **environment):
        merged = self.environment | environment
        return run_command(self.project, *arguments, environment=merged, launcher=launcher)

    def api(self, path, **body):
        auth = tuple(self.password.split(":"))
        with httpx.Client(base_url=f"{self.address}/api", auth=auth, timeout=120) as client:
            token = client.get("/csrf-token", params={"client": "tests"}).json()["token"]
            headers = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "tests"}
            return client.post(path, json=body, headers=headers).raise_for_status().json()

    def runs(self, *states, flow="nightly-scoring"):
        return self.api(
            "/flow_runs/filter",
            flows={"name": {"any_": [flow]}},
            flow_runs={"state": {"type": {"any_": states}}},
            sort="EXPECTED_START_TIME_ASC",
        )

    def trigger(self, deployment="nightly"):
        [found] = self.api("/deployments/filter", deployments={"name": {"any_": [deployment]}})
        return self.api(f"/deployments/{found['id']}/create_flow_run", state={"type": "SCHEDULED"})

    def bring_forward(self, flow="nightly-scoring"):
        """Make the schedule's next run due now."""
        run = wait_until(lambda: self.runs("SCHEDULED", flow=flow), what="the schedule")[0]
        now = {"scheduled_time": datetime.now(UTC).isoformat()}
        state = {"type": "SCHEDULED", "state_details": now}
        self.api(f"/flow_runs/{run['id']}/set_state", state=state, force=True)
        return run

    def made_up_run(self):
        runs = self.api("/flow_runs/filter", flow_runs={"tags": {"all_": ["made-up"]}})
        return max(runs, key=lambda run: run["created"])

    def outcome(self, run):
        def ended():
            [now] = self.api("/flow_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
            return now["state_type"] in ("COMPLETED", "FAILED", "CRASHED") and now

        return wait_until(ended, 600, "the run to end")

    def log_of(self, run):
        lines = self.api("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in lines)
