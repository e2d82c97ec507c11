import json
import stat
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from operations.running import live_date, run_command
from workspace import days_ago

PREFECT_FILE = Path(__file__).parents[2] / "deployments" / "prefect.yaml"


def test_a_process_worker_runs_both_deployments_and_a_late_run_keeps_todays_date(
    trained, company, prefect_api
):
    def prefect(*arguments):
        environment = trained.environment | {"CHURN_PROJECT": str(trained.folder)}
        launcher = (sys.executable, "-m", "prefect")
        done = run_command(trained, *arguments, environment=environment, launcher=launcher)
        assert done.returncode == 0, done.stdout

    trained.publish(company, 3)
    name = trained.write(company.extract(days_ago(0)))
    trained.configure("sources", scoring=name, settle_seconds=0)
    prefect("work-pool", "create", "churn", "--type", "process", "--overwrite")
    prefect("deploy", "--all", "--no-prompt", "--prefect-file", PREFECT_FILE)
    with httpx.Client(base_url=prefect_api, timeout=120) as api:
        two_days_late = (datetime.now(UTC) - timedelta(2)).isoformat()
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": two_days_late}}
        runs = []
        for name in ("nightly-scoring/nightly", "weekly-training/weekly"):
            deployment = api.get(f"/deployments/name/{name}").json()["id"]
            runs.append(
                api.post(f"/deployments/{deployment}/create_flow_run", json={"state": state})
            )
        prefect("worker", "start", "--pool", "churn", "--run-once")
        ended = [api.get(f"/flow_runs/{run.json()['id']}").json() for run in runs]
        for run in ended:
            api.delete(f"/deployments/{run['deployment_id']}")

    assert [run["state"]["type"] for run in ended] == ["COMPLETED"] * 2, ended
    assert live_date(trained) == str(days_ago(0))
    gaps = json.loads(trained.churn("status", "--json"))["gaps"]
    assert gaps == [str(days_ago(2)), str(days_ago(1))]
    assert {stat.S_IMODE(path.stat().st_mode) for path in trained.folder.glob("reports/*")} == {
        0o600
    }
