"""Teachers that train one small network for each fold, side by side in one graph."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import logit

from churn.model.encoder import Categories
from churn.model.epochs import (
    compile_epoch,
    compile_forward,
    cross_entropy,
    empty_history,
    record,
    shuffled_batches,
)
from churn.model.framework import keras, tf
from churn.model.teachers.data import (
    SLOTS,
    SMALL_CATEGORY,
    VALUE_SLOT,
    Floats,
    Rows,
    TeacherData,
    token_codes,
)

BATCH_SIZE = 256
MIN_STEPS_IN_EPOCH = 40
MAX_EPOCHS = 40
MAX_CELLS_SEEN = 250_000_000
PATIENCE = 4
DROPOUT = 0.2


@dataclass(frozen=True)
class Design:
    width: int
    layers: tuple[int, ...]
    learning_rate: float
    # Penalties, before they are scaled down by the number of rows.
    group_lasso: float
    ridge: float
    swap_share: float


DEEP = Design(4, (64, 32), learning_rate=0.007, group_lasso=0.15, ridge=0.3, swap_share=0.03)
ADDITIVE = Design(1, (), learning_rate=0.01, group_lasso=0.03, ridge=10, swap_share=0)


class Members(keras.Layer):  # type: ignore[misc]
    """Maps tokens and positions to each member's log-odds."""

    def __init__(
        self, teacher_data: TeacherData, design: Design, random: np.random.Generator
    ) -> None:
        super().__init__()
        self.design, self.members = design, teacher_data.members
        self.codes = tf.constant(token_codes(teacher_data))
        features = teacher_data.encoder.features
        self.large = np.array(
            [isinstance(f, Categories) and f.size > SMALL_CATEGORY for f in features]
        )

        def weight(*shape: int, limit: float = 0) -> keras.Variable:
            values = random.uniform(-limit, limit, shape).astype(np.float32)
            return self.add_weight(shape=shape, initializer=lambda *_, **__: values)

        self.projection = weight(
            len(features), SLOTS, self.members * design.width, limit=0.1 if design.layers else 0
        )
        sizes = [len(features) * design.width, *design.layers, 1] if design.layers else []
        self.kernels = [
            weight(self.members, a, b, limit=(3 / a) ** 0.5) for a, b in pairwise(sizes)
        ]
        self.biases = [weight(self.members, 1, size) for size in sizes[1:]]
        self.base = float(logit(teacher_data.churned.mean()))
        self.intercept = weight(self.members)

    def call(self, tokens: tf.Tensor, positions: tf.Tensor, kept: tf.Tensor = 1.0) -> tf.Tensor:
        codes = tf.gather(self.codes, tokens)
        if self.large.any():
            # Training rows carry positions that leave their own outcome out.
            own = (2 * positions - 1)[..., None]
            codes = tf.where(self.large[:, None] & (np.arange(SLOTS) == VALUE_SLOT), own, codes)
        values = tf.einsum("bfs,fse->bfe", codes, self.projection)
        if not self.kernels:
            return tf.reduce_sum(values, axis=1) + self.intercept + self.base
        values = tf.reshape(values, (-1, len(self.large), self.members, self.design.width))
        values = tf.reshape(
            tf.transpose(values, (2, 0, 1, 3)), (self.members, -1, self.kernels[0].shape[1])
        )
        values = kept * (values @ self.kernels[0] + self.biases[0])
        for kernel, bias in zip(self.kernels[1:], self.biases[1:], strict=True):
            values = tf.nn.relu(values) @ kernel + bias
        return tf.transpose(values[..., 0]) + self.intercept + self.base

    def penalty(self, rows: int) -> tf.Tensor:
        by_member = tf.reshape(self.projection, (-1, SLOTS, self.members, self.design.width))
        norms = tf.sqrt(tf.reduce_sum(by_member**2, axis=(1, 3)) + 1e-8)
        squares = tf.add_n([tf.reduce_sum(tf.square(w)) for w in self.kernels or [self.projection]])
        return (
            self.design.group_lasso / rows**0.5 * tf.reduce_sum(norms)
            + self.design.ridge / rows * squares
        )


class NeuralTeacher:
    """Each member leaves out one fold. All stop together, when the folds' loss stops falling."""

    def __init__(
        self, teacher_data: TeacherData, design: Design, random: np.random.Generator
    ) -> None:
        network = Members(teacher_data, design, random)
        rows, churned, folds = teacher_data.rows, teacher_data.churned, teacher_data.folds
        # Drawing dropout masks once costs far less than drawing them at every step.
        shape = (teacher_data.members, 1024, design.layers[0] if design.layers else 1)
        masks = tf.constant((random.random(shape) > DROPOUT) / (1 - DROPOUT), tf.float32)

        def loss(
            tokens: tf.Tensor,
            positions: tf.Tensor,
            target: tf.Tensor,
            fold: tf.Tensor,
            mask: tf.Tensor,
        ) -> tf.Tensor:
            log_odds = network.call(tokens, positions, tf.gather(masks, mask, axis=1))
            losses = cross_entropy(tf.broadcast_to(target[:, None], log_odds.shape), log_odds)
            taught = 1 - tf.one_hot(fold, teacher_data.members)
            return tf.reduce_sum(taught * losses) / (0.8 * tokens.shape[0]) + network.penalty(
                len(rows)
            )

        # What is judged and kept is an average of the weights over about three passes.
        momentum = 1 - 1 / float(np.clip(3 * len(rows) / BATCH_SIZE, 50, 1000))
        optimizer = keras.optimizers.Adam(design.learning_rate, use_ema=True, ema_momentum=momentum)
        run_epoch = compile_epoch(network, optimizer, loss)
        self._forward = compile_forward(network.call)
        self.history = empty_history()
        validation_rows = teacher_data.validation_rows
        best_epoch, best_weights = 0, network.get_weights()
        passes = max(1, round(MIN_STEPS_IN_EPOCH * BATCH_SIZE / len(rows)))
        for epoch in range(min(MAX_EPOCHS, MAX_CELLS_SEEN // rows.tokens.size)):
            for _ in range(min(passes, 5)):
                noisy = rows.swapped(design.swap_share, random)
                mask = random.integers(masks.shape[1], size=len(rows), dtype=np.int32)
                batches = shuffled_batches(len(rows), BATCH_SIZE, random)
                run_epoch(
                    batches, noisy.tokens, noisy.positions, churned.astype(np.float32), folds, mask
                )
            latest = network.get_weights()
            optimizer.finalize_variable_values(network.trainable_variables)
            log_odds = self._forward(rows.tokens[validation_rows], rows.positions[validation_rows])
            unseen = np.take_along_axis(log_odds, folds[validation_rows, None], axis=1)[:, 0]
            seen = np.take_along_axis(
                log_odds, (folds[validation_rows, None] + 1) % teacher_data.members, axis=1
            )[:, 0]
            record(self.history, "", churned[validation_rows], seen)
            record(self.history, "val_", churned[validation_rows], unseen)
            if np.argmin(self.history["val_loss"]) == epoch:
                best_epoch, best_weights, self.out_of_fold = epoch, network.get_weights(), unseen
            elif epoch - best_epoch >= PATIENCE:
                break
            network.set_weights(latest)
        network.set_weights(best_weights)

    def log_odds(self, rows: Rows) -> Floats:
        mean: Floats = self._forward(rows.tokens, rows.positions).mean(axis=1)
        return mean
