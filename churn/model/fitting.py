"""Fits a model to labelled customers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from churn.errors import ChurnError
from churn.model.baseline import fit_baseline
from churn.model.encoder import Encoder
from churn.model.examples import Examples, canonical_order
from churn.model.export import ROWS_IN_MEAN, keras_archive, log_odds, onnx_graph, through
from churn.model.fitted import Description, Model, TrainingCurves
from churn.model.framework import keras
from churn.model.level import shift_to_recent
from churn.model.plain import build_plain, train_plain
from churn.model.plain_inputs import PlainInputs
from churn.model.student import train_student
from churn.model.teachers.blend import Blend
from churn.model.teachers.data import FOLDS, TeacherData
from churn.progress import log_progress
from churn.settings.model import ModelSettings

# Rows times features. It bounds the default network's time and memory.
MAX_CELLS = 30_000_000
BATCH_ROWS = 10_000


def fit(examples: Examples, settings: ModelSettings, recent: Sequence[Examples] = ()) -> Model:
    """Return the same model for the same rows and settings, whatever the order of the rows.

    `recent` holds the outcomes of the latest periods, the newest first, which set its level.
    """
    if settings.network == "default":
        examples = within_limit(examples)
    refuse_unlearnable(examples)
    encoder = Encoder.learn(examples.features)
    tokens = encoder.encode(examples.features)
    order = canonical_order(examples, tokens)
    churned = examples.churned[order]
    places = split_places(examples.customers[order], churned, settings.seed)

    inputs: NDArray[Any]
    if settings.network == "plain":
        plain = PlainInputs.learn(encoder, examples.features, tokens, settings)
        inputs, owners = plain.encode(encoder, examples.features, tokens)[order], plain.owners
        network, history = train_plain(inputs, churned, places, settings)
    else:
        plain, inputs = None, np.ascontiguousarray(tokens[order])
        del tokens
        network, history = distil(TeacherData(encoder, inputs, churned, places), settings.seed)
        width = network.layers[0].output_dim
        owners = [index for index in range(inputs.shape[1]) for _ in range(width)]

    description = Description(encoder=encoder, plain_inputs=plain, history=history)
    if recent:
        move_level(network, description, recent)
    log_progress("Exporting the network")
    return Model(description, keras_archive(network), onnx_graph(network, inputs, owners))


def fit_baseline_network(examples: Examples, recent: Sequence[Examples] = ()) -> Model:
    """Fit the logistic baseline, and return it as a Keras network of one layer."""
    baseline = fit_baseline(examples, recent)
    description, linear = baseline.description, ModelSettings(network="plain", layers=())
    assert description.plain_inputs is not None
    network = build_plain(len(baseline.weights), linear, np.random.default_rng(0))
    network.set_weights([baseline.weights[:, None], np.array([baseline.intercept])])
    sample = examples.sample(ROWS_IN_MEAN)
    order = canonical_order(sample, description.encoder.encode(sample.features))
    inputs, owners = (
        description.encode(sample.features.take(order)),
        description.plain_inputs.owners,
    )
    return Model(description, keras_archive(network), onnx_graph(network, inputs, owners))


def move_level(
    network: keras.Sequential, description: Description, recent: Sequence[Examples]
) -> None:
    """Move the last layer's bias, so that the saved network and its export both have the level."""

    def predict(features: pa.Table) -> NDArray[np.float32]:
        parts = (features.slice(at, BATCH_ROWS) for at in range(0, len(features), BATCH_ROWS))
        logits = (through(network.layers[:-1], description.encode(part)) for part in parts)
        return np.concatenate([log_odds(each)[:, 0] for each in logits])

    bias = network.layers[-2].bias
    moved = bias.numpy()
    moved[-1] += shift_to_recent(predict, recent)
    bias.assign(moved)


def distil(teacher_data: TeacherData, seed: int) -> tuple[keras.Sequential, TrainingCurves]:
    random = np.random.default_rng(seed)
    # OpenMP's threads spin while they wait, which is ruinous beside any other busy process.
    with threadpool_limits(1):
        blend = Blend(teacher_data, random)
        log_progress("Training the network on what the teachers learnt")
        return train_student(teacher_data, blend, random), blend.history


def within_limit(examples: Examples) -> Examples:
    """Keep every row, or past the limit a sample of customers."""
    share = MAX_CELLS / max(len(examples) * examples.features.num_columns, 1)
    return examples if share >= 1 else examples.where(examples.customers < int(share * 2**64))


def refuse_unlearnable(examples: Examples) -> None:
    if not examples.features.num_columns:
        raise ChurnError(
            "There are no features to learn from.",
            "Remove left_out from at least one column in churn.toml.",
        )
    leavers = len(np.unique(examples.customers[examples.churned]))
    stayers = len(np.unique(examples.customers[~examples.churned]))
    if min(leavers, stayers) < 2 or max(leavers, stayers) < FOLDS:
        raise ChurnError(
            f"Too few outcomes to learn from: {leavers:,} left and {stayers:,} stayed.",
            "Train on a file with more customers of both kinds.",
        )


def split_places(
    customers: NDArray[np.uint64], churned: NDArray[np.bool_], seed: int
) -> NDArray[np.float64]:
    """Give each customer a random place in [0, 1), with leavers and stayers each spread evenly.

    Any range of places is then a stratified sample that no customer straddles.
    """
    _, customer_of_row = np.unique(customers, return_inverse=True)
    left = np.bincount(customer_of_row, weights=churned) > 0
    random = np.random.default_rng(seed)
    places = np.empty(len(left))
    for group in (left, ~left):
        places[group] = (random.permutation(int(group.sum())) + 0.5) / max(group.sum(), 1)
    return places[customer_of_row]
