import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from churn.errors import ChurnError
from churn.features.feature_set import FeatureSet
from churn.files import sha256_of
from churn.model.examples import split_by_customer
from churn.model.versions import FORMAT, load_version, read_manifest, save_version
from judging_cases import CONTRACT, QUICK, customer_rows, examples_of, first_training


@pytest.fixture
def original():
    return first_training()[1]


@pytest.fixture
def models(original, tmp_path):
    return shutil.copytree(original.folder.parent, tmp_path / "models")


def save_again(original, models, name, attachments=None):
    return save_version(
        models,
        name,
        served=original.model,
        twin=original.load_twin(),
        split=split_by_customer(examples_of(customer_rows())),
        features=FeatureSet(CONTRACT),
        settings=QUICK,
        metrics={},
        attachments=attachments or {},
    )


def edit_json(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def test_a_copied_version_gives_the_same_scores_and_keeps_its_record(original, models):
    copy = load_version(models, "v1", original.checksum)
    features = examples_of(customer_rows(200)).features
    assert (copy.model.predict(features) == original.model.predict(features)).all()
    assert copy.features == FeatureSet(CONTRACT)
    save_again(original, models, "v2", {"profile.json": "née\r\n"})
    assert load_version(models, "v2").attachment("profile.json") == "née\r\n"
    manifest = read_manifest(models, "v1")
    assert type(QUICK).model_validate(manifest.settings) == QUICK
    assert manifest.libraries["numpy"] == np.__version__
    assert manifest.metrics["reason"] == first_training()[0].decision.reason


def test_every_damaged_or_missing_file_is_refused_by_name(original, models):
    files = [path for path in (models / "v1").rglob("*") if path.is_file()]
    assert len(files) > 6
    for path in files:
        intact = path.read_bytes()
        path.write_bytes(intact + b" ")
        with pytest.raises(ChurnError, match=f"{path.name} is damaged") as refusal:
            load_version(models, "v1", original.checksum)
        assert "churn rollback --model" in refusal.value.fix
        path.unlink()
        with pytest.raises(ChurnError, match=f"{path.name} is missing"):
            load_version(models, "v1", original.checksum)
        path.write_bytes(intact)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1}', b"\xff"])
def test_a_broken_manifest_is_refused_even_without_a_checksum(models, content):
    (models / "v1/manifest.json").write_bytes(content)
    with pytest.raises(ChurnError, match=r"manifest\.json is damaged"):
        read_manifest(models, "v1")


def test_a_model_that_gives_other_answers_than_when_it_was_saved_is_refused(models):
    samples = models / "v1/samples.json"
    edit_json(samples, lambda stored: stored.update(served=stored["twin"]))
    checksums = {"samples.json": sha256_of(samples)}
    edit_json(models / "v1/manifest.json", lambda stored: stored["files"].update(checksums))
    with pytest.raises(ChurnError, match="no longer reproduces its sample predictions"):
        load_version(models, "v1")


def test_a_version_from_a_newer_release_is_refused(models):
    edit_json(
        models / "v1/manifest.json", lambda stored: stored.update(format=FORMAT + 1, novelty=1)
    )
    with pytest.raises(ChurnError, match="newer release"):
        load_version(models, "v1")


def test_a_version_is_never_overwritten(original, models):
    with pytest.raises(ChurnError, match="already exists"):
        save_again(original, models, "v1")
    assert load_version(models, "v1").checksum == original.checksum


def test_a_name_cannot_lead_out_of_the_models_folder(models):
    with pytest.raises(ChurnError, match="can't name a model"):
        load_version(models, "../models/v1")


def test_failed_and_killed_saves_leave_nothing_behind(original, models):
    shutil.copytree(models / "v1/twin", models / ".unfinished-killed/twin")
    with pytest.raises(ChurnError):
        save_again(original, models, "v2", {"not/a name": ""})
    assert [path.name for path in models.iterdir() if path.is_dir()] == ["v1"]


def test_a_version_is_private_and_holds_no_customer(original):
    paths = [original.folder, *original.folder.rglob("*")]
    assert all(path.stat().st_mode & 0o077 == 0 for path in paths)
    content = b"".join(path.read_bytes() for path in paths if path.is_file())
    examples = examples_of(customer_rows())
    assert b"customer-0" not in content
    assert not any(customer.tobytes() in content for customer in examples.customers)
    invented = json.loads((original.folder / "samples.json").read_text())["rows"]["tenure"]
    assert not set(invented["values"]) & set(examples.features["tenure"].to_pylist())


def test_loading_imports_nothing_that_only_training_needs(models):
    script = (
        "import sys, pathlib; from churn.model.versions import load_version;"
        "import churn.reports.page; load_version(pathlib.Path(sys.argv[1]), 'v1');"
        "print(*{'tensorflow', 'sklearn', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, models]).strip() == b""
