import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest

from churn.database.postgres import PostgresBackend
from churn.scoring import publication
from operations.running import KILL, customers, fault, live_date, publish, run_command, run_forked
from servers import free_port
from workspace import days_ago

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "faults.py"


@pytest.fixture
def on_postgres(trained, postgres):
    trained.url = postgres.new_database()
    trained.churn("promote", "v1")
    return trained


def during_the_load(monkeypatch, event, afterwards=lambda: None):
    """Have something happen once, between the copy and the indexes."""
    build_index, pending = PostgresBackend._build_index, [event]

    def interrupted(tables, statement):
        with ExitStack() as stack:
            if "by_rank" in statement and pending:
                pending.pop()()
                stack.callback(afterwards)
            build_index(tables, statement)

    monkeypatch.setattr(PostgresBackend, "_build_index", interrupted)


def test_readers_keep_a_whole_night_when_scoring_is_killed(trained_folder, postgres, prefect_api):
    options = ["--kills", "3", "--rows", "5000", "--trained", trained_folder]
    done = subprocess.run([sys.executable, BENCHMARK, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [sum(result["kills"].values()) for result in results] == [3, 3]
    assert all(result["reads"] for result in results)


def test_a_killed_migration_is_done_again(trained, database_url):
    trained.url = database_url
    (trained.folder / "churn.db").unlink()
    killing = fault("churn.database.views.create", KILL)
    assert run_forked(trained, "models", prelude=killing).returncode == -9
    trained.churn("promote", "v1")
    assert trained.value("SELECT rows_scored FROM churn_status") == 0


def test_a_killed_training_keeps_the_champion_and_leaves_no_debris(trained):
    trained.configure("model", network="plain", epochs=1)
    killing = fault("churn.files._flush", KILL)
    assert run_forked(trained, "train", prelude=killing).returncode == -9
    assert json.loads(trained.run("status", "--json").text)["champion"] == "v1"

    assert "v2" in trained.churn("train")
    folders = [path.name for path in trained.folder.glob("models/*") if path.is_dir()]
    assert sorted(folders) == ["v1", "v2"] and not list(trained.folder.glob("work/*"))


def test_a_killed_erasure_is_finished_by_the_next_run(trained, company):
    trained.publish(company, 1)
    customer = min(trained.scores())
    killing = fault("churn.database.erasing.delete_customers", KILL)
    assert run_forked(trained, "erase", customer, prelude=killing).returncode == -9
    publish(trained, company, 0)
    query = "SELECT count(*) FROM churn_score_history WHERE customer_id = :id"
    assert trained.value(query, id=customer) == 0


def test_a_database_restart_during_the_load_is_outlasted(
    on_postgres, postgres, company, monkeypatch
):
    during_the_load(monkeypatch, postgres.stop, afterwards=postgres.start)
    assert "Trying again" in publish(on_postgres, company, 0)
    assert set(on_postgres.scores()) == customers(company, 0)


def test_a_run_that_lost_its_lock_gives_way_to_the_one_that_took_it(
    on_postgres, company, monkeypatch
):
    def take_over():
        with psycopg.connect(on_postgres.url) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"
                " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            )
        rival = on_postgres.write(company.extract(days_ago(3)), "rival.csv")
        assert run_forked(on_postgres, "score", rival).returncode == 0

    during_the_load(monkeypatch, take_over)
    name = on_postgres.write(company.extract(days_ago(40)))
    refusal = on_postgres.refused("score", name)
    assert "lost its lock" in refusal
    assert set(on_postgres.scores()) == customers(company, 3) != customers(company, 40)


def test_two_machines_at_once_publish_one_after_the_other(on_postgres, company, tmp_path):
    name = on_postgres.write(company.extract(days_ago(0)))
    elsewhere = shutil.copytree(on_postgres.folder, tmp_path / "elsewhere")
    runs = [
        on_postgres.fork("score", name, "--project", folder)
        for folder in (on_postgres.folder, elsewhere)
    ]
    outputs = [run.output() for run in runs]
    assert sorted(("Published" in text, "Unchanged" in text) for text in outputs) == [
        (False, True),
        (True, False),
    ], outputs
    rows = on_postgres.value("SELECT count(*) FROM churn_score_history")
    assert rows == len(company.extract(days_ago(0)))


def test_a_model_promoted_in_the_middle_of_a_run_does_not_change_it(
    two_models, company, monkeypatch
):
    read = publication.read_for_loading

    def promote_first(path):
        assert run_forked(two_models, "promote", "v1").returncode == 0
        monkeypatch.setattr(publication, "read_for_loading", read)
        return read(path)

    monkeypatch.setattr(publication, "read_for_loading", promote_first)
    publish(two_models, company, 0)
    status = json.loads(two_models.churn("status", "--json"))
    assert (status["model_version"], status["champion"]) == ("v2", "v1")


def score_with_room_for(project, size):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    return run_forked(project, "score", "tonight.csv", prelude=limit)


def test_a_full_project_disk_is_named_and_loses_nothing(on_postgres, company):
    on_postgres.publish(company, 1)
    before = on_postgres.scores()
    on_postgres.write(company.extract(days_ago(0)))
    full = score_with_room_for(on_postgres, 10_000)
    assert full.returncode == 1 and "Traceback" not in full.stdout
    assert f"no room left on the disk of {on_postgres.folder}" in full.stdout
    assert on_postgres.scores() == before and not list(on_postgres.folder.glob("work/*"))
    assert "Published" in on_postgres.score("tonight.csv")


def test_a_full_database_disk_is_named_and_loses_nothing(trained, company):
    trained.publish(company, 1)
    before = trained.scores()
    trained.write(company.extract(days_ago(0)))
    path = trained.folder / "churn.db"
    with closing(sqlite3.connect(path)) as reader, closing(sqlite3.connect(path)) as writer:
        # An open read keeps the log from being reused, so the room ends during the load.
        reader.execute("BEGIN").execute("SELECT * FROM churn_status").fetchall()
        writer.execute("CREATE TABLE filler AS SELECT zeroblob(3000000)")
        full = score_with_room_for(trained, Path(f"{path}-wal").stat().st_size + 80_000)
    assert full.returncode == 1 and "Scoring tonight.csv" in full.stdout
    assert "no room left to write to the SQLite database" in full.stdout
    assert trained.scores() == before
    assert "Published" in trained.score("tonight.csv")


def test_a_failure_after_publishing_says_that_the_scores_are_live(trained, company):
    trained.configure("history", keep_days=30)
    name = trained.write(company.extract(days_ago(0)))
    failing = fault("churn.operations.pruning._first_date_kept", "raise KeyError")
    late = run_forked(trained, "score", name, prelude=failing)
    assert late.returncode == 1 and "That stands, but a later step failed" in late.stdout
    assert "untouched" not in late.stdout and "still live" not in late.stdout
    assert live_date(trained) == str(days_ago(0))
    assert "Unexpected KeyError" in trained.churn("status")


def test_a_lost_artifact_does_not_fail_a_published_run(trained, company, monkeypatch):
    monkeypatch.setattr("churn_flows.artifacts.as_markdown", lambda summary: 1 / 0)
    output = publish(trained, company, 0)
    assert "Published" in output and "didn't get the summary" in output


def test_an_unreachable_prefect_server_is_named_without_its_password(trained):
    place = f"127.0.0.1:{free_port()}"
    environment = trained.environment | {"PREFECT_API_URL": f"http://me:hidden@{place}/api"}
    refused = run_command(trained, "score", environment=environment)
    assert refused.returncode == 1
    assert f"Can't reach the Prefect server at {place}" in refused.stdout
    assert "Traceback" not in refused.stdout and "hidden" not in refused.stdout
