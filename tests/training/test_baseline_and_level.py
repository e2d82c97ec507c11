from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pytest
from scipy.special import logit

from churn.model.baseline import baseline_predictions
from churn.model.framework import keras
from churn.model.level import shift_to_recent
from churn.model.workers import Recipe, fit_here
from churn.settings.model import ModelSettings
from churn.training.challenger import fit_challenger
from churn.training.choice import baseline_wins, nested_predictions
from churn.training.comparability import CurrentChampion
from training.training_cases import QUICK, changed, customers, first_training, training_set


def keras_predictions(model, features, folder):
    model.save(folder)
    network = keras.saving.load_model(folder / "network.keras")
    return np.asarray(network(model.description.encode(features)))[:, -1]


class Blurred:
    """Stands in for a network that has learned little."""

    def predict(self, features):
        return first_training()[0].twin.predict(features) / 4 + 0.2

    feature_names = ("tenure", "fee", "plan", "region")


def fit_with(network):
    return lambda recipes: [network if r.settings else fit_here([r])[0] for r in recipes]


def test_the_baseline_is_served_as_a_keras_model_when_it_beats_the_default_network(tmp_path):
    rows = customers()
    rows = changed(rows, fee=pc.if_else(np.arange(6000) % 9 == 0, None, rows.features["fee"]))
    challenger = fit_challenger(
        training_set(rows), ModelSettings(), CurrentChampion(), "v1", fit_with(Blurred())
    )
    assert challenger.decision.promote
    assert "The challenger is the logistic baseline" in challenger.decision.reason

    served, features = challenger.served, rows.features
    probability, reasons = served.score(features)
    assert probability == pytest.approx(baseline_predictions(rows, features), abs=1e-5)
    assert probability == pytest.approx(keras_predictions(served, features, tmp_path), abs=1e-6)
    assert served.reason_texts({})[reasons[probability.argmax(), 0]].startswith("tenure is")
    assert np.ptp(logit(probability) - served.contributions(features).sum(axis=1)) < 1e-3


@pytest.mark.parametrize("settings", [QUICK, ModelSettings()], ids=["plain", "not beaten"])
def test_a_plain_network_and_an_unbeaten_default_one_are_served_as_fitted(settings):
    network = Blurred() if settings is QUICK else first_training()[0].twin
    given = training_set(customers())
    fitted = fit_challenger(given, settings, CurrentChampion(), "v1", fit_with(network))
    assert fitted.served is network


def test_a_narrow_win_does_not_get_the_full_credit_of_the_rows_that_chose_it():
    rows = customers()
    baseline = baseline_predictions(rows, rows.features)
    networks = (baseline + blur * (baseline.mean() - baseline) for blur in np.arange(0, 1, 0.005))
    narrowly_beaten = next(each for each in networks if baseline_wins(rows, each, baseline))
    assert 0 < np.mean(nested_predictions(rows, narrowly_beaten, baseline) == baseline) < 1
    assert (nested_predictions(rows, np.full(6000, 0.3), baseline) == baseline).all()


@pytest.mark.parametrize("settings", [QUICK, None], ids=["network", "baseline"])
def test_the_saved_model_has_the_level_of_the_newest_outcomes(settings, tmp_path):
    newest = customers(first=10_000, rival=2)
    [model] = fit_here([Recipe(customers(), settings, [newest, customers()])])
    probability = model.predict(newest.features)
    assert probability.mean() == pytest.approx(newest.churned.mean(), abs=1e-4)
    assert probability == pytest.approx(keras_predictions(model, newest.features, tmp_path), 1e-5)


def level_after(*leavers):
    rows = customers()
    periods = [replace(rows, churned=np.arange(6000) < count) for count in leavers]
    return 6000 / (1 + np.exp(-shift_to_recent(lambda f: np.zeros(len(f)), periods)))


def test_a_steady_level_is_measured_on_every_period_and_a_new_one_since_the_change():
    assert level_after(320, 280, 310, 290) == pytest.approx(300)
    assert level_after(490, 510, 300, 500) == pytest.approx(500)


def test_a_handful_of_leavers_leaves_the_level_alone():
    assert level_after(3, 2) == 3000
