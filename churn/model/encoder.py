"""Turns each feature's value into a token: the number of its bin or its category."""

from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from churn.extracts.cells import count_values
from churn.model.bands import band_edges, describe_band
from churn.text import match_key, merge_spellings

Tokens = NDArray[np.int32]

BLANK = 0
RARE = 1
MAX_BINS = 200
MAX_CATEGORIES = 20_000
# Rarer values teach nothing, and could single a customer out in a saved model.
MIN_ROWS_IN_CATEGORY = 5

# Every batch of an extract repeats much the same dictionary.
cached_match_key = lru_cache(maxsize=2**17)(match_key)


def read_numbers(column: pa.ChunkedArray) -> NDArray[np.float64]:
    """Return the values, with NaN for a blank."""
    return np.asarray(column.to_numpy(), dtype=np.float64)


class NumberBins(BaseModel):
    """Token 0 is a blank; token i + 1 holds the values over edge i - 1, up to edge i."""

    kind: Literal["number"] = "number"
    name: str
    edges: list[float]
    # The edges at which the wording of a reason changes.
    bands: list[float]

    @classmethod
    def learn(cls, name: str, column: pa.ChunkedArray) -> Self:
        values = read_numbers(column)
        values = np.sort(values[np.isfinite(values)])
        distinct = np.unique(values)
        if len(distinct) > MAX_BINS:
            # Bins narrow towards both ends, where a few customers often behave very differently.
            shares = (1 - np.cos(np.linspace(0, np.pi, MAX_BINS + 1)[1:-1])) / 2
            tops = np.unique(values[(shares * len(values)).astype(int)])
        else:
            tops = distinct
        above = np.searchsorted(distinct, tops, side="right")
        above = above[above < len(distinct)]
        bands = band_edges(values)
        edges = np.union1d(distinct[above - 1] / 2 + distinct[above] / 2, bands)
        return cls(name=name, edges=edges.tolist(), bands=bands)

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def encode(self, column: pa.ChunkedArray) -> Tokens:
        values = read_numbers(column)
        tokens = np.searchsorted(self.edges, values).astype(np.int32) + 1
        tokens[np.isnan(values)] = BLANK
        return tokens

    def phrases(self) -> list[str]:
        """Say, for each token, something that is true of every value in it."""
        limits = [-np.inf, *self.bands, np.inf]
        bands = [describe_band(low, high) for low, high in pairwise(limits)]
        return ["blank", *(bands[i] for i in np.searchsorted(self.bands, [*self.edges, np.inf]))]


class Categories(BaseModel):
    """Token 0 is a blank, token 1 any rare or unseen value, and the rest follow `values`."""

    kind: Literal["category"] = "category"
    name: str
    values: list[str]

    @classmethod
    def learn(cls, name: str, column: pa.ChunkedArray) -> Self:
        rows = merge_spellings(count_values(column.combine_chunks().drop_null()))
        common = [v for v, n in rows.most_common(MAX_CATEGORIES) if n >= MIN_ROWS_IN_CATEGORY]
        return cls(name=name, values=[value.strip() for value in sorted(common, key=match_key)])

    @property
    def size(self) -> int:
        return len(self.values) + 2

    @cached_property
    def token_of(self) -> dict[str, int]:
        return {match_key(value): token for token, value in enumerate(self.values, start=RARE + 1)}

    def encode(self, column: pa.ChunkedArray) -> Tokens:
        values = column.combine_chunks()
        entries = values.dictionary.to_pylist()
        known = self.token_of
        lookup = [
            BLANK if text is None else known.get(cached_match_key(text), RARE) for text in entries
        ]
        indices = values.indices.fill_null(len(entries)) if values.null_count else values.indices
        tokens: Tokens = np.array([*lookup, BLANK], dtype=np.int32).take(indices.to_numpy())
        return tokens

    def phrases(self) -> list[str]:
        return ["blank", "an uncommon value", *self.values]


class Encoder(BaseModel):
    """Numbers every feature's tokens in one sequence, so that one table can embed them all."""

    features: list[Annotated[NumberBins | Categories, Field(discriminator="kind")]]

    @classmethod
    def learn(cls, table: pa.Table) -> Self:
        features: list[NumberBins | Categories] = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            kind = Categories if pa.types.is_dictionary(column.type) else NumberBins
            features.append(kind.learn(name, column))
        return cls(features=features)

    @cached_property
    def spans(self) -> list[slice]:
        """Each feature's tokens."""
        ends = accumulate((feature.size for feature in self.features), initial=0)
        return [slice(start, end) for start, end in pairwise(ends)]

    @property
    def size(self) -> int:
        return sum(feature.size for feature in self.features)

    def encode(self, table: pa.Table) -> Tokens:
        """Return one token for each row and feature."""
        tokens = np.empty((len(self.features), table.num_rows), dtype=np.int32)
        for feature, span, row in zip(self.features, self.spans, tokens, strict=True):
            np.add(feature.encode(table[feature.name]), span.start, out=row)
        return tokens.T
