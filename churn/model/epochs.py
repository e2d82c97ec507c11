"""Trains a Keras network, with a whole epoch in each compiled call.

`keras.Model.fit` spends far longer feeding a batch than networks this small spend learning from it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churn.metrics import log_losses
from churn.model.fitted import TrainingCurves
from churn.model.framework import keras, tf

Epoch = Callable[..., None]
PREDICTION_BATCH_SIZE = 2048


def compile_epoch(
    network: keras.Model, optimizer: keras.Optimizer, loss: Callable[..., tf.Tensor]
) -> Epoch:
    """Return `epoch(batches, *arrays)`: one step on `loss(*rows)` for each line of row numbers."""
    weights = network.trainable_variables
    optimizer.build(weights)

    def epoch(batches: tf.Tensor, *arrays: tf.Tensor) -> None:
        def step(number: tf.Tensor) -> tuple[tf.Tensor]:
            rows = tf.gather(batches, number)
            with tf.GradientTape() as tape:
                value = loss(*(tf.gather(array, rows) for array in arrays))
            gradients = [tf.convert_to_tensor(each) for each in tape.gradient(value, weights)]
            optimizer.apply(gradients, weights)
            return (number + 1,)

        tf.while_loop(lambda number: number < batches.shape[0], step, (0,))

    compiled: Epoch = tf.function(epoch, jit_compile=True, autograph=False)
    return compiled


def shuffled_batches(rows: int, batch_size: int, random: np.random.Generator) -> NDArray[np.int32]:
    """Deal every row into equal batches, topping up the last with rows from the first."""
    size = min(batch_size, rows)
    return np.resize(random.permutation(rows).astype(np.int32), (-(-rows // size), size))


def compile_forward(forward: Callable[..., tf.Tensor]) -> Callable[..., NDArray[np.float32]]:
    """Return a function that runs any number of rows in bounded memory."""
    compiled = tf.function(forward, autograph=False, reduce_retracing=True)

    def run(*arrays: NDArray[Any]) -> NDArray[np.float32]:
        step = PREDICTION_BATCH_SIZE
        parts = (
            [array[at : at + step] for array in arrays] for at in range(0, len(arrays[0]), step)
        )
        return np.concatenate([compiled(*part) for part in parts])

    return run


def cross_entropy(targets: tf.Tensor, log_odds: tf.Tensor) -> tf.Tensor:
    return tf.nn.sigmoid_cross_entropy_with_logits(targets, log_odds)


def record(
    history: TrainingCurves, prefix: str, churned: NDArray[np.bool_], log_odds: NDArray[np.float32]
) -> None:
    history[f"{prefix}loss"].append(float(log_losses(churned, log_odds).mean()))
    history[f"{prefix}accuracy"].append(float(np.mean((log_odds > 0) == churned)))


def empty_history() -> TrainingCurves:
    return {"loss": [], "val_loss": [], "accuracy": [], "val_accuracy": []}
