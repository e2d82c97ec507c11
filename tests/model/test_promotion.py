import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as reference

from churn.features.feature_set import FeatureSet
from churn.model.examples import Examples, Split, split_by_customer
from churn.model.metrics import best_f1_threshold, confusion, measure
from churn.training.comparability import why_incomparable
from churn.training.promotion import decide, paired_bootstrap
from churn.training.training_set import TrainingSet
from judging_cases import (
    CONTRACT,
    as_champion,
    customer_rows,
    examples_of,
    first_training,
    with_column,
)


class Trial:
    """Customers of known risk, and models that see that risk through more or less noise."""

    def __init__(self, rows=4000, centre=-1.5, spread=1.5, seed=0):
        self.random = np.random.default_rng(seed)
        self.log_odds = self.random.normal(centre, spread, rows)
        self.churned = self.random.random(rows) < self.model(0)

    def model(self, noise):
        return 1 / (1 + np.exp(-self.log_odds - self.random.normal(0, noise, len(self.log_odds))))

    def decide(self, *, leaks=None, incomparable=None, **predictions):
        customers = np.arange(len(self.churned), dtype=np.uint64)
        return decide(
            Examples(pa.table({"unused": self.log_odds}), self.churned, customers),
            {"baseline": self.model(2)} | predictions,
            learnt_rate=self.model(0).mean(),
            leaks=leaks or {},
            incomparable=incomparable,
        )


@pytest.mark.parametrize(
    ("challenger", "champion", "promote", "words"),
    [
        (0, 1, True, "better than the champion"),
        (0.06, 0.05, True, "within noise"),
        (1, 0, False, "worse than the champion beyond noise"),
    ],
)
def test_only_a_clearly_worse_challenger_loses(challenger, champion, promote, words):
    trial = Trial()
    decision = trial.decide(challenger=trial.model(challenger), champion=trial.model(champion))
    assert decision.promote is promote
    assert words in decision.reason
    assert "baseline" not in decision.reason
    assert json.loads(json.dumps(decision.evidence, allow_nan=False)) == decision.evidence


def test_the_reason_says_when_the_baseline_wins():
    trial = Trial()
    decision = trial.decide(challenger=trial.model(1), baseline=trial.model(0))
    assert decision.promote
    assert "The logistic baseline wins, beyond noise" in decision.reason


def test_a_useless_model_is_seldom_promoted_by_luck():
    trials = [Trial(rows=300, spread=0, seed=seed) for seed in range(60)]
    decisions = [trial.decide(challenger=trial.model(0.05)) for trial in trials]
    assert sum(one.evidence["log_loss_against"]["chance"]["mean"] < 0 for one in decisions) > 15
    assert sum(one.promote for one in decisions) <= 6
    assert all("no better than chance" in one.reason for one in decisions if not one.promote)


def test_a_model_that_ranks_well_with_wild_probabilities_is_no_better_than_chance():
    trial = Trial()
    assert not trial.decide(challenger=trial.model(0) ** 0.05).promote


def test_a_leak_blocks_even_the_best_challenger():
    trial = Trial()
    decision = trial.decide(challenger=trial.model(0), leaks={"exit survey": "tells who left"})
    assert not decision.promote
    assert '"exit survey"' in decision.reason


@pytest.mark.parametrize("centre", [-4.5, -12])
def test_few_leavers_give_a_first_model_but_never_displace_a_champion(centre):
    trial = Trial(rows=100, centre=centre)
    first = trial.decide(challenger=trial.model(0))
    assert first.promote
    assert "unproven" in first.reason
    json.dumps(first.evidence, allow_nan=False)
    assert not trial.decide(challenger=trial.model(0), champion=trial.model(1)).promote


@pytest.mark.parametrize("customers", [500, 200_000])
def test_the_interval_has_the_width_that_theory_gives_for_customers_not_rows(customers):
    excess = np.random.default_rng(0).normal(size=customers)
    found = paired_bootstrap(np.tile(excess, 4), np.tile(np.arange(customers, dtype=np.uint64), 4))
    assert found.high - found.low == pytest.approx(2 * 1.96 / np.sqrt(customers), rel=0.1)


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        (CONTRACT.model_copy(update={"id": "account"}), "identified by another column"),
        (CONTRACT.model_copy(update={"label": "cancelled"}), "another label"),
        (CONTRACT.model_copy(update={"positive": "no"}), "another label"),
        (with_column(CONTRACT, "fee", type="category"), '"fee" has changed'),
        (with_column(CONTRACT, "plan", type="category", map={"a": "b"}), '"plan" has changed'),
    ],
)
def test_a_champion_under_another_contract_is_not_compared(contract, words):
    split = split_by_customer(examples_of(customer_rows()))
    assert words in why_incomparable(
        as_champion(first_training()[1]), TrainingSet(split, FeatureSet(contract)), {}
    )


def test_a_champion_is_compared_only_on_outcomes_that_it_has_not_seen():
    champion, split = first_training()[1], split_by_customer(examples_of(customer_rows()))
    assert (
        why_incomparable(as_champion(champion), TrainingSet(split, FeatureSet(CONTRACT)), {})
        is None
    )
    across_time = Split(split.served, split.served, split.served)
    assert (
        why_incomparable(as_champion(champion), TrainingSet(across_time, FeatureSet(CONTRACT)), {})
        is None
    )
    reshuffled = replace(split, twin=split.judged, judged=split.twin)
    assert "fitted on the customers" in why_incomparable(
        as_champion(champion), TrainingSet(reshuffled, FeatureSet(CONTRACT)), {}
    )


def test_the_figures_agree_with_scikit_learn():
    trial = Trial()
    churned, probability = trial.churned, trial.model(1)
    found = measure(churned, probability)
    assert found.log_loss == pytest.approx(reference.log_loss(churned, probability))
    assert found.brier_score == pytest.approx(reference.brier_score_loss(churned, probability))
    riskiest = churned[np.argsort(-probability)[:400]]
    assert found.top_decile_lift == pytest.approx(riskiest.mean() / churned.mean())
    matrix = confusion(churned, probability, best_f1_threshold(churned, probability))
    expected = reference.precision_recall_fscore_support(churned, probability >= matrix.threshold)
    for row, figures in zip((matrix.stayed, matrix.left), np.transpose(expected), strict=True):
        assert [row.precision, row.recall, row.f1, row.right + row.wrong] == pytest.approx(figures)
    others = [confusion(churned, probability, at).left.f1 for at in np.linspace(0, 1, 50)]
    assert matrix.left.f1 >= max(others)


def test_tied_scores_earn_no_lift_from_the_order_of_the_rows():
    assert measure(np.arange(100) < 10, np.full(100, 0.1)).top_decile_lift == pytest.approx(1)
