from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

from churn.errors import ChurnError
from churn.model.examples import Examples, split_by_customer
from churn.model.membership import Sketch
from churn.training.evaluation import cross_validate, evaluate_version
from judging_cases import CONTRACT, QUICK, customer_rows, examples_of, first_training, train


@pytest.fixture
def evaluate(tmp_path):
    return lambda examples, **options: evaluate_version(
        first_training()[1], examples, tmp_path / "report.html", **options
    )


def test_new_customers_are_all_judged_by_the_served_model(evaluate):
    examples = examples_of(customer_rows(2000, first=10_000))
    result = evaluate(examples)
    served = first_training()[1].model.predict(examples.features)
    assert (result.figures[0]["model"], result.figures[0]["rows"]) == ("champion", 2000)
    expected = log_loss(examples.churned, served)
    assert result.figures[0]["log_loss"] == pytest.approx(expected, abs=1e-4)
    assert not result.notes


def test_the_training_file_gives_the_held_out_figures_not_the_training_fit(evaluate, tmp_path):
    result = evaluate(examples_of(customer_rows()))
    challenger, baseline = first_training()[0].figures
    assert result.figures == [challenger | {"model": "champion's twin"}, baseline]
    assert "was fitted on" in result.notes[0]
    assert result.notes[0][:30] in (tmp_path / "report.html").read_text()


def test_training_rows_are_recognised_without_their_ids(evaluate):
    examples = examples_of(customer_rows().drop_columns("id"))
    result = evaluate(examples)
    held_out = len(split_by_customer(examples_of(customer_rows())).judged)
    assert result.figures[0]["model"] == "champion's twin"
    assert 0.9 * held_out < result.figures[0]["rows"] <= held_out


def test_a_project_without_ids_is_judged_on_its_held_out_rows(tmp_path):
    contract = CONTRACT.model_copy(update={"id": None})
    examples = examples_of(customer_rows(), contract)
    challenger, version = train(tmp_path, split_by_customer(examples), contract)
    result = evaluate_version(version, examples, tmp_path / "evaluation.html")
    assert result.figures[0] == challenger.figures[0] | {"model": "champion's twin"}


def test_known_customers_among_new_ones_are_left_out(evaluate):
    rows = pa.concat_tables([customer_rows().slice(0, 300), customer_rows(2000, first=10_000)])
    result = evaluate(examples_of(rows))
    assert result.figures[0]["model"] == "champion"
    assert 1800 < result.figures[0]["rows"] <= 2000


def test_only_fitted_customers_are_refused_unless_their_outcomes_are_new(evaluate):
    fitted = split_by_customer(examples_of(customer_rows())).twin
    with pytest.raises(ChurnError, match="Too few others"):
        evaluate(fitted)
    assert evaluate(fitted, new_outcomes=True).figures[0]["rows"] == len(fitted)


def test_data_without_a_feature_of_the_model_is_refused_by_name(evaluate):
    with pytest.raises(ChurnError, match='needs "fee"'):
        evaluate(examples_of(customer_rows()).select(["tenure", "plan"]))


def test_a_sketch_finds_every_member_and_seldom_takes_strangers_for_them():
    hashes = np.random.default_rng(0).integers(2**64, size=(101, 2000), dtype=np.uint64)
    sketch = Sketch.of(hashes[0])
    assert sum(sketch.members(np.tile(strangers, 3)).any() for strangers in hashes[1:]) <= 1
    assert sketch.members(np.append(hashes[0][:100], hashes[1]))[:100].all()


def test_cross_validation_judges_every_row_once(tmp_path):
    result = cross_validate(examples_of(customer_rows()), QUICK, 2, tmp_path / "report.html")
    network, baseline, *folds = result.figures
    assert network["rows"] == baseline["rows"] == sum(fold["rows"] for fold in folds) == 3000
    assert network["auc"] == pytest.approx(np.mean([fold["auc"] for fold in folds]), abs=1e-3)
    assert min(network["auc"], baseline["auc"]) > 0.7


def test_cross_validation_gives_no_credit_for_remembering_customers(tmp_path):
    random = np.random.default_rng(0)
    customers = np.repeat(np.arange(200, dtype=np.uint64), 20)
    badge = pa.array(customers.astype(str)).dictionary_encode()
    examples = Examples(
        pa.table({"badge": badge}), (random.random(200) < 0.5)[customers], customers
    )
    result = cross_validate(examples, QUICK, 2, tmp_path / "report.html")
    assert all(row["auc"] < 0.6 for row in result.figures)
    assert '"badge"' in result.notes[0]


@pytest.mark.parametrize("folds", [0, 1, 1000])
def test_an_impossible_number_of_folds_is_refused(folds, tmp_path):
    with pytest.raises(ChurnError, match="Can't cross-validate"):
        cross_validate(examples_of(customer_rows()), QUICK, folds, tmp_path / "report.html")


def test_leavers_all_in_one_fold_are_refused(tmp_path):
    examples = examples_of(customer_rows())
    lopsided = replace(examples, churned=examples.customers % 2 == 1)
    with pytest.raises(ChurnError, match="outside fold 1"):
        cross_validate(lopsided, QUICK, 2, tmp_path / "report.html")
