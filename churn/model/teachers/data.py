"""The training rows as the teachers see them: every token placed on a scale from 0 to 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from churn.model.encoder import BLANK, Encoder, NumberBins, Tokens

FOLDS = 5
MAX_CELLS_FOR_EVERY_FOLD = 5_000_000
# Larger categories reach the teachers only as their churn rates.
SMALL_CATEGORY = 16
BLANK_POSITION = -0.1

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Rows:
    tokens: Tokens
    positions: Floats

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Rows":
        return Rows(self.tokens[chosen], self.positions[chosen])

    def swapped(self, share: float, random: np.random.Generator) -> "Rows":
        """Return a copy with this share of the values taken from other rows."""
        rows, features = self.tokens.shape
        cells = random.integers(rows * features, size=int(share * rows * features))
        donors = random.integers(rows, size=len(cells)) * features + cells % features
        copy = Rows(self.tokens.copy(), self.positions.copy())
        copy.tokens.put(cells, self.tokens.take(donors))
        copy.positions.put(cells, self.positions.take(donors))
        return copy


class TeacherData:
    """A number's position is its quantile, and a category's is the quantile of its churn rate."""

    def __init__(
        self,
        encoder: Encoder,
        tokens: Tokens,
        churned: NDArray[np.bool_],
        places: NDArray[np.float64],
    ) -> None:
        self.encoder = encoder
        self.churned = churned
        self.folds = (places * FOLDS).astype(np.int32)
        # Each teacher has a member for each of the first folds. Plenty of data needs fewer.
        self.members = FOLDS if tokens.size <= MAX_CELLS_FOR_EVERY_FOLD else 2
        self.validation_rows = np.flatnonzero(self.folds < self.members)
        self.counts = np.bincount(tokens.ravel(), minlength=encoder.size)
        self.position_of = np.empty(encoder.size, dtype=np.float32)
        self.rows = Rows(tokens, np.empty(tokens.shape, dtype=np.float32))
        for index, (feature, span) in enumerate(zip(encoder.features, encoder.spans, strict=True)):
            own, counts = tokens[:, index] - span.start, self.counts[span]
            if isinstance(feature, NumberBins):
                table = quantiles(
                    np.arange(feature.size), counts * (np.arange(feature.size) != BLANK)
                )
                table[BLANK] = BLANK_POSITION
                positions = table[own]
            else:
                table, positions = self._place_categories(own, counts)
            self.position_of[span] = table
            self.rows.positions[:, index] = positions

    def _place_categories(
        self, own: Tokens, counts: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        leavers = np.bincount(own[self.churned], minlength=len(counts))
        weight = prior_weight(leavers, counts)
        lifts = smoothed_lifts(leavers, counts, weight)
        if len(counts) <= SMALL_CATEGORY:
            table = quantiles(lifts, counts)
            return table, table[own]
        # A rate that included a row's own outcome would give that outcome away.
        unseen = np.empty(len(own))
        for fold in range(FOLDS):
            others = self.folds != fold
            unseen[~others] = smoothed_lifts(
                np.bincount(own[others & self.churned], minlength=len(counts)),
                np.bincount(own[others], minlength=len(counts)),
                weight,
            )[own[~others]]
        scale = np.sort(unseen)
        return np.searchsorted(scale, lifts) / len(own), np.searchsorted(scale, unseen) / len(own)

    def place(self, tokens: Tokens) -> Rows:
        return Rows(tokens, self.position_of[tokens])


def quantiles(
    keys: NDArray[np.float64] | NDArray[np.intp], counts: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return the share of rows below the middle of each token, in order of `keys`."""
    order = np.argsort(keys, kind="stable")
    shares = np.empty(len(keys))
    shares[order] = (np.cumsum(counts[order]) - counts[order] / 2) / max(counts.sum(), 1)
    return shares


def prior_weight(leavers: NDArray[np.intp], counts: NDArray[np.intp]) -> float:
    """Estimate how many rows a category needs before its own rate beats the overall one."""
    rate = leavers.sum() / counts.sum()
    seen = counts > 0
    chi_square = np.sum((leavers - rate * counts)[seen] ** 2 / counts[seen]) / (rate * (1 - rate))
    return float(max(counts.sum() / max(chi_square - seen.sum(), 1), 1))


def smoothed_lifts(
    leavers: NDArray[np.intp], counts: NDArray[np.intp], weight: float
) -> NDArray[np.float64]:
    rate = leavers.sum() / max(counts.sum(), 1)
    lifts: NDArray[np.float64] = (leavers - rate * counts) / (counts + weight)
    return lifts


RAMPS = 24
VALUE_SLOT = RAMPS
BLANK_SLOT = RAMPS + 1
SLOTS = RAMPS + 2


def token_codes(teacher_data: TeacherData) -> Floats:
    """Return a centred code for each token. A large category's is only its position."""
    codes = np.zeros((teacher_data.encoder.size, SLOTS), dtype=np.float32)
    for feature, span in zip(
        teacher_data.encoder.features, teacher_data.encoder.spans, strict=True
    ):
        counts, positions = teacher_data.counts[span], teacher_data.position_of[span]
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
