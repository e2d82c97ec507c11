import json
import shutil
from pathlib import Path

import pytest

from operations.running import publish
from workspace import Workspace, days_ago

# A release that changes a stored format adds a zip of a project that the release before it made.
RELEASED = sorted((Path(__file__).parent / "released").glob("*.zip"))


@pytest.fixture(params=[*RELEASED, None], ids=lambda path: path.stem if path else "current")
def stored(request, tmp_path, trained, company):
    if request.param is None:
        publish(trained, company, 3)
        return trained
    shutil.unpack_archive(request.param, tmp_path / "released")
    return Workspace(tmp_path / "released")


def test_a_project_in_each_released_format_opens_scores_and_rolls_back(stored, company):
    before = stored.scores()
    assert before and json.loads(stored.run("status", "--json").text)["rows_scored"] == len(before)
    publish(stored, company, 0)
    assert stored.scores() != before
    stored.churn("rollback")
    assert stored.scores() == before


def test_a_database_from_a_newer_release_is_refused(on_each_database):
    on_each_database.sql("UPDATE _churn_revision SET version_num = '9999'")
    for command in ("score", "status", "rollback"):
        assert "A newer release" in on_each_database.refused(command)


def test_a_model_from_a_newer_release_is_refused(trained, company):
    newer = shutil.copytree(trained.folder / "models/v1", trained.folder / "models/v2")
    manifest = json.loads((newer / "manifest.json").read_text())
    (newer / "manifest.json").write_text(json.dumps(manifest | {"format": manifest["format"] + 1}))
    assert "saved by a newer release" in trained.refused("promote", "v2")
    assert "Published" in trained.churn("score", trained.write(company.extract(days_ago(0))))
