import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from churn.errors import ChurnError
from churn.features.changes import Change
from churn.model.examples import split_by_customer
from churn.model.metrics import measure
from churn.settings.contract import CHURNED
from churn.settings.model import ModelSettings
from judging_cases import (
    CONTRACT,
    customer_rows,
    examples_of,
    first_training,
    only,
    train,
    with_column,
)

LEAKY = with_column(CONTRACT, "exit fee", type="number")


@pytest.fixture
def split():
    return split_by_customer(examples_of(customer_rows()))


@pytest.fixture
def leaky_split():
    rows = customer_rows()
    leaky = rows.append_column("exit fee", rows[CHURNED].cast(pa.float64()))
    return split_by_customer(examples_of(leaky, LEAKY))


def models_in(challenger):
    return [row["model"] for row in challenger.figures]


def test_the_first_model_is_judged_by_its_twin_and_promoted(split):
    challenger, version = first_training()
    assert challenger.decision.promote
    assert "no champion yet" in challenger.decision.reason
    assert models_in(challenger) == ["challenger", "baseline"]
    twin, served = (m.predict(split.judged.features) for m in (version.load_twin(), version.model))
    judged = challenger.evidence["metrics"]["challenger"]["log_loss"]
    assert judged == pytest.approx(measure(split.judged.churned, twin).log_loss)
    assert not np.allclose(twin, served)
    assert json.loads(json.dumps(challenger.evidence)) == challenger.evidence


def test_the_twin_learns_nothing_from_the_judged_outcomes(split, tmp_path):
    held_out = split.served.customers % 5 == 0
    flipped = split_by_customer(replace(split.served, churned=split.served.churned ^ held_out))
    challenger, version = train(tmp_path, flipped)
    before, after = (v.load_twin() for v in (first_training()[1], version))
    assert (before.predict(split.judged.features) == after.predict(split.judged.features)).all()
    assert not challenger.decision.promote
    assert "no better than chance" in challenger.decision.reason


def test_a_worse_challenger_is_saved_but_not_promoted(split, tmp_path):
    first, champion = first_training()
    challenger, version = train(tmp_path, split, only("plan"), champion=champion)
    assert not challenger.decision.promote
    assert "worse than the champion" in challenger.decision.reason
    assert '"tenure"' in challenger.decision.reason
    assert "churn promote v2" in challenger.decision.reason
    assert version.model.feature_names == ["plan"]
    assert models_in(challenger) == ["challenger", "champion", "baseline"]
    assert challenger.figures[1]["log_loss"] == first.figures[0]["log_loss"]
    assert "Not promoted" in (tmp_path / "report.html").read_text()


def test_a_champion_whose_column_is_gone_is_replaced_without_a_comparison(split, tmp_path):
    names = ["tenure", "plan"]
    without_fee = split_by_customer(split.served.select(names))
    challenger, _ = train(tmp_path, without_fee, only(*names), champion=first_training()[1])
    assert challenger.decision.promote
    assert "No fair comparison" in challenger.decision.reason
    assert 'no longer has "fee"' in challenger.decision.reason
    assert models_in(challenger) == ["challenger", "baseline"]


def test_a_leak_is_not_promoted_and_does_not_keep_an_honest_model_out(leaky_split, tmp_path):
    cheat, champion = train(tmp_path, leaky_split, LEAKY)
    assert not cheat.decision.promote
    assert list(cheat.evidence["leaks"]) == ["exit fee"]
    left_out = with_column(CONTRACT, "exit fee", type="number", left_out="leaks")
    honest, _ = train(tmp_path, leaky_split, left_out, champion=champion)
    assert honest.decision.promote
    assert 'rests on a leak in "exit fee"' in honest.decision.reason


def test_a_column_that_the_user_vouches_for_is_no_leak(leaky_split, tmp_path):
    vouched = with_column(CONTRACT, "exit fee", type="number", keep=True)
    assert train(tmp_path, leaky_split, vouched)[0].decision.promote


def test_features_that_the_contract_does_not_name_are_learnt_and_compared(split, tmp_path):
    change = Change(column="fee", days=30)
    derived = split.served.features.append_column(change.name, split.served.features["fee"])
    split = split_by_customer(replace(split.served, features=derived))
    _, champion = train(tmp_path, split, changes=(change,))
    challenger, _ = train(tmp_path, split, champion=champion)
    assert change.name in champion.model.feature_names
    assert models_in(challenger) == ["challenger", "champion", "baseline"]


@pytest.mark.default_network
def test_500_rows_at_one_percent_churn_give_a_model_with_default_settings(tmp_path):
    rows = customer_rows(500)
    left = rows[CHURNED].to_numpy()
    first_five = pa.array(left & (left.cumsum() <= 5))
    rows = rows.drop_columns(CHURNED).append_column(CHURNED, first_five)
    split = split_by_customer(examples_of(rows))
    challenger, version = train(tmp_path, split, settings=ModelSettings())
    assert challenger.decision.promote
    assert "unproven" in challenger.decision.reason
    assert version.model.predict(split.served.features).mean() < 0.1


def test_nobody_to_judge_on_is_refused_before_anything_is_written(split, tmp_path):
    nobody = split.judged.where(np.zeros(len(split.judged), bool))
    with pytest.raises(ChurnError, match="too few customers"):
        train(tmp_path, replace(split, judged=nobody))
    assert not list(tmp_path.iterdir())
