"""Exports a Keras network, with the gradients that explain it, as one ONNX graph.

A network is a `keras.Sequential` that ends in its output activation. Contributions are integrated
gradients of the log-odds, from the mean input of its first dense layer to the customer's.
"""

import logging
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churn.model.framework import keras, tf
from churn.model.reasons import REASONS

# isort: split
import tf2onnx  # It imports TensorFlow, so it has to follow the backend.

logging.getLogger("tf2onnx").setLevel(logging.ERROR)

# Two-point Gauss-Legendre quadrature of the path.
PATH_POINTS = (0.5 - 0.5 / 3**0.5, 0.5 + 0.5 / 3**0.5)
ROWS_IN_MEAN = 10_000


def keras_archive(network: keras.Sequential) -> bytes:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "network.keras"
        network.save(path)
        return path.read_bytes()


def onnx_graph(network: keras.Sequential, inputs: NDArray[Any], owners: Sequence[int]) -> bytes:
    """`inputs` are training rows; `owners` gives the feature behind each dense-layer input."""
    first = next(
        i for i, layer in enumerate(network.layers) if isinstance(layer, keras.layers.Dense)
    )
    front, (mix, *hidden, output) = network.layers[:first], network.layers[first:]
    sample = inputs[:: max(1, len(inputs) // ROWS_IN_MEAN)]
    mean = np.mean(through(front, sample), axis=0, keepdims=True, dtype=np.float64).astype("f")
    mixed_mean = mix(mean).numpy()
    features = max(owners) + 1
    shares = np.eye(features, dtype=np.float32)[list(owners)] / len(PATH_POINTS)

    def explain(rows: tf.Tensor) -> dict[str, tf.Tensor]:
        embedded = through(front, rows)
        mixed = mix(embedded)
        # The first dense layer is linear, so the path can start after it and cross it only once.
        path = [share * mixed + (1 - share) * mixed_mean for share in PATH_POINTS]
        slope = tf.add_n(tf.gradients([log_odds(through(hidden, point)) for point in path], path))
        contributions = (tf.gradients(mixed, embedded, slope)[0] * (embedded - mean)) @ shares
        leading, leaders = tf.math.top_k(contributions, min(REASONS, features))
        return {
            "probability": output(through(hidden, mixed))[:, -1],
            "contributions": contributions,
            "leaders": leaders,
            "leading_contributions": leading,
        }

    graph, _ = tf2onnx.convert.from_function(
        tf.function(explain, autograph=False),
        [tf.TensorSpec((None, inputs.shape[1]), inputs.dtype, name="inputs")],
        opset=18,
        custom_op_handlers={name: (convert_gradient, []) for name in SLOPES},
    )
    return bytes(graph.SerializeToString())


def through(layers: Sequence[keras.Layer], rows: Any) -> Any:
    return reduce(lambda values, layer: layer(values), layers, rows)


def log_odds(logits: tf.Tensor) -> tf.Tensor:
    """Take one logit for a sigmoid, or the two of a softmax."""
    return logits if logits.shape[-1] == 1 else logits @ tf.constant([[-1.0], [1.0]])


# tf2onnx has no rules for gradients. For each: which input is the activation's output, and the
# activation's slope in terms of that output.
SLOPES: dict[str, tuple[int, Callable[..., str]]] = {
    "ReluGrad": (1, lambda op, y: op("Cast", op("Greater", y, 0.0), to=1)),
    "EluGrad": (1, lambda op, y: op("Min", op("Add", y, 1.0), 1.0)),
    "TanhGrad": (0, lambda op, y: op("Sub", 1.0, op("Mul", y, y))),
    "SigmoidGrad": (0, lambda op, y: op("Mul", y, op("Sub", 1.0, y))),
}


def convert_gradient(graph: Any, node: Any, *_: object) -> None:
    def op(kind: str, *operands: str | float, **attributes: int) -> str:
        names = [name if isinstance(name, str) else constant(name) for name in operands]
        return str(graph.make_node(kind, names, attr=attributes).output[0])

    def constant(value: float) -> str:
        name = tf2onnx.utils.make_name("constant")
        return str(graph.make_const(name, np.array(value, dtype=np.float32)).output[0])

    place, slope = SLOPES[node.type]
    node.type, node.domain = "Mul", ""
    graph.replace_inputs(node, [node.input[1 - place], slope(op, node.input[place])])
