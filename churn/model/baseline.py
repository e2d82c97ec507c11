"""The logistic regression that a network has to be worth more than. It needs no TensorFlow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from churn.metrics import Probabilities, has_both_classes
from churn.model.encoder import BLANK, Encoder, NumberBins
from churn.model.examples import Examples, canonical_order
from churn.model.fitted import MIN_PROBABILITY, Description
from churn.model.level import shift_to_recent
from churn.model.plain_inputs import OneHot, PlainInputs
from churn.settings.model import ModelSettings

# A linear model has long stopped improving by then, and memory stays flat.
MAX_CELLS = 5_000_000
BATCH_CELLS = 5_000_000
MAX_CATEGORIES = 200


@dataclass(frozen=True)
class Baseline:
    description: Description
    weights: NDArray[np.float64]
    intercept: float

    def log_odds(self, features: pa.Table) -> NDArray[np.float64]:
        parts = [part @ self.weights for part in _inputs(self.description, features)]
        return np.concatenate(parts) + self.intercept


def fit_baseline(examples: Examples, recent: Sequence[Examples] = ()) -> Baseline:
    """Return the same regression for the same rows, in any order, at the level of `recent`."""
    sample = examples.sample(MAX_CELLS // examples.features.num_columns)
    encoder = Encoder.learn(sample.features)
    tokens = encoder.encode(sample.features)
    inputs = PlainInputs.learn(encoder, sample.features, tokens, ModelSettings(), MAX_CATEGORIES)
    inputs.one_hots += [
        OneHot(feature=index, tokens=[encoder.spans[index].start + BLANK])
        for index, feature in enumerate(encoder.features)
        if isinstance(feature, NumberBins) and sample.features[feature.name].null_count
    ]
    description = Description(encoder=encoder, plain_inputs=inputs, history={})
    if not has_both_classes(sample.churned):
        rate = np.clip(examples.churned.mean(), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return Baseline(description, np.zeros(len(inputs.owners)), float(logit(rate)))
    order = canonical_order(sample, tokens)
    parts = _inputs(description, sample.features.take(order))
    design = sparse.vstack([sparse.csr_matrix(part, dtype=np.float64) for part in parts])
    with threadpool_limits(1):
        solved = LogisticRegression(max_iter=1000).fit(design, sample.churned[order])
    fitted = Baseline(description, solved.coef_[0], float(solved.intercept_[0]))
    return replace(fitted, intercept=fitted.intercept + shift_to_recent(fitted.log_odds, recent))


def baseline_predictions(
    learnt: Examples, features: pa.Table, recent: Sequence[Examples] = ()
) -> Probabilities:
    """Fit on the examples, and return a probability for each row of the features."""
    return np.asarray(expit(fit_baseline(learnt, recent).log_odds(features)))


def _inputs(description: Description, features: pa.Table) -> Iterator[NDArray[np.float32]]:
    assert description.plain_inputs is not None
    step = max(1, BATCH_CELLS // len(description.plain_inputs.owners))
    for start in range(0, len(features), step):
        yield description.encode(features.slice(start, step))
