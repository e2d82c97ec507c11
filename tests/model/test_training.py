from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from churn.errors import ChurnError
from churn.model import fitting
from churn.model.examples import Examples
from churn.model.fitting import fit, split_places, within_limit
from churn.settings.model import ModelSettings
from made_customers import category, drawn, number, subscribers


def test_probabilities_are_close_to_the_true_risk_of_unseen_customers(default_model):
    unseen, risk = subscribers(5000, seed=1)
    predicted = default_model.predict(unseen.features)
    assert np.abs(predicted - risk).mean() < 0.04
    assert predicted.mean() == pytest.approx(risk.mean(), abs=0.02)


def test_history_has_each_curve_for_each_epoch(default_model):
    history = default_model.history
    assert history.keys() == {"loss", "val_loss", "accuracy", "val_accuracy"}
    assert len({len(curve) for curve in history.values()}) == 1
    assert min(history["val_loss"]) < history["val_loss"][0]


@pytest.mark.default_network
def test_the_same_rows_in_any_order_give_the_same_model_and_another_seed_does_not():
    examples, _ = subscribers(300)
    examples = replace(examples, customers=np.repeat(examples.customers[:100], 3))
    order = np.random.default_rng(0).permutation(300)
    shuffled = Examples(
        examples.features.take(order), examples.churned[order], examples.customers[order]
    )
    first, again, other = (
        fit(rows, ModelSettings(seed=seed)).predict(examples.features)
        for rows, seed in ((examples, 0), (shuffled, 0), (examples, 1))
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_no_customer_straddles_an_inner_fold_and_every_fold_has_leavers():
    customers = np.repeat(np.arange(200, dtype=np.uint64) * 5 + 1, 3)
    churned = np.arange(600) % 120 == 0
    folds = (split_places(customers, churned, seed=0) * 5).astype(int)
    assert (folds.reshape(200, 3) == folds[::3, None]).all()
    assert sorted(folds[churned]) == [0, 1, 2, 3, 4]


@pytest.mark.default_network
def test_500_rows_at_one_percent_churn_give_low_probabilities_despite_useless_columns():
    examples, _ = subscribers(500)
    features = (
        examples.features.append_column("empty", number([None] * 500))
        .append_column("constant", number([7] * 500))
        .append_column("no category", category([None] * 500))
        .append_column("huge", number(np.linspace(-1, 1, 500) * 1e300))
    )
    model = fit(Examples(features, np.arange(500) < 5, examples.customers), ModelSettings())
    unseen = features.set_column(0, "tenure", features["tenure"][::-1])
    assert 0.003 < model.predict(unseen).mean() < 0.03


@pytest.mark.default_network
def test_the_one_column_that_matters_is_found_among_300():
    values = np.random.default_rng(1).normal(size=(300, 1000))
    columns = {f"x{i}": number(column) for i, column in enumerate(values)}
    examples = drawn(columns, np.where(values[123] > 0.5, 0.8, 0.1))
    taught = np.arange(1000) < 400
    model, unseen = fit(examples.where(taught), ModelSettings()), examples.where(~taught)
    assert roc_auc_score(unseen.churned, model.predict(unseen.features)) > 0.78
    assert np.abs(model.contributions(unseen.features)).mean(axis=0).argmax() == 123


@pytest.mark.default_network
def test_a_10000_value_category_is_learnt_where_it_matters_and_not_memorised_where_it_does_not():
    random = np.random.default_rng(1)
    town = np.where(
        random.random(30_000) < 0.5,
        random.integers(200, size=30_000),
        random.integers(10_000, size=30_000),
    )
    agent = random.integers(3000, size=30_000)
    risk = np.where((town < 200) & (town % 2 == 0), 0.5, 0.1)
    examples = drawn(
        {"town": category(town.astype(str)), "agent": category(agent.astype(str))}, risk
    )
    taught = np.arange(30_000) < 25_000
    model = fit(examples.where(taught), ModelSettings())
    predicted = model.predict(examples.where(~taught).features)
    assert np.abs(predicted - risk[~taught]).mean() < 0.04


def test_past_the_limit_on_cells_whole_customers_are_sampled(monkeypatch):
    examples, _ = subscribers(3000)
    examples = replace(examples, customers=np.repeat(examples.customers[:1000], 3))
    assert len(within_limit(examples)) == 3000
    monkeypatch.setattr(fitting, "MAX_CELLS", 5000)
    sample = within_limit(examples)
    assert len(sample) == pytest.approx(1000, rel=0.15)
    assert set(np.unique(sample.customers, return_counts=True)[1]) == {3}


def test_a_single_leaver_is_refused_with_the_counts():
    examples, _ = subscribers(100)
    with pytest.raises(ChurnError, match="1 left and 99 stayed"):
        fit(replace(examples, churned=np.arange(100) == 0), ModelSettings())
