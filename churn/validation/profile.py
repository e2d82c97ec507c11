"""How each feature's values are spread, in the training data and in a night's extract."""

from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

from churn.extracts.cells import count_values
from churn.text import match_key, merge_spellings

NUMBER_BINS = 10
CATEGORY_BINS = 20


class FeatureStats(BaseModel):
    """One feature in some rows. A category counts as its place in the order of frequency."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    counts: list[int]  # one for each bin, and then the blanks
    low: float = inf
    high: float = -inf
    unseen: int = 0  # well beyond the training range, or a new category
    nonzero: int = 0
    log_sum: float = 0
    log_squares: float = 0

    @property
    def rows(self) -> int:
        return sum(self.counts)

    @property
    def filled(self) -> int:
        return sum(self.counts[:-1])

    def __add__(self, other: Self) -> Self:
        summed = ("unseen", "nonzero", "log_sum", "log_squares")
        return type(self)(
            counts=[a + b for a, b in zip(self.counts, other.counts, strict=True)],
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            **{name: getattr(self, name) + getattr(other, name) for name in summed},
        )


Profile = dict[str, FeatureStats]


class Bins(BaseModel):
    """The bins of one feature, fixed by the training data."""

    edges: list[float]
    low: float
    high: float
    categories: list[str] | None = None
    commonest_share: float
    # The share of values seen only once: how many new ones an honest extract should bring.
    single_share: float

    @cached_property
    def places(self) -> dict[str, int]:
        return {category: place for place, category in enumerate(self.categories or [])}

    def measure(self, cells: pa.Array) -> FeatureStats:
        filled = cells.drop_null()
        if self.categories is None:
            values, weights = filled.to_numpy(), None
        else:
            counted = count_values(filled)
            values = np.array([self.places.get(match_key(v), len(self.places)) for v in counted])
            weights = np.array(list(counted.values()))

        def count(chosen: NDArray[np.bool_]) -> int:
            return int(np.count_nonzero(chosen) if weights is None else weights[chosen].sum())

        # Tenure and totals outgrow any training data by a little.
        slack = (self.high - self.low) / 4 if weights is None else 0
        below = [0, *(count(values < edge) for edge in self.edges), len(filled)]
        logs = np.log(np.abs(values[values != 0])) if weights is None else np.zeros(0)
        return FeatureStats(
            counts=[*np.diff(below).tolist(), cells.null_count],
            low=values.min() if len(values) else inf,
            high=values.max() if len(values) else -inf,
            unseen=count((values < self.low - slack) | (values > self.high + slack)),
            nonzero=len(logs),
            log_sum=logs.sum(),
            log_squares=np.square(logs).sum(),
        )


class TrainingReference(BaseModel):
    """The training data as the gate remembers it. It is stored with the model."""

    scales: dict[str, Bins]
    everyone: Profile
    stayers: Profile

    def measure(self, features: pa.Table) -> Profile:
        return _measure(self.scales, features)

    def nearest(self, profile: Profile) -> Profile:
        """Return the training profile nearer to this one: of everyone, or of the stayers alone."""
        return min(
            (self.everyone, self.stayers),
            key=lambda known: sum(psi(known[n].counts, profile[n].counts) for n in profile),
        )


def describe_training(features: pa.Table, churned: NDArray[np.bool_]) -> TrainingReference:
    scales = {name: _scale(features[name].combine_chunks()) for name in features.column_names}
    return TrainingReference(
        scales=scales,
        everyone=_measure(scales, features),
        stayers=_measure(scales, features.filter(~churned)),
    )


def add_profiles(first: Profile, second: Profile) -> Profile:
    return {name: first[name] + second[name] for name in second} if first else second


def psi(before: ArrayLike, after: ArrayLike) -> float:
    """Return the population stability index of two histograms."""
    counts = np.array([before, after], dtype=float)
    counts = counts[:, counts.sum(axis=0) > 0]
    pooled = (counts / counts.sum(axis=1, keepdims=True).clip(1)).mean(axis=0)
    # A few borrowed rows keep an empty bin from counting as an infinite change.
    counts += pooled * len(pooled) / 2
    old, new = counts / counts.sum(axis=1, keepdims=True)
    return float(((new - old) * np.log(new / old)).sum())


def psi_by_chance(before: ArrayLike, after: ArrayLike) -> float:
    """Return an index that two samples of one population hardly ever exceed."""
    counts = np.array([before, after])
    bins = np.count_nonzero(counts.sum(axis=0))
    return float((bins + 5 * np.sqrt(2 * bins)) * (1 / counts.sum(axis=1).clip(1)).sum())


def _measure(scales: dict[str, Bins], features: pa.Table) -> Profile:
    return {name: scale.measure(features[name].combine_chunks()) for name, scale in scales.items()}


def _scale(cells: pa.Array) -> Bins:
    filled = cells.drop_null()
    shape: dict[str, Any] = {"edges": [], "low": 0, "high": 0}
    if pa.types.is_dictionary(cells.type):
        folded = {match_key(v): n for v, n in merge_spellings(count_values(filled)).items()}
        categories = sorted(folded, key=lambda category: (-folded[category], category))
        counts = np.array(list(folded.values()), dtype=np.int64)
        edges = list(range(1, min(len(categories), CATEGORY_BINS) + 1))
        shape |= {"edges": edges, "high": len(categories) - 1, "categories": categories}
    else:
        numbers = filled.to_numpy()
        distinct, counts = np.unique(numbers, return_counts=True)
        if len(numbers):
            tops = np.quantile(numbers, np.arange(1, NUMBER_BINS) / NUMBER_BINS, method="lower")
            # Just above each value, so that a common one, such as zero, gets a bin to itself.
            edges = np.nextafter(np.unique(tops), inf).tolist()
            shape = {"edges": edges, "low": distinct[0], "high": distinct[-1]}
    return Bins(
        **shape,
        commonest_share=counts.max() / len(filled) if len(filled) else 1,
        single_share=np.count_nonzero(counts == 1) / max(len(filled), 1),
    )
