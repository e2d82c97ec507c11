import shutil

import pytest

from sharing import built_once
from workspace import Workspace


@pytest.fixture
def two_models(tmp_path, trained_folder, prefect_api):
    """A copy of a project where v2 has replaced v1 as the champion."""

    def build(folder):
        project = Workspace(shutil.copytree(trained_folder, folder, dirs_exist_ok=True))
        project.configure("model", epochs=8)
        project.train()
        project.churn("promote", "v2")

    return Workspace(shutil.copytree(built_once("two-models", build), tmp_path / "two"))
