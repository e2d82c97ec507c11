import json
import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import churn
from workspace import Workspace, days_ago

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
COLUMNS = ["customer_id", "churn_probability", "reason_1", "reason_2", "reason_3"]
QUICK = {"network": "plain", "epochs": 8}
WATCHED = """
import csv, json, logging, os, random, signal, sys
import numpy as np

def process_settings():
    os.umask(mask := os.umask(0))
    levels = [logging.getLogger(name).level for name in ("", "churn", "great_expectations")]
    seeds = str(random.getstate()), str(np.random.get_state())
    handlers = len(logging.getLogger().handlers), signal.getsignal(signal.SIGINT)
    return mask, dict(os.environ), os.getcwd(), levels, seeds, handlers, csv.field_size_limit()
"""


@pytest.fixture
def today(company):
    return company.extract(days_ago(0)).to_pandas()


@pytest.fixture
def project(trained):
    return churn.Project(trained.folder)


def test_the_examples_on_the_page_run_without_prefect_and_leave_the_process_as_it_was(
    tmp_path, company, today
):
    notebook = Workspace(tmp_path)
    notebook.write(company.labelled(days_ago(400)), "labelled.csv")
    notebook.write(today, "customers_today.csv")
    options = ["--id", "customerID", "--label", "Churn", "--project", "retention"]
    notebook.churn("init", "labelled.csv", *options)
    retention = Workspace(tmp_path / "retention")
    retention.configure("model", **QUICK)
    retention.configure("sources", scoring=str(tmp_path / "customers_today.csv"))
    examples = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    # The default network would take most of a minute, and other tests fit it.
    examples = examples.replace('positive="Yes")', f'positive="Yes", settings={QUICK})')
    # The libraries that the page itself imports may set what they like.
    script = f"""{WATCHED}
import pandas, sklearn.metrics
before = process_settings()
{examples}
assert process_settings() == before
assert not {{"prefect", "tensorflow", "keras"}} & sys.modules.keys()
print(json.dumps([model.metrics["auc"]["network"], len(riskiest), len(scores)]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, umask=0o022, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    auc, riskiest, monthly = json.loads(done.stdout.splitlines()[-1])
    assert auc > 0.7 and (riskiest, monthly) == (10, sum(today.Contract == "Month-to-month"))
    for said in ("Promoted v1", f"Published {len(today):,} scores", "[constant:Contract]"):
        assert said in done.stdout
    assert 'accept=["constant:Contract"], because="why"' in done.stdout
    made = [
        p
        for name in ("models", "reports", "snapshots")
        for p in retention.folder.glob(f"{name}/**/*")
    ]
    assert {path.stat().st_mode & 0o077 for path in [*made, retention.folder / "churn.db"]} == {0}

    customer = min(retention.scores())
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        words = shlex.split(line.replace("CUSTOMER", customer), comments=True)
        notebook.churn(*words[1:], "--project", "retention")
    written = pd.read_csv(tmp_path / "scores.csv", encoding="utf-8-sig", index_col="customer_id")
    assert written.churn_probability.to_dict() == pytest.approx(retention.scores(), abs=1e-6)


def test_importing_the_package_loads_no_library():
    script = "import sys, churn; print(*{'numpy', 'pyarrow', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_predictions_equal_the_published_scores_whatever_holds_the_rows(trained, project, today):
    project.score(today)
    published = pd.read_sql("SELECT * FROM churn_scores", trained.engine(), "customer_id")
    shuffled = today.sample(frac=1, random_state=0).iloc[:, ::-1]

    found = project.predict(shuffled)

    assert list(found.columns) == COLUMNS and found.index.equals(shuffled.index)
    assert found.customer_id.tolist() == shuffled.customerID.tolist()
    expected = published.loc[found.customer_id, COLUMNS[1:]]
    assert found.churn_probability.tolist() == pytest.approx(expected.iloc[:, 0].tolist(), abs=1e-6)
    assert (
        found[COLUMNS[2:]].fillna("").values.tolist()
        == expected.iloc[:, 1:].fillna("").values.tolist()
    )
    for other in (
        pa.Table.from_pandas(shuffled, preserve_index=False),
        shuffled.set_index("customerID"),
        shuffled.astype({"Contract": "category", "tenure": "Int16", "gender": object}),
        shuffled.convert_dtypes(dtype_backend="pyarrow"),
        shuffled.assign(tenure=[t if t % 2 else f" {t} " for t in shuffled.tenure], Churn="Yes"),
        trained.folder / trained.write(shuffled),
    ):
        assert project.predict(other).churn_probability.tolist() == found.churn_probability.tolist()


def test_one_customer_can_be_scored_even_with_a_blank(project, today):
    new = today[today.TotalCharges.isna()].head(1)
    with pytest.warns(UserWarning, match="blank:TotalCharges"):
        alone = project.predict(new)
    assert alone.equals(project.predict(today).loc[new.index].astype(alone.dtypes))


def test_every_row_is_answered_and_a_bad_one_gets_no_probability(trained, project, today):
    trained.churn("erase", today.customerID[5])
    rows = pd.concat([today, today.head(100)], ignore_index=True).astype({"tenure": object})
    rows.loc[200, "tenure"] = "twelve"
    with pytest.warns(UserWarning, match=r'"tenure" is not a number \(line 201\)'):
        found = project.predict(rows)
    assert np.flatnonzero(found.churn_probability.isna()).tolist() == [5, 200, len(today) + 5]
    assert found.churn_probability.iloc[-1] == found.churn_probability[99]
    assert today.customerID[5] not in set(found.customer_id)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows.rename(columns={"tenure": "tenure_m"}), 'has no column "tenure"'),
        (lambda rows: rows.assign(MonthlyCharges=rows.MonthlyCharges * 100), "[units:Monthly"),
        (lambda rows: rows.assign(tenure="soon"), '"tenure" is not a number'),
        (lambda rows: rows.assign(Contract="C-" + rows.Contract), "[unknown_categories:Contract]"),
        (lambda rows: pd.concat([rows, rows[["tenure"]]], axis=1), "more than once"),
        (lambda rows: rows.head(0), "is empty"),
    ],
)
def test_a_wrong_frame_gets_a_wrong_files_message_and_nothing_goes_on_record(
    trained, project, today, spoil, cause
):
    before = (trained.folder / "churn.db").read_bytes()
    with pytest.raises(churn.ChurnError, match=re.escape(cause)) as refusal:
        project.predict(spoil(today))
    assert str(refusal.value).startswith("the data frame")
    assert cause in trained.refused("predict", trained.write(spoil(today)), "--out", "out.csv")
    assert (trained.folder / "churn.db").read_bytes() == before
    assert not (trained.folder / "out.csv").exists()


def test_mistaken_arguments_are_named(project, today):
    for call, words in (
        (lambda: project.predict([1, 2]), "A list is not a table"),
        (lambda: project.predict(today, as_of="yesterday"), "as_of is not a date"),
        (lambda: project.predict(today, accept="row_count"), "needs a reason"),
        (lambda: churn.fit(today, id="customerID"), "label="),
        (lambda: churn.fit(today, id="customerID", label="Churn"), 'no column "Churn"'),
        (lambda: churn.fit(today, label="Churn", settings={"epocs": 1}), "epocs"),
        (lambda: churn.Project(project.folder / "absent"), "is not a project"),
    ):
        with pytest.raises(churn.ChurnError, match=words):
            call()


def test_fit_gives_the_model_that_the_commands_give_and_it_can_be_pickled(empty, company, today):
    labelled = company.labelled(days_ago(400))
    empty.churn("init", empty.write(labelled), "--id", "customerID", "--label", "Churn")
    empty.configure("model", **QUICK)
    empty.churn("train")
    model = pickle.loads(pickle.dumps(churn.fit(labelled, "customerID", "Churn", settings=QUICK)))
    pd.testing.assert_frame_equal(model.predict(today), churn.Project(empty.folder).predict(today))


def test_the_api_and_the_flows_run_the_same_steps(trained, project, company, monkeypatch):
    from churn.runs.job import Job

    names, runner = [], Job._runner
    monkeypatch.setattr(
        Job, "_runner", lambda job, outer, step: names.append(step.name) or runner(job, outer, step)
    )

    def steps_of(run):
        names.clear()
        run()
        # Loading and validating run side by side.
        return [name for name in names if name != "Load into the database"], len(names)

    night = steps_of(lambda: project.score(company.extract(days_ago(1)), as_of=days_ago(1)))
    tonight = trained.write(company.extract(days_ago(0)))
    assert "Publish" in night[0] and night == steps_of(lambda: trained.churn("score", tonight))
    assert steps_of(project.train) == steps_of(lambda: trained.churn("train"))


def test_a_refused_night_goes_on_record_as_it_does_from_a_flow(trained, project, today):
    with pytest.raises(churn.ChurnError, match="blank:tenure"):
        project.score(today.assign(tenure=None))
    assert "[blank:tenure]" in trained.value("SELECT last_failure FROM churn_status")


def test_predict_replaces_only_its_own_file_and_writes_no_formula(trained, today):
    name = trained.write(today.assign(customerID="=" + today.customerID))
    for out in ("out.csv", "out.xlsx", "out.parquet") * 2:
        assert f"Wrote {len(today):,} rows" in trained.churn("predict", name, "--out", out)
    assert "\n\"'=" in (trained.folder / "out.csv").read_text()
    before = (trained.folder / name).read_bytes()
    assert "other than predictions" in trained.refused("predict", name, "--out", name)
    assert (trained.folder / name).read_bytes() == before
    assert trained.scores() == {}


def test_a_what_if_gives_the_probability_of_the_changed_row(trained, project, today):
    project.score(today)
    customer = trained.value("SELECT customer_id FROM churn_scores WHERE risk_rank = 1")
    row = today[today.customerID == customer].assign(Contract="Two year", tenure=60)
    [expected] = project.predict(row.fillna(1)).churn_probability
    changes = [
        "contract=two YEAR",
        "tenure=60",
        f"TotalCharges={row.TotalCharges.fillna(1).item()}",
    ]

    said = trained.churn("explain", customer, *(f"--set={each}" for each in changes))

    assert f"it would give {expected:.1%}" in said and "replaced" not in said
    assert "didn't reach" in trained.churn("explain", customer, "--set", "Contract=Ten year")
    assert "is not a number" in trained.refused("explain", customer, "--set", "tenure=long")
    assert 'a column "colour"' in trained.refused("explain", customer, "--set", "colour=red")
    assert trained.run("explain", customer, "--set", "tenure").status == 2
