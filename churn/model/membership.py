"""Recognises the customers that a model was fitted on, without keeping their ids."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from churn.model.examples import FOLDS, Examples, hash_content
from churn.settings.contract import Contract

# A multiple of the number of folds, so that no held-out customer shares a bit with a fitted one.
BITS_PER_CUSTOMER = 4 * FOLDS
FALSE_MATCHES = 1 / BITS_PER_CUSTOMER


@dataclass(frozen=True)
class Sketch:
    """A Bloom filter with one hash. It misses no member, and matches 5% of everyone else."""

    bits: NDArray[np.bool_]

    @classmethod
    def of(cls, hashes: NDArray[np.uint64]) -> Self:
        # Whole bytes, because it is stored packed.
        bits = np.zeros(8 * BITS_PER_CUSTOMER * (len(hashes) // 8 + 1), np.bool_)
        bits[hashes % len(bits)] = True
        return cls(bits)

    def members(self, hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Mark the possible members; none, if no more match than strangers would by chance."""
        matches = self.bits[hashes % len(self.bits)]
        distinct = np.unique(hashes)
        by_chance = len(distinct) * self.bits.mean()
        if self.bits[distinct % len(self.bits)].sum() <= by_chance + 3.5 * np.sqrt(by_chance):
            return np.zeros_like(matches)
        return matches


def membership_keys(examples: Examples, contract: Contract) -> dict[str, NDArray[np.uint64]]:
    """Return each way to recognise these rows, best first. Pass only the model's own columns."""
    by_content = {"content": hash_content(examples.features, contract)}
    return {"id": examples.customers, **by_content} if examples.has_ids else by_content
