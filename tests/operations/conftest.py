import shutil

import pytest

from workspace import Workspace


@pytest.fixture(scope="session")
def two_models_folder(tmp_path_factory, trained_folder):
    project = Workspace(shutil.copytree(trained_folder, tmp_path_factory.mktemp("two") / "models"))
    project.configure("model", network="plain", epochs=8)
    project.churn("train")
    project.churn("promote", "v2")
    return project.folder


@pytest.fixture
def two_models(tmp_path, two_models_folder):
    """A copy of a project where v2 has replaced v1 as the champion."""
    return Workspace(shutil.copytree(two_models_folder, tmp_path / "two"))
