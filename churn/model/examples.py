"""Labelled customers, ready for a model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class Examples:
    """Features (float64 or dictionary columns), outcomes, and whose row each one is."""

    features: pa.Table
    churned: NDArray[np.bool_]
    # A stable hash of each row's id. Every split is made on it, so no customer straddles one.
    customers: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.churned)

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(self.features.filter(chosen), self.churned[chosen], self.customers[chosen])


@dataclass(frozen=True)
class Split:
    """What the served model learns from, what its twin learns from, and what judges the twin."""

    served: Examples
    twin: Examples
    judged: Examples


def hash_customers(ids: pa.Array | pa.ChunkedArray) -> NDArray[np.uint64]:
    """Hash ids the same way in every run, so that a held-out customer stays held out."""
    hashes: NDArray[np.uint64] = pd.util.hash_array(
        ids.to_numpy(zero_copy_only=False), hash_key="churn-customers.", categorize=False
    )
    return hashes
