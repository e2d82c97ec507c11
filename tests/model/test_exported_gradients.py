"""The export rewrites tf2onnx's gradient nodes, so a new TensorFlow or tf2onnx may break it."""

from typing import get_args

import numpy as np
import pytest

from churn.model.export import PATH_POINTS, onnx_graph
from churn.model.fitted import onnxruntime  # Imported there with its telemetry off.
from churn.model.framework import keras, tf
from churn.model.plain import build_plain
from churn.settings.model import ModelSettings

OWNERS = [0, 1, 1, 2, 3, 3]


def allowed(key):
    return get_args(ModelSettings.model_fields[key].annotation)


def integrated_gradients(network, rows):
    """Return each input's share of the log-odds, by TensorFlow's own gradients."""
    logits, mean = keras.Model(network.inputs[0], network.layers[-2].output), rows.mean(axis=0)
    slopes = []
    for share in PATH_POINTS:
        point = tf.constant(mean + share * (rows - mean))
        with tf.GradientTape() as tape:
            tape.watch(point)
            out = logits(point)
            log_odds = out[:, 0] if out.shape[1] == 1 else out[:, 1] - out[:, 0]
        slopes.append(tape.gradient(log_odds, point).numpy())
    return np.mean(slopes, axis=0) * (rows - mean)


@pytest.mark.parametrize("output", allowed("output"))
@pytest.mark.parametrize("activation", allowed("activation"))
def test_exported_contributions_equal_tensorflows_own_gradients(activation, output):
    random = np.random.default_rng(0)
    settings = ModelSettings(network="plain", layers=(8, 5), activation=activation, output=output)
    network = build_plain(len(OWNERS), settings, random)
    # Large enough for every part of each activation's curve to be met.
    network.set_weights([random.normal(size=each.shape) for each in network.get_weights()])
    rows = random.normal(1, 1, size=(200, len(OWNERS))).astype(np.float32)

    session = onnxruntime.InferenceSession(onnx_graph(network, rows, OWNERS))
    probability, contributions = session.run(["probability", "contributions"], {"inputs": rows})

    expected = integrated_gradients(network, rows) @ np.eye(max(OWNERS) + 1)[OWNERS]
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(contributions, expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(probability, network(rows)[:, -1], atol=1e-5)
