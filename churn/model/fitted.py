"""A trained model: saves, loads, scores and explains. It never imports TensorFlow."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from unittest import mock

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from churn.model.encoder import Encoder, Tokens
from churn.model.plain_inputs import PlainInputs
from churn.model.reasons import REASONS, Reasons

# ONNX Runtime reports to Microsoft unless this is set while it is imported.
with mock.patch.dict(os.environ, ORT_DISABLE_TELEMETRY="1"):
    import onnxruntime

DESCRIPTION_FILE = "model.json"
KERAS_FILE = "network.keras"
ONNX_FILE = "network.onnx"

# Encoding is cheapest on many rows at once, and the network on few enough to stay in cache.
ENCODING_BATCH_CELLS = 2_000_000
SCORING_BATCH_SIZE = 1024
# Single precision would round a very sure score to a certainty.
MIN_PROBABILITY = 1e-6

TrainingCurves = dict[str, list[float]]


class Description(BaseModel):
    """Everything about a model but its network."""

    encoder: Encoder
    plain_inputs: PlainInputs | None = None
    history: TrainingCurves

    def encode(self, features: pa.Table) -> NDArray[Any]:
        """Return the network's inputs for these rows."""
        return self.network_inputs(features, self.encoder.encode(features))

    def network_inputs(self, features: pa.Table, tokens: Tokens) -> NDArray[Any]:
        if self.plain_inputs is None:
            return tokens
        return self.plain_inputs.encode(self.encoder, features, tokens)


@dataclass
class Model:
    """Scores with the ONNX export of its Keras network. Safe to share between threads."""

    description: Description
    keras_archive: bytes = field(repr=False)
    onnx_graph: bytes = field(repr=False)

    def __post_init__(self) -> None:
        options = onnxruntime.SessionOptions()
        # Callers score batches side by side, which beats splitting such small products.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            self.onnx_graph, options, providers=["CPUExecutionProvider"]
        )
        self._reasons = Reasons(self.description.encoder)

    def __reduce__(self) -> tuple[type[Self], tuple[Description, bytes, bytes]]:
        """Pickle the files' contents: ONNX Runtime's state can't go to another process."""
        return type(self), (self.description, self.keras_archive, self.onnx_graph)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            Description.model_validate_json((folder / DESCRIPTION_FILE).read_bytes()),
            (folder / KERAS_FILE).read_bytes(),
            (folder / ONNX_FILE).read_bytes(),
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DESCRIPTION_FILE).write_text(self.description.model_dump_json(), "utf-8")
        (folder / KERAS_FILE).write_bytes(self.keras_archive)
        (folder / ONNX_FILE).write_bytes(self.onnx_graph)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.description.encoder.features]

    @property
    def history(self) -> TrainingCurves:
        """loss, val_loss, accuracy and val_accuracy, by epoch."""
        return self.description.history

    def reason_texts(
        self, captions: dict[str, str], blanks: dict[str, str] | None = None
    ) -> list[str]:
        """Return the text of each reason code."""
        return self._reasons.texts(captions, blanks or {})

    def predict(self, features: pa.Table) -> NDArray[np.float32]:
        return self.score(features)[0]

    def score(self, features: pa.Table) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return each row's probability, and its reason codes, strongest first, padded with -1."""
        probability = np.empty(features.num_rows, dtype=np.float32)
        reasons = np.empty((features.num_rows, REASONS), dtype=np.int32)
        outputs = ["probability", "leaders", "leading_contributions"]
        for rows, tokens, (scored, leaders, contributions) in self._run(features, outputs):
            probability[rows] = scored.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            reasons[rows] = self._reasons.codes(tokens, leaders, contributions)
        return probability, reasons

    def contributions(self, features: pa.Table) -> NDArray[np.float32]:
        """Return how far each feature moves each row's log-odds from an average customer's."""
        contributions = np.empty((features.num_rows, len(self.feature_names)), dtype=np.float32)
        for rows, _, (part,) in self._run(features, ["contributions"]):
            contributions[rows] = part
        return contributions

    def _run(
        self, features: pa.Table, outputs: list[str]
    ) -> Iterator[tuple[slice, Tokens, list[NDArray[Any]]]]:
        plain = self.description.plain_inputs
        step = max(1, ENCODING_BATCH_CELLS // len(plain.owners if plain else self.feature_names))
        for start in range(0, features.num_rows, step):
            part = features.slice(start, step)
            tokens = self.description.encoder.encode(part)
            inputs = self.description.network_inputs(part, tokens)
            results = [
                self._session.run(outputs, {"inputs": inputs[at : at + SCORING_BATCH_SIZE].copy()})
                for at in range(0, len(inputs), SCORING_BATCH_SIZE)
            ]
            joined = [np.concatenate(pieces) for pieces in zip(*results, strict=True)]
            yield slice(start, start + step), tokens, joined
