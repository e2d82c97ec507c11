import json
import shutil

import numpy as np
import pandas as pd
import pytest
from prefect.artifacts import Artifact

from sharing import built_once
from workspace import Workspace, days_ago


@pytest.fixture
def tonight(company):
    return company.extract(days_ago(0)).to_pandas()


@pytest.fixture
def live(tmp_path, trained_folder, company, prefect_api):
    """A project that published yesterday."""

    def build(folder):
        project = Workspace(shutil.copytree(trained_folder, folder, dirs_exist_ok=True))
        yesterday = project.write(company.extract(days_ago(1)), "yesterday.csv")
        project.score(yesterday, as_of=days_ago(1))

    return Workspace(shutil.copytree(built_once("live", build), tmp_path / "live"))


def add_check(project, suite, kind, **kwargs):
    path = project.folder / "expectations" / f"{suite}.json"
    content = json.loads(path.read_text())
    content["expectations"].append({"type": f"expect_{kind}", "kwargs": kwargs})
    path.write_text(json.dumps(content))


def monthly(rows):
    """Every value stays valid and no column goes constant, but most customers look riskier."""
    moved = np.arange(len(rows)) % 10 > 0
    return rows.assign(Contract=rows.Contract.mask(moved, "Month-to-month"))


FAULTS = {
    "[row_count]": lambda rows: rows.head(len(rows) * 3 // 4),
    "[row_count] The": lambda rows: pd.concat(
        [rows, rows.assign(customerID=rows.customerID + "b")]
    ),
    "[shared_ids]": lambda rows: rows.assign(customerID="X" + rows.customerID),
    "[blank:tenure]": lambda rows: rows.assign(tenure=rows.tenure.mask(rows.index % 3 == 0)),
    "[constant:Contract]": lambda rows: rows.assign(Contract="One year"),
    "[units:MonthlyCharges]": lambda rows: rows.assign(MonthlyCharges=rows.MonthlyCharges * 100),
    "[units:tenure]": lambda rows: rows.assign(tenure=rows.tenure / 12),
    "[unknown_categories:Contract]": lambda rows: rows.assign(Contract="C-" + rows.Contract),
    "[score_shift]": monthly,
    "[scored_share]": lambda rows: rows.assign(Churn=np.where(rows.index % 5, "Yes", "No")),
    "repeated on conflicting rows": lambda rows: rows.assign(customerID=rows.index // 2),
    '"tenure" is not a number': lambda rows: rows.assign(
        tenure=rows.tenure.astype(str).mask(rows.index % 30 == 0, "soon")
    ),
    'no column "tenure"': lambda rows: rows.drop(columns="tenure"),
    "is empty": lambda rows: rows.head(0),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_extract_is_refused_by_name_and_yesterday_stays_live(live, tonight, cause):
    before = live.scores()
    message = live.refused("score", live.write(FAULTS[cause](tonight)))
    assert cause in message
    assert f"The scores of {days_ago(1)} are still live." in message
    assert cause in live.value("SELECT last_failure FROM churn_status")
    assert live.scores() == before
    assert len(list((live.folder / "snapshots").iterdir())) == 1
    assert not list((live.folder / "work").iterdir())


def test_a_good_night_after_refused_ones_clears_the_failure(live, tonight):
    for cause in ("[row_count]", "is empty"):
        live.refused("score", live.write(FAULTS[cause](tonight)))
        assert cause in live.value("SELECT last_failure FROM churn_status")
    live.churn("score", live.write(tonight))
    assert live.value("SELECT last_failure FROM churn_status") is None


@pytest.mark.parametrize("check", ["units:tenure", "row_count", "score_shift"])
def test_a_check_under_warn_only_warns_and_stops_nothing(live, tonight, check):
    # Otherwise the change in Contract that shifts the scores would be refused by name.
    live.configure("gate", max_list_change=9)
    live.configure("gate", warn_only=[check])
    summary = live.score(live.write(FAULTS[f"[{check}]"](tonight)))
    assert f"Warning [{check}]" in summary
    assert live.value("SELECT as_of_date FROM churn_status") == str(days_ago(0))
    assert live.sql("SELECT * FROM _churn_actions WHERE action = 'accept'") == []


def test_warn_only_lets_no_other_check_pass(live, tonight):
    live.configure("gate", warn_only=["units:tenure"])
    rows = FAULTS["[units:tenure]"](FAULTS["[units:MonthlyCharges]"](tonight))
    message = live.refused("score", live.write(rows))
    assert "- [units:MonthlyCharges]" in message and "- [units:tenure]" not in message


def test_a_few_bad_rows_are_listed_and_the_rest_are_scored(on_each_database, tonight):
    project, ids = on_each_database, tonight.customerID
    rows = tonight.astype({"tenure": str, "MonthlyCharges": str}).assign(Churn="No")
    rows.loc[0, "tenure"], rows.loc[1, "MonthlyCharges"] = "twelve", "inf"
    rows.loc[2, "customerID"], rows.loc[3, "customerID"] = " ", ids[4]
    rows.loc[5, "Contract"], rows.loc[6, "tenure"] = "Five year", "90"
    # Neither those who left nor exact repeats count toward the limit.
    rows.loc[100:199, "Churn"] = "Yes"
    rows = pd.concat([rows, rows.tail(100)])

    summary = project.churn("score", project.write(rows))

    unscored = project.sql("SELECT * FROM churn_unscored ORDER BY source_row")
    assert [(row.customer_id, row.source_row) for row in unscored[:5]] == [
        (ids[0], 2), (ids[1], 3), (None, 4), (ids[4], 5), (ids[4], 6),
    ]  # fmt: skip
    assert "tenure" in unscored[0].reason and "conflicting" in unscored[4].reason
    scores = project.scores()
    assert len(scores) == len(tonight) - 105 == len(rows) - len(unscored)
    assert ids[5] in scores and ids[6] in scores and ids.iloc[-1] in scores
    assert "100 where the customer has already left" in summary
    assert "[new_categories:Contract]" not in summary and "[range:tenure]" not in summary


def test_an_accepted_check_passes_once_and_goes_on_record(live, tonight):
    half = live.write(tonight.head(len(tonight) // 2))
    assert live.run("score", half, "--accept", "row_count").status == 2
    live.refused("score", half, "--accept", "shared_ids", "--because", "another check")
    live.churn("score", half, "--accept", "row_count", "--because", "we sold the north")

    [(by, because)] = live.sql(
        "SELECT DISTINCT done_by, because FROM _churn_actions WHERE action = 'accept'"
    )
    assert "@" in by and because == "we sold the north"
    assert "[row_count]" in live.refused("score", live.write(tonight.head(len(tonight) // 4)))


def test_the_same_content_again_is_unchanged_until_a_new_champion_comes(live, company):
    again = company.extract(days_ago(1)).to_pandas().iloc[::-1, ::-1]
    again.to_parquet(live.folder / "again.parquet")
    status = "SELECT as_of_date, model_version, run_id FROM churn_status"
    before = live.sql(status)
    assert "Unchanged" in live.churn("score", "again.parquet")
    assert live.sql(status) == before

    live.configure("model", network="plain", epochs=2)
    live.configure("columns.gender", left_out="not fair to use")
    live.train()
    live.churn("promote", "v2")
    live.churn("score", "again.parquet")
    assert live.sql(status)[0][:2] == (str(days_ago(1)), "v2")

    live.churn("promote", "v1")
    live.publish(company, 0)
    assert live.sql("SELECT DISTINCT model_changed FROM churn_scores WHERE model_changed") == [(1,)]


def test_a_renamed_column_needs_one_alias_and_no_retraining(trained, tonight):
    trained.score(trained.write(tonight), as_of=days_ago(1))
    before = trained.scores()
    untidy = tonight.rename(columns={"MonthlyCharges": "monthly_fee"}).sample(
        frac=1, random_state=0
    )
    untidy["Contract"] = untidy.Contract.str.upper()
    name = trained.write(untidy.iloc[1:])
    assert 'aliases = ["monthly_fee"] under [columns.MonthlyCharges]' in trained.refused(
        "score", name
    )
    trained.configure("columns.MonthlyCharges", aliases=["monthly_fee"])
    trained.score(name)
    del before[untidy.customerID.iloc[0]]
    assert trained.scores() == pytest.approx(before, abs=1e-6)


def test_a_check_that_a_user_adds_decides(live):
    add_check(live, "scoring", "column_median_to_be_between", column="tenure", min_value=500)
    assert "[median_to_be_between:tenure]" in live.refused("validate", "yesterday.csv")
    assert "[median_to_be_between:tenure]" in live.refused("score", "yesterday.csv")

    add_check(live, "training", "column_values_to_be_in_set", column="Churn", value_set=["No"])
    assert "[values_to_be_in_set:Churn]" in live.refused("train")
    add_check(live, "training", "column_to_exist", column="region")
    assert 'no column "region"' in live.refused("train")
    assert [path.name for path in (live.folder / "models").glob("v*")] == ["v1"]


def test_validate_gives_its_verdict_and_records_no_run(live, tonight):
    before = live.sql("SELECT * FROM _churn_runs")
    assert "Valid for scoring" in live.churn("validate", live.write(tonight))
    assert "[row_count]" in live.refused("validate", live.write(tonight.head(100)))
    assert live.sql("SELECT * FROM _churn_runs") == before


def test_drift_warns_is_stored_and_stops_nothing(trained, tonight):
    older = tonight.assign(MonthlyCharges=tonight.MonthlyCharges + 25)
    assert "[drift:MonthlyCharges]" in trained.churn("score", trained.write(older))
    drift = dict(trained.sql("SELECT feature, psi FROM churn_drift"))
    assert drift["MonthlyCharges"] > 0.2 > drift["gender"]
    artifact = Artifact.get("churn-score").data
    assert "| warning | drift:MonthlyCharges |" in artifact and "| passed | bad_rows |" in artifact


def test_thirty_ordinary_nights_raise_no_alarm(trained, company):
    for days in range(29, -1, -1):
        summary = trained.publish(company, days)
        assert "Published" in summary and "[drift:" not in summary
