"""One `churn serve`, started right after `churn init`. The tests share it, in any order."""

import json
import shutil
import signal
import sqlite3
import stat
from contextlib import closing
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from churn.database.locks import database_lock
from churn.demo.company import ID, LABEL
from churn.project import Project
from operations.inbox import Inbox, Login
from operations.running import KILL, Served, have_ended, live_date, with_fault
from servers import wait_until
from workspace import Workspace, days_ago

SECRET = "planted-secret-5521"
MARKER = "Marker-Zq8817"


@pytest.fixture(scope="module")
def inbox(tmp_path_factory):
    with Inbox(tmp_path_factory.mktemp("inbox")) as receiving:
        yield receiving


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory, company, postgres, inbox):
    project = Workspace(tmp_path_factory.mktemp("served") / "project", postgres.new_database())
    project.folder.mkdir()
    labelled = project.write(company.labelled(days_ago(400)), "labelled.csv")
    project.churn("init", labelled, "--id", ID, "--label", LABEL)
    mail = {"email_to": ["ops@localhost.test"], "email_from": "churn@localhost.test"}
    smtp = {"smtp_host": "127.0.0.1", "smtp_port": inbox.smtp_port, "smtp_user": "churn"}
    project.configure("alerts", **mail, **smtp)
    project.configure("model", network="plain", epochs=15)
    with Served(
        project,
        CHURN_ALERT_WEBHOOK_URL=f"http://127.0.0.1:{inbox.http_port}/webhook/{SECRET}",
        CHURN_ALERT_SLACK_URL=f"http://127.0.0.1:{inbox.http_port}/slack/{SECRET}",
        CHURN_ALERT_SMTP_PASSWORD=SECRET,
        SSL_CERT_FILE=str(inbox.certificate),
    ) as served:
        served.start("--test-alert")
        # The night comes first, as it does for most new projects.
        flows = ("nightly-scoring", "weekly-training")
        ended = [served.outcome(served.bring_forward(flow)) for flow in flows]
        yield served, ended


@pytest.fixture
def served(first_runs, inbox):
    """The shared server, running, and with its first settings whatever a test did to them."""
    served = first_runs[0].start()
    settings = served.project.folder / "churn.toml"
    original = settings.read_text()
    inbox.mark_read()
    yield served
    settings.write_text(original)


def test_both_schedules_complete_right_after_init(served, first_runs):
    nightly, weekly = first_runs[1]
    assert (nightly["state_type"], weekly["state_type"]) == ("COMPLETED", "COMPLETED")
    assert nightly["auto_scheduled"] and nightly["name"] == f"score {date.today()}"
    assert live_date(served.project) == str(date.today())
    assert served.address in served.output and served.password not in served.output

    status = json.loads(served.command("status", "--json").stdout)
    assert status["serving_at"] == served.address
    due = datetime.fromisoformat(nightly["expected_start_time"])
    zone = ZoneInfo(Project(served.project.folder).settings.schedule.timezone)
    assert due.astimezone(zone).hour == 2


def test_a_test_alert_reaches_every_channel_and_email_is_encrypted_by_default(served, inbox):
    inbox.expect("Test alert", read_too=True)
    assert set(inbox.logins) == {Login("churn", SECRET, encrypted=True)}


def test_a_second_serve_a_busy_port_and_a_bad_cron_line_are_explained(served, trained):
    again = served.command("serve")
    assert again.returncode == 1
    assert f"already running for this project, at {served.address}" in again.stdout
    busy = served.command("serve", "--port", served.port, "--project", trained.folder)
    assert busy.returncode == 1 and f"Can't listen on port {served.port}" in busy.stdout
    for cron in ("0 25 * * *", "nightly", "0 2 31 2 *"):
        trained.configure("schedule", scoring=cron)
        assert f'"{cron}" under [schedule]' in trained.refused("serve")


