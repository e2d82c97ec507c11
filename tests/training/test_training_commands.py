import json
import shutil
from datetime import timedelta

import pandas as pd
import pyarrow.parquet as pq
import pytest

from churn.demo.company import EVENT_DATE, ID, Company
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver, weekly
from churn.errors import ChurnError
from upgrades.save_release import RELEASED
from workspace import Workspace, days_ago

QUICK = {"network": "plain", "layers": [], "epochs": 15, "batch_size": 256, "learning_rate": 0.03}


@pytest.fixture
def labelled(trained):
    return pd.read_csv(trained.folder / "labelled.csv")


def accepted(project):
    return project.sql("SELECT subject, because FROM _churn_actions WHERE action = 'accept'")


def test_validate_and_train_both_refuse_flipped_labels(trained, labelled):
    flipped = trained.write(labelled.assign(Churn=labelled.Churn.map({"Yes": "No", "No": "Yes"})))
    before = (trained.folder / "churn.db").read_bytes()
    validated = trained.refused("validate", flipped, "--for", "training")
    assert (trained.folder / "churn.db").read_bytes() == before
    for said in (validated, trained.refused("train", flipped)):
        assert "[champion_collapse]" in said and "wrong way round" in said
    assert [path.name for path in trained.folder.glob("models/v*")] == ["v1"]


def test_an_accepted_check_lets_the_training_go_on_and_goes_on_record(trained, company):
    trained.publish(company, 1)
    trained.configure("model", **QUICK)
    trained.configure("customers", positive="No", negative=["Yes"])
    with pytest.raises(ChurnError, match="champion_collapse"):
        trained.train()
    said = trained.train(accept="champion_collapse", because="it was the wrong value")
    assert "Promoted v2" in said and "shares 0 of 100" in said and str(days_ago(1)) in said
    [(subject, because)] = accepted(trained)
    assert subject.startswith("champion_collapse in run") and because == "it was the wrong value"


def test_a_held_back_challenger_is_trained_again_only_to_be_accepted(trained, monkeypatch):
    monkeypatch.setattr("churn.training.score_change.MIN_CORRELATION", 1)
    trained.configure("model", **QUICK)
    assert "Kept v1, and refused v2" in trained.train()
    assert "Unchanged" in trained.train()
    assert "Promoted v3" in trained.train(accept="ranking_change", because="we want it")
    assert len(accepted(trained)) == 1


def test_a_rescaled_column_passes_once_the_published_nights_have_it_too(trained, labelled, company):
    doubled = trained.write(labelled.assign(MonthlyCharges=2 * labelled.MonthlyCharges), "new.csv")
    trained.publish(company, 2)
    with pytest.raises(ChurnError, match="units:MonthlyCharges"):
        trained.train(doubled)

    tonight = company.extract(days_ago(1)).to_pandas()
    tonight["MonthlyCharges"] *= 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("churn.validation.checks.Waiver.apply", accept_everything)
        trained.score(trained.write(tonight), as_of=days_ago(1))
    assert "Valid for training" in trained.churn("validate", doubled, "--for", "training")


def accept_everything(waiver, checks, warn_only):
    return [check for check in checks if check.outcome != "failed"]


def test_a_champion_of_the_first_release_refuses_a_history_with_swapped_columns(tmp_path):
    shutil.unpack_archive(RELEASED / "format-1-sqlite.zip", tmp_path)
    project = Workspace(tmp_path / "project")
    shutil.copytree(tmp_path / "later", project.folder, dirs_exist_ok=True)
    for path in project.folder.glob("snapshots/*.parquet"):
        rows = pq.read_table(path)
        other = {"tenure": "MonthlyCharges", "MonthlyCharges": "tenure"}
        swapped = rows.rename_columns([other.get(name, name) for name in rows.column_names])
        if path.name < "2026-06":
            pq.write_table(swapped, path)
    with pytest.raises(ChurnError, match="swapped:tenure"):
        project.train()


def test_from_a_history_a_real_change_is_promoted_at_its_level_and_lost_events_are_refused(empty):
    start, change = days_ago(250), days_ago(110)
    company = Company(4000, start=start, daily_hazard=0.001, change_on=change)
    deliver(company, empty.folder, weekly(start, change)[::-5])
    empty.churn("init", EXTRACTS, "--id", ID, "--events", EVENTS)
    empty.configure("model", **QUICK)
    empty.configure("outcomes", change_features="off")
    files = set(empty.folder.rglob("*"))
    assert "Valid for training" in empty.churn("validate", "--for", "training")
    assert {path.parent.name for path in set(empty.folder.rglob("*.*")) - files} == {"reports"}
    empty.train()

    deliver(company, empty.folder, [change + timedelta(days) for days in (35, 70, 109)])
    empty.churn("import", EXTRACTS)
    events = pd.read_csv(empty.folder / EVENTS, dtype=str)
    kept = (events[EVENT_DATE] <= str(change)) | (events.index % 5 == 0)
    empty.write(events[kept], EVENTS)
    empty.refused("validate", "--for", "training")

    empty.write(events, EVENTS)
    assert "Promoted v2" in empty.train()
    evidence = json.loads(empty.value("SELECT evidence FROM _churn_models WHERE version = 'v2'"))
    truth = pd.Series(company.true_probability(days_ago(1))).mean()
    assert evidence["mean_probability"]["challenger"] == pytest.approx(truth, rel=0.1)
    assert evidence["mean_probability"]["champion"] < 0.8 * truth
