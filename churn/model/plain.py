"""The user's own network: a plain Keras MLP, built and trained as churn.toml describes it."""

import numpy as np
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.model.epochs import (
    compile_epoch,
    compile_forward,
    cross_entropy,
    empty_history,
    record,
    shuffled_batches,
)
from churn.model.export import log_odds
from churn.model.fitted import TrainingCurves
from churn.model.framework import keras, tf
from churn.progress import log_progress
from churn.settings.model import ModelSettings


def build_plain(
    width: int, settings: ModelSettings, random: np.random.Generator
) -> keras.Sequential:
    def seed() -> int:
        return int(random.integers(2**30))

    def dense(units: int) -> keras.Layer:
        initializer = type(keras.initializers.get(settings.initializer))(seed=seed())
        return keras.layers.Dense(units, kernel_initializer=initializer)

    layers = [keras.Input((width,))]
    for units in settings.layers:
        layers += [dense(units), keras.layers.Activation(settings.activation)]
        if settings.dropout:
            layers.append(keras.layers.Dropout(settings.dropout, seed=seed()))
    layers.append(dense(2 if settings.output == "softmax" else 1))
    return keras.Sequential([*layers, keras.layers.Activation(settings.output)])


def train_plain(
    inputs: NDArray[np.float32],
    churned: NDArray[np.bool_],
    places: NDArray[np.float64],
    settings: ModelSettings,
) -> tuple[keras.Sequential, TrainingCurves]:
    """Train on the rows whose place is outside the validation share."""
    random = np.random.default_rng(settings.seed)
    network = build_plain(inputs.shape[1], settings, random)
    logits = keras.Model(network.inputs[0], network.layers[-2].output)
    rate = {"learning_rate": settings.learning_rate} if settings.learning_rate else {}
    optimizer = keras.optimizers.get({"class_name": settings.optimizer, "config": rate})

    def loss(rows: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(cross_entropy(targets, log_odds(logits(rows, training=True))[:, 0]))

    run_epoch = compile_epoch(network, optimizer, loss)
    predict = compile_forward(lambda rows: log_odds(logits(rows))[:, 0])
    held_out = places < settings.validation_share
    taught = tf.constant(inputs[~held_out]), tf.constant(churned[~held_out], tf.float32)
    history = empty_history()
    stops_early = settings.patience > 0 and held_out.any()
    best_epoch, best_weights = 0, None
    for epoch in range(settings.epochs):
        log_progress(f"Training the network: epoch {epoch + 1} of {settings.epochs}")
        run_epoch(shuffled_batches(len(taught[1]), settings.batch_size, random), *taught)
        predicted = predict(inputs)
        if not np.isfinite(predicted).all():
            raise ChurnError(
                f"The network diverged in epoch {epoch + 1}.",
                "Lower learning_rate under [model] in churn.toml.",
            )
        record(history, "", churned[~held_out], predicted[~held_out])
        if held_out.any():
            record(history, "val_", churned[held_out], predicted[held_out])
        if stops_early and np.argmin(history["val_loss"]) == epoch:
            best_epoch, best_weights = epoch, network.get_weights()
        elif stops_early and epoch - best_epoch >= settings.patience:
            break
    if best_weights is not None:
        network.set_weights(best_weights)
    return network, history