def test_the_server_is_closed_by_default(served):
    listening = [
        connection.laddr.ip
        for child in served.children()
        for connection in child.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert set(listening) == {"127.0.0.1"}
    api, login = f"{served.address}/api", tuple(served.password.split(":"))
    assert httpx.get(f"{api}/admin/version").status_code == 401
    assert httpx.get(f"{api}/admin/version", auth=login).status_code == 200
    assert "CSRF" in httpx.post(f"{api}/flows/filter", auth=login).text
    foreign = httpx.get(f"{api}/health", headers={"Origin": "http://other.test"})
    assert "access-control-allow-origin" not in foreign.headers

    folder = served.project.folder
    private = [folder / ".prefect", folder / ".prefect/password", *folder.glob("snapshots/*")]
    private += [*folder.glob("reports/*"), *folder.glob("models/v1/*")]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private} == {0}


def test_failures_alert_and_leave_no_secret_or_customer_in_prefect(
    served, inbox, company, postgres
):
    project = served.project
    rows = company.extract(days_ago(0)).to_pandas()
    rows = rows.assign(**{ID: MARKER + rows[ID], "tenure": MARKER, "Contract": MARKER})
    assert served.command("score", project.write(rows, "marked.csv")).returncode == 1
    inbox.expect(f"score {date.today()} failed", "marked.csv", "still live")

    wrong = served.command("score", CHURN_DATABASE_URL=project.url.replace("churn:", "churn:x"))
    assert wrong.returncode == 1 and "Traceback" not in wrong.stdout
    inbox.expect("password authentication failed")

    leak = f"raise ValueError('{MARKER}', os.environ['CHURN_DATABASE_URL'])"
    surprise = served.command(
        "score", launcher=with_fault("churn.ingestion.scan._scan_batch", leak)
    )
    assert surprise.returncode == 1 and "Traceback" not in surprise.stdout
    inbox.expect("Unexpected ValueError in churn.ingestion.executors, line")
    [details] = project.folder.glob("errors/*")
    assert MARKER in details.read_text() and stat.S_IMODE(details.stat().st_mode) == 0o600
    assert not any("Traceback" in served.log_of(run) for run in served.runs("FAILED"))

    stored = [path for path in project.folder.glob(".prefect/*") if path.is_file()]
    everything = b"".join(path.read_bytes() for path in stored)
    everything += (served.output + str(inbox.messages)).encode()
    assert b"marked.csv" in everything
    for planted in (MARKER, SECRET, postgres.password[-9:]):
        assert planted.encode() not in everything


def test_a_browser_logs_in_and_finds_why_a_run_failed(served, company, chromium):
    rows = company.extract(days_ago(0)).drop_columns("MonthlyCharges")
    served.command("score", served.project.write(rows), "--as-of", days_ago(9))
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        page.set_default_timeout(120_000)
        answered, failed = [], []
        page.on("response", lambda response: answered.append(response.url))
        page.on("requestfailed", lambda request: failed.append((request.url, request.failure)))
        page.goto(served.address)
        page.locator("input[type=password]").fill(served.password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Runs", exact=True).click()
        page.get_by_role("link", name=f"score {days_ago(9)}").first.click()
        cause = page.get_by_text('has no column "MonthlyCharges"').first
        expect(cause).to_be_visible(timeout=120_000)
        # This page names pictures on outside hosts.
        page.get_by_role("link", name="Blocks", exact=True).click()
        expect(page.get_by_text("churn-webhook").first).to_be_visible(timeout=120_000)
    assert all(url.startswith((served.address, "blob:", "data:")) for url in answered)
    assert {why for url, why in failed if not url.startswith(served.address)} <= {"csp"}


def test_a_refused_challenger_alerts(served, inbox):
    served.project.configure("model", network="plain", epochs=1, learning_rate=1e-6)
    assert served.command("train").returncode == 0
    inbox.expect("Challenger v2 refused", "Kept v1")


def test_a_killed_run_turns_crashed_and_the_next_outlasts_a_database_restart(
    served, inbox, postgres
):
    before = len(served.runs("CRASHED"))
    served.command("score", launcher=with_fault("churn.ingestion.scan._scan_batch", KILL))
    wait_until(lambda: len(served.runs("CRASHED")) > before, what="the run to turn Crashed")
    inbox.expect("crashed", "The run was killed")

    postgres.stop()
    try:
        run = served.trigger()
        # By its third retry, a command in a shell would have given up.
        wait_until(lambda: "Retry 3/" in served.log_of(run), 300, "the retries")
    finally:
        postgres.start()
    assert served.outcome(run)["state_type"] == "COMPLETED"


def test_a_dead_child_is_restarted(served):
    [server] = served.children("serving.server")
    server.kill()
    wait_until(lambda: "server is back" in served.output, 300, "the restart")
    assert served.runs("COMPLETED")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_reboot_in_the_middle_of_a_run_leaves_no_orphans_and_skips_no_night(
    served, monkeypatch, ending
):
    monkeypatch.setenv("CHURN_DATABASE_URL", served.project.url)
    with database_lock(Project(served.project.folder).database, "publishing"):
        run = served.bring_forward()
        wait_until(lambda: "Waiting for another run" in served.log_of(run), 300, "the run")
        children = served.children()
        assert len(children) >= 3
        served.process.send_signal(ending)
        served.process.wait(120)
        have_ended(children)
    rebooted = datetime.now(UTC)
    made_up = served.start().made_up_run()
    assert served.outcome(made_up)["state_type"] == "COMPLETED"
    assert not served.runs("RUNNING") and datetime.fromisoformat(made_up["created"]) > rebooted


def copy_while_served(folder, target):
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns("prefect.db*"))
    source, copy = (sqlite3.connect(each / ".prefect/prefect.db") for each in (folder, target))
    with closing(source), closing(copy):
        source.backup(copy)
    return target


