"""The fixed table of reasons that a model can give."""

import numpy as np
from numpy.typing import NDArray

from churn.model.encoder import Encoder, Tokens

REASONS = 3
NO_REASON = -1
# In log-odds. Anything smaller is rounding noise, not something to tell a customer.
MIN_CONTRIBUTION = 1e-3


class Reasons:
    """Gives one code to all the tokens of a feature that read the same."""

    def __init__(self, encoder: Encoder) -> None:
        codes: dict[tuple[str, str], int] = {}
        code_of_token = [
            codes.setdefault((feature.name, phrase), len(codes))
            for feature in encoder.features
            for phrase in feature.phrases()
        ]
        self._code_of_token = np.array(code_of_token, dtype=np.int32)
        self._phrases = list(codes)

    def texts(self, captions: dict[str, str], blanks: dict[str, str]) -> list[str]:
        """Return each code's text. `blanks` has other words for "is blank", by feature."""
        endings = {(name, "blank"): words for name, words in blanks.items()}
        return [
            f"{captions.get(name, name)} {endings.get((name, phrase), f'is {phrase}')}"
            for name, phrase in self._phrases
        ]

    def codes(
        self, tokens: Tokens, leaders: NDArray[np.int32], contributions: NDArray[np.float32]
    ) -> NDArray[np.int32]:
        """Code each row's leading features, where they raise the risk."""
        codes = np.full((len(tokens), REASONS), NO_REASON, dtype=np.int32)
        leading = self._code_of_token.take(np.take_along_axis(tokens, leaders, axis=1))
        # A model with fewer than three features has fewer leaders.
        np.copyto(codes[:, : leaders.shape[1]], leading, where=contributions > MIN_CONTRIBUTION)
        return codes
