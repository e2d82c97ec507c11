import pytest

from churn.errors import ChurnError
from churn.settings.model import ModelSettings
from churn.training.tuning import tune
from judging_cases import QUICK, customer_rows, examples_of


def test_the_best_combination_comes_first_and_a_diverging_one_is_left_out(progress):
    grid = {"optimizer": ["sgd"], "learning_rate": [1e-6, 1e30, 0.3], "layers": [[8, 4]]}
    best, worst = tune(examples_of(customer_rows()), QUICK, grid, 2)
    assert best.changes == {"optimizer": "sgd", "learning_rate": 0.3, "layers": [8, 4]}
    assert best.metrics.log_loss < worst.metrics.log_loss
    assert best.figures["rows"] == 3000
    assert any(line.startswith("Left out") and "diverged" in line for line in progress)


@pytest.mark.parametrize(
    ("settings", "grid", "words"),
    [
        (QUICK, {}, "no grid"),
        (QUICK, {"epochs": []}, "not a list"),
        (QUICK, {"optimizer": "adam"}, "not a list"),
        (QUICK, {"epocs": [1]}, "epocs"),
        (QUICK, {"epochs": [1, -1]}, "epochs: Input should be greater than 0"),
        (QUICK, {"epochs": [1] * 1000, "seed": [1] * 1000}, "1,000,000 combinations"),
        (ModelSettings(), {"epochs": [1]}, 'network = "plain"'),
    ],
)
def test_a_faulty_grid_is_refused_before_any_fitting(settings, grid, words, progress):
    with pytest.raises(ChurnError, match=words):
        tune(examples_of(customer_rows(200)), settings, grid, 2)
    assert not progress
