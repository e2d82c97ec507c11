import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from churn.model.workers import fit_here
from churn.settings.model import ModelSettings
from servers import free_port
from workspace import days_ago

LAYOUTS = Path(__file__).parents[2] / "expectations"
INIT = ("--id", "customerID", "--label", "Churn")


def test_mistakes_get_a_short_message_and_no_traceback(empty, company):
    labelled = company.labelled(days_ago(400)).to_pandas()
    assert "churn init" in empty.refused("score")
    empty.churn("init", empty.write(labelled, "labelled.csv"), *INIT)
    assert "already holds" in empty.refused("init", "labelled.csv", *INIT)
    assert "one class" in empty.refused("train", empty.write(labelled.assign(Churn="No")))

    scoring = empty.fork("score")
    message = scoring.output()
    assert scoring.returncode == 1
    assert "churn train" in message and len(message.splitlines()) <= 3

    empty.configure("gate", max_bad_row=0.1)
    assert "gate.max_bad_row: there is no such setting" in empty.refused("train")


def test_a_missing_or_empty_file_is_named(trained):
    assert "no file" in trained.refused("score", "absent.csv")
    (trained.folder / "nothing.csv").touch()
    assert "nothing.csv is empty" in trained.refused("score", "nothing.csv")


def test_an_unreachable_database_is_named_without_its_password(trained):
    trained.url = f"postgresql://churn:hunter2@127.0.0.1:{free_port()}/scores"
    message = trained.refused("score")
    assert "CHURN_DATABASE_URL" in message and '"scores"' in message
    assert "hunter2" not in message


def test_scoring_the_training_file_says_so_and_leaves_out_those_who_left(trained):
    summary = trained.churn("score")
    labelled = pd.read_csv(trained.folder / "labelled.csv")
    assert "very data that model v1 was trained on" in summary
    assert set(trained.scores()) == set(labelled.customerID[labelled.Churn == "No"])
    assert trained.value("SELECT count(*) FROM churn_unscored") == sum(labelled.Churn == "Yes")


def test_a_dated_source_gives_its_date_to_the_scores(trained, company):
    trained.configure("sources", scoring="inbox/customers_{as_of}.csv", as_of_lag_days=1)
    name = trained.write(company.extract(days_ago(1)), f"inbox/customers_{days_ago(1)}.csv")
    assert "is named for" in trained.refused("score", name, "--as-of", days_ago(0))
    trained.churn("score")
    assert trained.value("SELECT as_of_date FROM churn_status") == str(days_ago(1))


def test_a_sql_source_scores_as_its_file_does_and_only_as_of_today(trained, company, monkeypatch):
    rows = company.extract(days_ago(0)).to_pandas()
    trained.score(trained.write(rows), as_of=days_ago(1))
    from_file = trained.scores()
    monkeypatch.setenv("WAREHOUSE", f"sqlite:///{trained.folder / 'warehouse.db'}")
    rows.iloc[1:].to_sql("customers", f"sqlite:///{trained.folder / 'warehouse.db'}")
    trained.configure("sources", scoring={"url_env": "WAREHOUSE", "table": "customers"})

    assert "today's rows" in trained.refused("score", "--as-of", days_ago(1))
    trained.churn("score")
    del from_file[rows.customerID[0]]
    assert trained.scores() == pytest.approx(from_file, abs=1e-6)


def test_a_file_with_no_id_trains_and_scoring_asks_for_one(empty, company):
    rows = company.labelled(days_ago(400)).drop_columns("customerID")
    empty.churn("init", empty.write(rows), "--label", "Churn")
    empty.configure("model", network="plain", epochs=5)
    assert "Promoted v1" in empty.churn("train")
    assert 'id = "COLUMN"' in empty.refused("score")


def with_a_quick_twin(recipes):
    """Only the served model scores, so only that one is fitted as churn.toml says."""
    twin, served = recipes
    return fit_here([replace(twin, settings=ModelSettings(network="plain", epochs=5)), served])


@pytest.mark.default_network
@pytest.mark.parametrize(
    ("layout", "id", "label", "least_auc"),
    [("telco", "customerID", "Churn", 0.82), ("bank", "CustomerId", "Exited", 0.84)],
)
def test_the_reviewed_layouts_score_the_public_files(
    empty, public_data, layout, id, label, least_auc
):
    shutil.copytree(LAYOUTS / layout, empty.folder, dirs_exist_ok=True)
    rows = pd.read_csv(public_data / f"{layout}.csv", dtype=str, keep_default_na=False)
    held_out = rows.iloc[::4]
    empty.write(rows.drop(held_out.index), f"{layout}.csv")
    empty.train(fitter=with_a_quick_twin)
    empty.churn("score", empty.write(held_out.drop(columns=label)))

    scores = held_out[id].map(empty.scores())
    assert roc_auc_score(held_out[label].isin(["Yes", "1"]), scores) > least_auc
