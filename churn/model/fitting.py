"""Fits a model to labelled customers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from churn.errors import ChurnError
from churn.model.encoder import Encoder, Tokens
from churn.model.examples import Examples
from churn.model.export import keras_archive, onnx_graph
from churn.model.fitted import Description, Model, TrainingCurves
from churn.model.framework import keras
from churn.model.plain import train_plain
from churn.model.plain_inputs import PlainInputs
from churn.model.student import train_student
from churn.model.teachers.blend import Blend
from churn.model.teachers.data import FOLDS, TeacherData
from churn.progress import log_progress
from churn.settings.model import ModelSettings

# Rows times features. It bounds the default network's time and memory.
MAX_CELLS = 30_000_000


def fit(examples: Examples, settings: ModelSettings) -> Model:
    """Return the same model for the same rows and settings, whatever the order of the rows."""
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

    log_progress("Exporting the network")
    return Model(
        Description(encoder=encoder, plain_inputs=plain, history=history),
        keras_archive(network),
        onnx_graph(network, inputs, owners),
    )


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


def canonical_order(examples: Examples, tokens: Tokens) -> NDArray[np.intp]:
    """Order rows by customer, and one customer's rows by what they hold."""
    content = examples.churned.astype(np.uint64)
    for column in tokens.T:
        content = content * np.uint64(1_000_003) + column.astype(np.uint64)
    return np.lexsort((content, examples.customers))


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
