import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from churn.errors import ChurnError
from churn.model.encoder import Encoder
from churn.model.fitted import KERAS_FILE
from churn.model.fitting import fit
from churn.model.framework import keras
from churn.model.plain_inputs import PlainInputs
from churn.settings.model import ModelSettings
from made_customers import category, number, subscribers

EXAMPLES, _ = subscribers(1000)


def plain(**keys):
    return ModelSettings(network="plain", **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"activation": "relu", "optimizer": "sgd", "learning_rate": 0.1, "encoding": "ordinal"},
        {"activation": "tanh", "optimizer": "rmsprop", "output": "softmax", "dropout": 0.2},
        {"activation": "sigmoid", "learning_rate": 0.02, "scaling": "min-max"},
        {"activation": "elu", "optimizer": "adamw", "initializer": "he_uniform"},
        {"activation": "silu", "encoding": "drop-first", "initializer": "random_normal"},
        {"layers": [], "learning_rate": 0.02},
    ],
    ids=str,
)
def test_each_kind_of_network_learns_and_explains_its_scores(keys):
    model = fit(EXAMPLES, plain(epochs=30, **keys))
    unseen, _ = subscribers(2000, seed=1)
    probability = model.predict(unseen.features)
    unexplained = logit(probability) - model.contributions(unseen.features).sum(axis=1)
    assert roc_auc_score(unseen.churned, probability) > 0.65
    assert unexplained.std() < 0.2 * logit(probability).std()


def test_the_saved_keras_network_is_the_one_described(tmp_path):
    settings = plain(layers=[20, 15], dropout=0.3, output="softmax", epochs=3, validation_share=0)
    model = fit(EXAMPLES, settings)
    model.save(tmp_path)
    layers = keras.saving.load_model(tmp_path / KERAS_FILE).layers
    assert [layer.units for layer in layers if hasattr(layer, "units")] == [20, 15, 2]
    assert [layer.rate for layer in layers if hasattr(layer, "rate")] == [0.3, 0.3]
    assert (len(model.history["loss"]), model.history["val_loss"]) == (3, [])
    assert np.array_equal(
        model.predict(EXAMPLES.features), fit(EXAMPLES, settings).predict(EXAMPLES.features)
    )


def test_training_stops_once_validation_loss_has_not_improved_for_the_patience():
    losses = fit(EXAMPLES, plain(learning_rate=0.02, epochs=500, patience=3)).history["val_loss"]
    assert len(losses) == np.argmin(losses) + 1 + 3


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"scaling": "min-max"}, [1, 0, 0, 1, 1]),
        ({"scaling": "min-max", "encoding": "drop-first"}, [1, 0, 1, 1]),
        ({"scaling": "min-max", "encoding": "ordinal"}, [1, 1, 1]),
        ({"scaling": "standard"}, [1.5**0.5, 0, 0, 1, 1]),
    ],
)
def test_scaling_and_encoding_give_the_usual_inputs(keys, expected):
    table = pa.table(
        {
            "fee": number([10, 20, 30] * 10),
            "plan": category(["a", "b", "c"] * 10),
            "paper": category(["No", "Yes"] * 15),
        }
    )
    encoder = Encoder.learn(table)
    tokens = encoder.encode(table)
    inputs = PlainInputs.learn(encoder, table, tokens, plain(**keys))
    assert inputs.encode(encoder, table, tokens)[-1].tolist() == pytest.approx(expected)


def test_a_network_that_diverges_says_what_to_change():
    with pytest.raises(ChurnError, match="Lower learning_rate"):
        fit(EXAMPLES, plain(optimizer="sgd", learning_rate=1e30))


def test_a_plain_networks_keys_are_refused_on_the_default_network():
    with pytest.raises(ValidationError, match='epochs can be set only with network = "plain"'):
        ModelSettings(epochs=5)
    assert ModelSettings(**ModelSettings(seed=3).model_dump()).seed == 3
