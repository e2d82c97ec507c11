"""The network that is served: one embedding lookup and a small MLP, taught to copy the blend."""

import numpy as np
from numpy.typing import NDArray

from churn.model.encoder import BLANK, NumberBins, Tokens
from churn.model.epochs import compile_epoch, cross_entropy, shuffled_batches
from churn.model.export import through
from churn.model.framework import keras, tf
from churn.model.teachers.blend import Blend
from churn.model.teachers.data import SLOTS, Floats, TeacherData, token_codes

# The width of a token's vector, then of each layer. The larger network is slower to score, so
# only a blend with fine detail gets it.
SMALL = (4, 64, 32)
LARGE = (8, 128, 32)
BATCH_SIZE = 512
EPOCHS = 7
MAX_STEPS = 20_000
LEARNING_RATE = 0.01

# Made-up rows show the student what the teachers think close to real customers, and further off.
SWAP_SHARES = (0.06, 0.2)
MADE_UP_FOR_EACH_ROW = 60
MAX_MADE_UP_ROWS = 300_000
MAX_MADE_UP_CELLS = 40_000_000
LABELLING_BATCH_SIZE = 100_000


class SharedEmbedding(keras.Layer):  # type: ignore[misc]
    """A token's vector is a smooth function of its value, plus a correction of its own."""

    def __init__(self, teacher_data: TeacherData, width: int, seed: int) -> None:
        super().__init__()
        self.teacher_data = teacher_data
        self.codes = token_codes(teacher_data)
        self.projection = self.add_weight(
            shape=(len(teacher_data.encoder.features), SLOTS, width),
            initializer=keras.initializers.RandomUniform(-0.1, 0.1, seed),
        )
        self.corrections = self.add_weight(shape=(len(self.codes), width), initializer="zeros")

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        smooth = tf.einsum("bfs,fsw->bfw", tf.gather(self.codes, tokens), self.projection)
        return smooth + 2 * tf.gather(self.corrections, tokens)

    def table(self) -> Floats:
        """Return every token's vector, including tokens that no training row had."""
        table: Floats = 2 * self.corrections.numpy()
        encoder = self.teacher_data.encoder
        for feature, span, projection in zip(
            encoder.features, encoder.spans, self.projection.numpy(), strict=True
        ):
            vectors, counts = table[span], self.teacher_data.counts[span]
            vectors += self.codes[span] @ projection
            # What was never seen counts as average, and so is no reason.
            vectors[counts == 0] = counts @ vectors / counts.sum()
            if isinstance(feature, NumberBins) and counts[BLANK + 1 :].any():
                bins, seen = vectors[BLANK + 1 :], np.flatnonzero(counts[BLANK + 1 :])
                for column in bins.T:
                    column[:] = np.interp(np.arange(len(bins)), seen, column[seen])
        return table


def train_student(
    teacher_data: TeacherData, blend: Blend, random: np.random.Generator
) -> keras.Sequential:
    tokens, log_odds = label_rows(teacher_data, blend, random)
    width, *layers = LARGE if blend.needs_large_student else SMALL
    embedding = SharedEmbedding(teacher_data, width, seed=int(random.integers(2**30)))
    head = build_head(layers, float(log_odds.mean()), random)
    inputs = keras.Input(tokens.shape[1:], dtype="int32")
    learner = keras.Model(inputs, through([embedding, *head], inputs))

    def loss(rows: tf.Tensor, taught: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(cross_entropy(tf.sigmoid(taught), learner(rows)[:, 0]))

    epochs = [shuffled_batches(len(tokens), BATCH_SIZE, random) for _ in range(EPOCHS)]
    batches = np.concatenate(epochs)[:MAX_STEPS]
    rate = keras.optimizers.schedules.CosineDecay(
        LEARNING_RATE / 10,
        decay_steps=0.95 * len(batches),
        warmup_target=LEARNING_RATE,
        warmup_steps=0.05 * len(batches),
    )
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.03, beta_2=0.99)
    compile_epoch(learner, optimizer, loss)(batches, tokens, log_odds)

    lookup = keras.layers.Embedding(teacher_data.encoder.size, width, weights=embedding.table())
    return keras.Sequential([inputs, lookup, *head, keras.layers.Activation("sigmoid")])


def build_head(
    sizes: list[int], mean_log_odds: float, random: np.random.Generator
) -> list[keras.Layer]:
    def dense(units: int, bias: float = 0) -> keras.Layer:
        return keras.layers.Dense(
            units,
            kernel_initializer=keras.initializers.GlorotUniform(int(random.integers(2**30))),
            bias_initializer=keras.initializers.Constant(bias),
        )

    layers = [keras.layers.Flatten()]
    for units in sizes:
        layers += [dense(units), keras.layers.Activation("relu")]
    return [*layers, dense(1, mean_log_odds)]


def label_rows(
    teacher_data: TeacherData, blend: Blend, random: np.random.Generator
) -> tuple[Tokens, Floats]:
    """Return the real rows and made-up ones, with the blend's log-odds for each."""
    rows, features = teacher_data.rows.tokens.shape
    made_up = min(MADE_UP_FOR_EACH_ROW * rows, MAX_MADE_UP_ROWS, MAX_MADE_UP_CELLS // features)
    plan = [(0.0, rows), *((share, made_up // len(SWAP_SHARES)) for share in SWAP_SHARES)]
    tokens, log_odds = [], []
    for share, count in plan:
        sources: NDArray[np.intp] = np.resize(random.permutation(rows), count)
        for part in np.array_split(sources, -(-count // LABELLING_BATCH_SIZE)):
            swapped = teacher_data.place(teacher_data.rows.tokens[part]).swapped(share, random)
            tokens.append(swapped.tokens)
            log_odds.append(blend.log_odds(swapped))
    return np.concatenate(tokens), np.concatenate(log_odds)
