import re
import tomllib

import numpy as np
import pandas as pd

from workspace import days_ago

QUICK = {"network": "plain", "epochs": 3}


def states(project):
    return dict(re.findall(r"^(v\d+) +(\w+)", project.churn("models"), re.MULTILINE))


def test_unchanged_data_and_settings_train_nothing(trained):
    shuffled = pd.read_csv(trained.folder / "labelled.csv").sample(frac=1, random_state=0)
    trained.configure("columns.tenure", caption="Months with us")
    assert "Unchanged" in trained.churn("train", trained.write(shuffled))
    assert states(trained) == {"v1": "champion"}


def test_a_worse_challenger_is_refused_until_promoted_by_hand(trained):
    trained.configure("model", network="plain", epochs=1, learning_rate=1e-6)
    assert "Kept v1, and refused v2" in trained.churn("train")
    assert states(trained) == {"v1": "champion", "v2": "refused"}

    assert "no model v9" in trained.refused("promote", "v9")
    trained.churn("promote", "v2", "--because", "to try it")
    assert states(trained) == {"v1": "retired", "v2": "champion"}
    assert "to try it" in trained.churn("models")


def test_a_column_that_has_started_to_leak_blocks_promotion(trained):
    rows = pd.read_csv(trained.folder / "labelled.csv")
    rows["MonthlyCharges"] = rows.MonthlyCharges + 200 * (rows.Churn == "Yes")
    trained.configure("model", **QUICK)
    outcome = trained.churn("train", trained.write(rows))
    assert "refused v2" in outcome and "MonthlyCharges" in outcome


def test_a_damaged_champion_is_refused_by_name_and_training_replaces_it(trained):
    trained.configure("model", network="plain", epochs=10)
    next((trained.folder / "models" / "v1" / "served").iterdir()).write_bytes(b"damaged")
    assert "churn rollback --model" in trained.refused("score")
    assert "Promoted v2" in trained.churn("train")


def test_a_version_that_was_saved_and_never_registered_is_cleared_away(trained):
    trained.configure("model", **QUICK)
    trained.sql(
        "CREATE TRIGGER fault BEFORE INSERT ON _churn_models BEGIN SELECT raise(FAIL, 'no'); END"
    )
    trained.refused("train")
    assert (trained.folder / "models" / "v2").exists()
    trained.sql("DROP TRIGGER fault")
    trained.churn("train")
    assert {path.name for path in trained.folder.glob("models/v*")} == {"v1", "v2"}


def test_explain_reproduces_a_published_score_with_the_captions(trained, company):
    trained.configure("columns.Contract", caption="The contract")
    for days in (8, 1):
        trained.publish(company, days)
    [(customer, probability, reason)] = trained.sql(
        "SELECT customer_id, churn_probability, reason_1 FROM churn_scores WHERE risk_rank = 9"
    )
    explained = trained.churn("explain", customer)

    assert f"{probability:.4f}" in explained and "has been replaced" not in explained
    features = explained.partition("Log-odds")[2].splitlines()[2:]
    assert len(features) == 19
    assert reason.startswith(re.split(" {2,}", features[0])[0])
    assert "The contract" in explained
    assert "no published score" in trained.refused("explain", "nobody")


def test_evaluate_never_passes_training_fit_off_as_accuracy(trained):
    assert "twin" in trained.churn("evaluate", "labelled.csv")
    assert list((trained.folder / "reports").glob("*_evaluate.html"))
    trained.configure("model", **QUICK)
    assert "fold 2" in trained.churn("evaluate", "--folds", 2)


def test_tune_writes_the_winner_back_only_when_asked(trained):
    trained.configure("model", **QUICK)
    trained.configure("tune", learning_rate=[1e-6, 0.01])
    settings = trained.folder / "churn.toml"
    before = settings.read_text()
    trained.churn("tune", "--folds", 2)
    assert settings.read_text() == before

    trained.churn("tune", "--folds", 2, "--write")
    assert tomllib.loads(settings.read_text())["model"] == QUICK | {"learning_rate": 0.01}
    assert before.splitlines()[0] in settings.read_text()


def test_hostile_names_and_values_stay_text(empty, company):
    from prefect.artifacts import Artifact

    column, value = "<img src=x> [a](b) | '; DROP TABLE x --", "[bold]\x1b[31m<b>100%s"
    rows = company.labelled(days_ago(400)).to_pandas().rename(columns={"Contract": column})
    rows[column] = np.where(rows[column] == "Month-to-month", value, "long")
    empty.churn("init", empty.write(rows), "--id", "customerID", "--label", "Churn")
    empty.configure("model", network="plain", epochs=10)
    empty.churn("train")
    empty.churn("score")

    reason = f"{column} is {value}"
    customer = empty.value(
        "SELECT min(customer_id) FROM churn_scores WHERE reason_1 = :r", r=reason
    )
    explained = empty.churn("explain", customer)
    assert "[bold]" in explained and "\x1b" not in explained
    assert "<img" not in Artifact.get("churn-score").data
    assert not any("<img src=x" in path.read_text() for path in empty.folder.glob("reports/*"))