def test_after_three_days_down_a_moved_project_publishes_the_newest_date_first(
    served, inbox, company, tmp_path
):
    original = served
    wait_until(lambda: original.runs("SCHEDULED"), what="the schedule")
    project = Workspace(copy_while_served(original.project.folder, tmp_path / "moved"))
    project.configure("sources", scoring="inbox/{as_of}.csv", settle_seconds=0)
    project.configure("schedule", scoring="0 0 * * *")
    project.configure("alerts", deadline_minutes=0.001)
    project.churn("promote", "v1")
    project.publish(company, 4)
    for days in (3, 1, 0):
        project.write(company.extract(days_ago(days)), f"inbox/{days_ago(days)}.csv")
    with closing(sqlite3.connect(project.folder / ".prefect/prefect.db")) as prefect, prefect:
        prefect.execute("UPDATE deployment SET created = datetime(created, '-9 days')")
        prefect.execute(
            """UPDATE flow_run SET expected_start_time = datetime('now', '-3 days'),
                next_scheduled_start_time = datetime('now', '-3 days')
            WHERE state_type = 'SCHEDULED'
                AND deployment_id = (SELECT id FROM deployment WHERE name = 'nightly')"""
        )
    alerts = {name: url for name, url in original.environment.items() if "ALERT" in name}
    with Served(project, **alerts, SSL_CERT_FILE=str(inbox.certificate)) as served:
        served.start()
        inbox.expect("Nothing published by", f"Those of {days_ago(4)} are still live")
        assert served.outcome(served.made_up_run())["state_type"] == "COMPLETED"
        status = json.loads(served.command("status", "--json").stdout)
        upcoming = wait_until(lambda: served.runs("SCHEDULED"))[0]["expected_start_time"]
        children = served.children()
        assert served.stop() == 0 and "Traceback" not in served.output
        have_ended(children)

    in_order = project.sql("SELECT as_of_date FROM _churn_runs ORDER BY run_id")
    assert [day for (day,) in in_order] == [str(days_ago(days)) for days in (4, 0, 1, 3)]
    assert project.sql("SELECT DISTINCT as_of_date FROM churn_call_list") == [(str(days_ago(0)),)]
    assert project.value("SELECT count(*) FROM _churn_call_lists") == 1
    assert status["gaps"] == [str(days_ago(2))]
    promised = datetime.fromisoformat(status["next_runs"]["scoring"])
    assert datetime.fromisoformat(upcoming) == promised


def test_serve_exits_1_when_a_child_cannot_be_restarted(served):
    (served.project.folder / "churn.toml").write_text("not TOML")
    children = served.children()
    [scheduler] = served.children("serving.scheduler")
    scheduler.kill()
    assert served.process.wait(300) == 1 and "scheduler didn't start" in served.output
    have_ended(children)
