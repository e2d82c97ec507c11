"""Commands that ask the same question get the same answer."""

import json
import subprocess

import pytest

import churn
from churn.demo.company import EVENT_DATE, ID
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver, weekly
from servers import postgres_programs
from workspace import days_ago


def everything_stored(project):
    files = {p: p.read_bytes() for p in project.folder.rglob("*") if p.is_file()}
    stored = {p: data for p, data in files.items() if "_validate_" not in p.name}
    if project.url:
        dump = subprocess.check_output([postgres_programs() / "pg_dump", project.url])
        stored["database"] = [line for line in dump.splitlines() if b"restrict" not in line]
    return stored


def test_validate_refuses_data_that_was_rolled_back_as_score_does(trained, company):
    project = churn.Project(trained.folder)
    for days in (1, 0):
        project.score(company.extract(days_ago(days)), as_of=days_ago(days))
    trained.churn("rollback")
    name = trained.write(company.extract(days_ago(0)))
    for command in ("validate", "score"):
        assert "[rolled_back]" in trained.refused(command, name)


def test_validate_leaves_every_file_and_the_database_as_they_were(on_each_database, company):
    project = on_each_database
    project.configure("sources", events=project.write(company.events(days_ago(9)), "events.csv"))
    project.configure("outcomes", id=ID, date=EVENT_DATE)
    project.churn("score", project.write(company.extract(days_ago(1))), "--as-of", days_ago(1))
    # Each of these would make a real run write something.
    project.write(company.events(days_ago(0)), "events.csv")
    project.configure("schedule", stale_after_hours=5)
    (project.folder / "work/0badf00d.lock").touch()
    good = project.write(company.extract(days_ago(0)))
    short = project.write(company.extract(days_ago(0))[:100], "short.csv")
    before = everything_stored(project)

    assert "Valid for scoring" in project.churn("validate", good)
    assert "[row_count]" in project.refused("validate", short)

    assert everything_stored(project) == before
    assert len(list(project.folder.glob("reports/*_validate_*"))) == 2


def test_validate_creates_no_database(empty, company, database_url):
    empty.churn(
        "init", empty.write(company.labelled(days_ago(400))), "--id", ID, "--label", "Churn"
    )
    empty.url = database_url
    empty.configure("database", schema="churn")
    before = everything_stored(empty)
    assert "Valid for training and scoring" in empty.churn("validate")
    assert everything_stored(empty) == before


def test_training_says_why_the_champion_was_not_compared(empty, company):
    deliver(company, empty.folder, weekly(days_ago(154), days_ago(0))[::2])
    empty.churn("init", EXTRACTS, "--id", ID, "--events", EVENTS)
    empty.configure("model", network="plain", epochs=4, batch_size=256, learning_rate=0.02)
    empty.configure("outcomes", change_features="off")
    empty.train()

    empty.configure("outcomes", horizon_days=45)
    empty.train()
    next((empty.folder / "models/v2/served").iterdir()).write_bytes(b"damaged")
    empty.train()

    first, second, third = (
        reason for (reason,) in empty.sql("SELECT reason FROM _churn_models ORDER BY version")
    )
    assert "no champion yet" in first and "no champion yet" not in second + third
    assert "because it predicts 30 days ahead" in second
    assert "because its files can't be used" in third


@pytest.mark.parametrize(
    "command",
    [["train"], ["evaluate"], ["evaluate", "--folds", 2], ["tune", "--folds", 2]],
    ids=str,
)
def test_whatever_learns_from_a_table_runs_its_suite(trained, command):
    path = trained.folder / "expectations/training.json"
    suite = json.loads(path.read_text())
    check = {"type": "expect_column_mean_to_be_between", "meta": {"name": "long_tenure"}}
    suite["expectations"].append(check | {"kwargs": {"column": "tenure", "min_value": 500}})
    path.write_text(json.dumps(suite))
    trained.configure("tune", seed=[1])
    assert "[long_tenure]" in trained.refused(*command)
    if command == ["evaluate"]:
        said = trained.churn(*command, "--accept", "long_tenure", "--because", "a test")
        assert "accepted the check long_tenure" in said
