import numpy as np
import pytest
from scipy.special import logit

from churn.model.fitting import fit
from churn.settings.model import ModelSettings
from made_customers import customer, subscribers

FEATURES = subscribers(1000, seed=1)[0].features


def reasons_of(model, row, captions=None):
    texts = model.reason_texts(captions or {})
    return [texts[code] for code in model.score(row)[1][0] if code >= 0]


def test_the_first_reason_is_the_true_cause(model):
    assert reasons_of(model, customer(plan="MONTHLY"))[0] == "plan is Monthly"
    assert reasons_of(model, customer(tenure=-3))[0].startswith("tenure is")


def test_reasons_use_captions_and_name_blanks(default_model):
    assert (
        reasons_of(default_model, customer(spend=None), {"spend": "Monthly bill"})[0]
        == "Monthly bill is blank"
    )


def test_a_value_that_training_never_saw_is_no_reason(default_model):
    reasons = reasons_of(default_model, customer(plan="Lifetime", tenure=None, spend=None))
    assert "spend is blank" in reasons
    assert not [reason for reason in reasons if reason.startswith(("plan", "tenure"))]


def test_reasons_are_the_largest_contributions_that_raise_the_risk_in_order(default_model):
    model = default_model
    texts, codes = model.reason_texts({}), model.score(FEATURES)[1]
    assert (codes == -1).any()
    for row, contributions in zip(codes, model.contributions(FEATURES), strict=True):
        raising = [i for i in np.argsort(-contributions)[:3] if contributions[i] > 1e-3]
        named = [texts[code].split()[0] for code in row[: len(raising)]]
        assert named == [model.feature_names[i] for i in raising]
        assert (row[len(raising) :] == -1).all()


def test_contributions_account_for_the_log_odds(default_model):
    model = default_model
    log_odds = logit(model.predict(FEATURES))
    unexplained = log_odds - model.contributions(FEATURES).sum(axis=1)
    assert unexplained.std() < 0.15 * log_odds.std()


@pytest.mark.default_network
def test_a_model_with_one_feature_gives_at_most_one_reason():
    model = fit(subscribers(500)[0].select(["plan"]), ModelSettings())
    first, *rest = model.score(customer(plan="Monthly"))[1][0]
    assert model.reason_texts({})[first] == "plan is Monthly"
    assert rest == [-1, -1]
