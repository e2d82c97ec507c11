"""The child process that serves the two deployments, and watches over their runs."""

import asyncio
import threading
from pathlib import Path

from churn.project import Project
from churn_flows.serving.children import end_with_parent, report_ready

POLL_SECONDS = 5


def main() -> None:
    end_with_parent()
    from prefect import get_client
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from churn_flows.scoring import score_customers
    from churn_flows.serving import alerts, watchdog
    from churn_flows.training import train_model

    project = Project(Path.cwd())
    schedule = project.settings.schedule
    # Pausing would skip the night after a reboot. Prefetching would start a run before midnight.
    runner = Runner("churn", POLL_SECONDS, prefetch_seconds=0, pause_on_shutdown=False)
    jobs = (
        (score_customers, "nightly", schedule.scoring),
        (train_model, "weekly", schedule.training),
    )
    with get_client(sync_client=True) as client:
        alerts.set_up(client, project)
        served = []
        for flow, name, cron in jobs:
            # No concurrency limit: a killed run would keep its slot, but not the database's lock.
            deployment = flow.to_deployment(
                name,
                schedule=Cron(cron, timezone=schedule.timezone),
                parameters={"project": str(project.folder)},
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            served.append(client.read_deployment(runner.add_deployment(deployment)))  # type: ignore[arg-type]
            watchdog.make_up_for_downtime(client, project, served[-1], cron)
    threading.Thread(target=watchdog.keep_watch, args=(project, served[0]), daemon=True).start()
    report_ready()
    asyncio.run(runner.start())


if __name__ == "__main__":
    main()
