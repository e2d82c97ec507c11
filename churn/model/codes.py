"""Fixed codes for tokens, through which a network shares what it learns between close values."""

import numpy as np
from numpy.typing import NDArray

from churn.model.encoder import BLANK, NumberBins
from churn.model.lessons import SMALL_CATEGORY, Floats, Lessons

RAMPS = 24
VALUE_SLOT = RAMPS
BLANK_SLOT = RAMPS + 1
SLOTS = RAMPS + 2


def token_codes(lessons: Lessons) -> Floats:
    """Return a centred code for each token. A large category's is only its position."""
    codes = np.zeros((lessons.encoder.size, SLOTS), dtype=np.float32)
    for feature, span in zip(lessons.encoder.features, lessons.encoder.spans, strict=True):
        counts, positions = lessons.counts[span], lessons.position_of[span]
        if isinstance(feature, NumberBins):
            if counts[1:].any() and feature.edges:
                codes[span][1:] = number_codes(feature, counts[1:], positions[1:])
            codes[span][BLANK, BLANK_SLOT] = counts[BLANK] > 0
        elif feature.size <= SMALL_CATEGORY:
            codes[span, : feature.size] = np.eye(feature.size) - counts / counts.sum()
        else:
            codes[span, VALUE_SLOT] = 2 * positions - 1
    return codes


def number_codes(feature: NumberBins, counts: NDArray[np.intp], positions: Floats) -> Floats:
    """Encode piecewise-linearly over quantiles, and keep the value too, for sums and ratios."""
    codes = np.zeros((len(counts), SLOTS), dtype=np.float32)
    shares = counts / counts.sum()
    knots = np.unique(
        positions[np.searchsorted(shares.cumsum(), np.linspace(1e-9, 1 - 1e-9, RAMPS + 1))]
    )
    codes[:, : len(knots) - 1] = np.clip((positions[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    edges = np.array(feature.edges) / max(np.abs(feature.edges).max(), 1e-300)
    values = np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])
    values -= shares @ values
    codes[:, VALUE_SLOT] = np.clip(values / (np.sqrt(shares @ values**2) + 1e-30), -4, 4)
    codes -= shares @ codes
    return codes
