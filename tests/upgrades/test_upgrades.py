"""Opens the projects that each release made. save_release.py shows what they hold."""

import json
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from churn.demo.company import ID
from churn.features.changes import Change
from churn.model.versions import load_version
from servers import postgres_programs
from upgrades.save_release import NIGHTS, RELEASED, read_views
from workspace import Workspace

ZIPS = sorted(RELEASED.glob("*.zip"))


@dataclass
class Released:
    project: Workspace
    # What the release itself showed.
    saved: dict
    later: Path


@pytest.fixture(params=ZIPS, ids=lambda path: path.stem)
def released(request, tmp_path, prefect_api):
    shutil.unpack_archive(request.param, tmp_path)
    project = Workspace(tmp_path / "project")
    if (dump := tmp_path / "dump.sql").exists():
        project.url = request.getfixturevalue("postgres").new_database()
        restore = [postgres_programs() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump]
        subprocess.run([*restore, project.url], check=True, stdout=subprocess.DEVNULL)
    saved = json.loads((tmp_path / "expected.json").read_text())
    return Released(project, saved, tmp_path / "later")


def contents(project):
    """Return every file's bytes, and a dump of PostgreSQL."""
    files = (path for path in project.folder.rglob("*") if path.is_file())
    found = {str(path.relative_to(project.folder)): path.read_bytes() for path in files}
    if project.url:
        dump = subprocess.check_output([postgres_programs() / "pg_dump", project.url])
        # Each dump has a random key of its own.
        found["PostgreSQL"] = re.sub(rb"(?m)^\\(un)?restrict .*", b"", dump)
    return found


def assert_views_read_as_saved(released, *names):
    """Later releases may add columns, and a view promises no order."""
    views = read_views(released.project)
    for name in names or released.saved["views"]:
        saved = released.saved["views"][name]
        now, then = (
            Counter(tuple(row[column] for column in saved[0]) for row in rows)
            for rows in (views[name], saved)
        )
        assert now == then, name


def table_rows(output):
    """Return the cells of each printed row that holds a figure."""
    lines = (line.strip() for line in output.splitlines() if re.search(r"  -?\d\.\d{4}", line))
    return [re.split(" {2,}", line) for line in lines]


def live(project):
    status = json.loads(project.churn("status", "--json"))
    return status["as_of_date"], status["model_version"], status["champion"]


def test_format_1_is_saved_for_both_databases():
    assert {path.stem for path in ZIPS} >= {"format-1-sqlite", "format-1-postgresql"}


def test_validate_changes_nothing_in_an_old_project_but_its_report(released):
    project, before = released.project, contents(released.project)
    assert "Valid for scoring" in project.churn("validate", "--as-of", NIGHTS[-1])
    after = contents(project)
    [report] = after.keys() - before.keys()
    assert re.fullmatch(r"reports/.*_validate_.*\.html", report)
    assert [name for name in before if after.get(name) != before[name]] == []


def test_every_view_reads_the_same_before_and_after_an_upgrade(released):
    assert_views_read_as_saved(released)
    # A release that words any view differently makes them all again.
    released.project.sql("UPDATE _churn_project SET views_digest = 'of an older release'")
    assert "to have two models" in released.project.churn("models")
    assert "older" not in released.project.value("SELECT views_digest FROM _churn_project")
    assert_views_read_as_saved(released)


def test_an_old_score_is_explained_with_the_figures_of_its_release(released):
    (customer, night), saved = released.saved["explained"], released.saved["explanation"]
    explained = released.project.churn("explain", customer, "--as-of", night)
    assert table_rows(explained) == table_rows(saved) and len(table_rows(saved)) > 20
    assert re.search(r"a probability of .*: rank \d+ of \d+", saved)[0] in explained
    assert "replaced" not in explained


def test_an_old_score_with_change_features_is_reproduced(released):
    explained = released.project.churn(
        "explain", released.saved["explained"][0], "--as-of", NIGHTS[0]
    )
    changes = {row[0]: row[1] for row in table_rows(explained) if "-day change" in row[0]}
    assert changes["14-day change in MonthlyCharges"] != "(blank)"
    assert "replaced" not in explained


def test_an_old_model_keeps_its_change_features(released):
    models = released.project.folder / "models"
    for name in ("v1", "v2"):
        record = json.loads((models / name / "attachments" / "outcomes.json").read_text())
        version = load_version(models, name)
        assert record["changes"]
        assert version.features.changes == tuple(Change(**each) for each in record["changes"])
        assert version.features.names == version.model.feature_names
        assert not version.features.contract.columns.keys() & {
            change.name for change in version.features.changes
        }


def test_an_old_project_scores_retrains_and_rolls_back(released):
    project, erased, night = (
        released.project,
        released.saved["erased"],
        released.saved["next_night"],
    )
    before = project.scores()
    shutil.copytree(released.later, project.folder, dirs_exist_ok=True)
    extract = project.folder / f"inbox/customers_{night}.csv"
    rows = pd.read_csv(extract, dtype=str, keep_default_na=False)
    # The company may have dropped the erased customer since, and the test needs them listed.
    project.write(pd.concat([rows[rows[ID] != erased], rows[:1].assign(**{ID: erased})]), extract)

    assert "Published" in project.churn("score", "--as-of", night)
    assert live(project) == (night, "v2", "v2")
    previous = dict(project.sql("SELECT customer_id, previous_probability FROM churn_scores"))
    assert len(previous) > 500 and previous == {id: before.get(id) for id in previous}
    assert project.value("SELECT count(*) FROM my_riskiest WHERE as_of_date = :d", d=night) == 5
    listed = {id for (id,) in project.sql("SELECT customer_id FROM churn_call_list")}
    opted_out = {row["customer_id"] for row in released.saved["views"]["churn_opt_outs"]}
    assert len(listed) == 40 and not listed & opted_out
    assert erased not in str(read_views(project))

    project.churn("train")
    evidence = project.value(
        "SELECT CAST(evidence AS TEXT) FROM _churn_models WHERE version = 'v3'"
    )
    evidence = json.loads(evidence)
    assert evidence["champion"] == "v2" and "champion" in evidence["log_loss_against"]
    if live(project)[2] != "v3":
        project.churn("promote", "v3")
    assert live(project) == (night, "v2", "v3")

    project.churn("rollback", "--scores", "--model")
    assert live(project) == (str(NIGHTS[-1]), "v2", "v2")
    assert_views_read_as_saved(released, "churn_scores", "churn_score_history", "my_riskiest")
    project.churn("rollback", "--model")
    assert live(project)[2] == "v1"


def test_a_new_project_opens_scores_and_rolls_back(trained, company):
    trained.publish(company, 3)
    before = trained.scores()
    assert before and json.loads(trained.run("status", "--json").text)["rows_scored"] == len(before)
    trained.publish(company, 0)
    assert trained.scores() != before
    trained.churn("rollback")
    assert trained.scores() == before


def test_a_database_from_a_newer_release_is_refused(on_each_database):
    on_each_database.sql("UPDATE _churn_revision SET version_num = '9999'")
    for command in ("score", "status", "rollback"):
        assert "A newer release" in on_each_database.refused(command)


def test_a_model_from_a_newer_release_is_refused(trained, company):
    newer = shutil.copytree(trained.folder / "models/v1", trained.folder / "models/v2")
    manifest = json.loads((newer / "manifest.json").read_text())
    (newer / "manifest.json").write_text(json.dumps(manifest | {"format": manifest["format"] + 1}))
    assert "saved by a newer release" in trained.refused("promote", "v2")
    assert "Published" in trained.publish(company, 0)
