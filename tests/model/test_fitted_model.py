import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from churn.model import fitted as fitted_module
from churn.model.fitted import KERAS_FILE, Model
from churn.model.framework import keras
from made_customers import customer, subscribers

FEATURES = subscribers(3000, seed=1)[0].features


def run_python(code, *arguments):
    # Importing the backend here has already set the variables that quieten TensorFlow.
    fresh = {
        name: value for name, value in os.environ.items() if not name.startswith(("TF_", "ORT_"))
    }
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(
        command, env=fresh | {"KERAS_BACKEND": "jax"}, capture_output=True, text=True, check=True
    )


def test_a_saved_model_gives_the_same_scores_reasons_and_history(model, tmp_path):
    model.save(tmp_path)
    loaded = Model.load(tmp_path)
    np.testing.assert_equal(loaded.score(FEATURES), model.score(FEATURES))
    assert loaded.reason_texts({}) == model.reason_texts({})
    assert loaded.history == model.history


def test_the_served_export_equals_the_saved_keras_network(model, tmp_path):
    model.save(tmp_path)
    network = keras.saving.load_model(tmp_path / KERAS_FILE)
    inputs = model.description.network_inputs(FEATURES, model.description.encoder.encode(FEATURES))
    np.testing.assert_allclose(model.predict(FEATURES), network(inputs)[:, -1], atol=1e-6)


def test_a_score_does_not_depend_on_batches_row_order_column_order_or_threads(model, monkeypatch):
    whole = model.predict(FEATURES)
    monkeypatch.setattr(fitted_module, "ENCODING_BATCH_CELLS", 2000)
    order = np.random.default_rng(0).permutation(len(FEATURES))
    turned = FEATURES.select(FEATURES.column_names[::-1])
    batches = [turned.take(rows) for rows in np.split(order, [0, 1, 2, 9, 1500])]
    with ThreadPoolExecutor(2) as threads:
        parts = list(threads.map(model.predict, batches))
    np.testing.assert_allclose(np.concatenate(parts), whole[order], atol=1e-6)


def test_blank_unseen_and_absurd_values_are_scored(model):
    blank = dict.fromkeys(FEATURES.column_names)
    odd = [blank, {"plan": "Lifetime"}, {"tenure": 1e308, "spend": -1e308}, {"noise": np.inf}]
    rows = pa.concat_tables(customer(**changes) for changes in odd)
    probability = model.predict(rows)
    assert ((probability > 0) & (probability < 1)).all()
    assert np.isfinite(model.contributions(rows)).all()


def test_loading_needs_no_tensorflow_and_turns_the_runtimes_telemetry_off(default_model, tmp_path):
    default_model.save(tmp_path)
    code = """
import os, sys, pathlib
def note(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(note)
from churn.model.fitted import Model
Model.load(pathlib.Path(sys.argv[1]))
print("tensorflow" in sys.modules, "ORT_DISABLE_TELEMETRY" in os.environ)
"""
    # The runtime reads the setting as it is imported, and the process doesn't keep it.
    assert run_python(code, tmp_path).stdout == "1\nFalse False\n"


@pytest.mark.default_network
def test_training_prints_nothing_and_uses_tensorflow_whatever_keras_is_set_to(pytestconfig):
    code = (
        "import sys; sys.path.append(sys.argv[1]); from made_customers import *;"
        "fit(subscribers(100)[0], ModelSettings())"
    )
    finished = run_python(code, pytestconfig.rootpath / "tests")
    assert finished.stdout + finished.stderr == ""
