"""Labelled customers, ready for a model.

The hashes here are a stored format: they decide whom every saved twin has never seen. So they stay
apart from those of `extracts.hashing`, on which erased.json depends.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.features.feature_set import FeatureSet
from churn.model.encoder import Tokens
from churn.settings.contract import CHURNED, Contract
from churn.text import match_key

FOLDS = 5
# Of leavers, and of stayers: one for each fold, on average.
MIN_OF_A_CLASS = 5


@dataclass(frozen=True)
class Examples:
    """Features (float64 or dictionary columns), outcomes, and whose row each one is."""

    features: pa.Table
    churned: NDArray[np.bool_]
    # A stable hash of each row's id. Every split is made on it, so no customer straddles one.
    customers: NDArray[np.uint64]
    # Without ids, `customers` hashes each row's content instead.
    has_ids: bool = True

    def __len__(self) -> int:
        return len(self.churned)

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            features=self.features.filter(chosen),
            churned=self.churned[chosen],
            customers=self.customers[chosen],
        )

    def select(self, names: list[str]) -> Self:
        return replace(self, features=self.features.select(names))

    def sample(self, rows: int) -> Self:
        """Return about this many rows, of the same customers whatever the rows' order."""
        if len(self) <= rows:
            return self
        return self.where(self.customers <= np.partition(self.customers, rows - 1)[rows - 1])


@dataclass(frozen=True)
class Split:
    """What the served model learns from, what its twin learns from, and what judges the twin."""

    served: Examples
    twin: Examples
    judged: Examples


def labelled_examples(rows: pa.Table, feature_set: FeatureSet, as_of: date | None) -> Examples:
    """Turn typed rows, each with a known outcome, into examples."""
    contract, churned = feature_set.contract, rows[CHURNED].to_numpy().astype(np.bool_)
    require_both_classes(churned, MIN_OF_A_CLASS, f'The label "{contract.label}"')
    if not contract.features:
        raise ChurnError(
            "Every column is left out, so there is nothing to learn from.",
            "Add keep = true under the columns that the model should use, in churn.toml.",
        )
    features = feature_set.as_of(as_of).build(rows)
    if contract.id in rows.column_names and rows[contract.id].null_count < len(rows):
        return Examples(features, churned, hash_customers(rows[contract.id]))
    return Examples(features, churned, hash_content(features, contract), has_ids=False)


def require_both_classes(churned: NDArray[np.bool_], fewest: int, subject: str) -> None:
    leavers = int(churned.sum())
    stayers = len(churned) - leavers
    counts = f"{leavers:,} leavers and {stayers:,} stayers"
    if min(leavers, stayers) == 0:
        raise ChurnError(
            f"{subject} has only one class: {counts}.",
            "Use data with customers who left and customers who stayed, and check that "
            "positive in churn.toml is the value that means a customer left.",
        )
    if min(leavers, stayers) < fewest:
        raise ChurnError(
            f"{subject} has {counts}: too few to learn from and judge.",
            f"Use more customers or a longer period, to get at least {fewest} of each.",
        )


def split_by_customer(examples: Examples) -> Split:
    """Hold out the same fifth of the customers every week."""
    judged = examples.customers % FOLDS == 0
    return Split(served=examples, twin=examples.where(~judged), judged=examples.where(judged))


def canonical_order(examples: Examples, tokens: Tokens) -> NDArray[np.intp]:
    """Order rows by customer, and one customer's rows by what they hold."""
    content = examples.churned.astype(np.uint64)
    for column in tokens.T:
        content = content * np.uint64(1_000_003) + column.astype(np.uint64)
    return np.lexsort((content, examples.customers))


def split_digest(split: Split) -> str:
    """Identify a split's content, whatever the order of its rows and columns."""
    digest = hashlib.sha256()
    for part in (split.served, split.twin, split.judged):
        digest.update(json.dumps([len(part), sorted(part.features.column_names)]).encode())
        rows = _mix(_mix(_hash_rows(part.features), part.customers), part.churned.astype(np.uint64))
        digest.update(np.sort(rows).tobytes())
    return digest.hexdigest()


def hash_customers(ids: pa.Array | pa.ChunkedArray) -> NDArray[np.uint64]:
    """Hash ids the same way in every run, so that a held-out customer stays held out."""
    hashes: NDArray[np.uint64] = pd.util.hash_array(
        ids.to_numpy(zero_copy_only=False), hash_key="churn-customers.", categorize=False
    )
    return hashes


def hash_content(features: pa.Table, contract: Contract) -> NDArray[np.uint64]:
    """Hash each row's features, for a table with no ids."""
    # A date's feature moves with the as-of date, and would move its row to another fold.
    # So do features derived from earlier snapshots, which the contract doesn't name.
    undated = {name for name, column in contract.columns.items() if column.type != "date"}
    steady = [name for name in features.column_names if name in undated]
    return _hash_rows(features.select(steady) if steady else features)


def _hash_rows(features: pa.Table) -> NDArray[np.uint64]:
    hashes = np.zeros(len(features), np.uint64)
    for name in sorted(features.column_names):
        hashes = _mix(hashes, _hash_values(features[name].combine_chunks()))
    return hashes


def _hash_values(column: pa.Array) -> NDArray[np.uint64]:
    if pa.types.is_dictionary(column.type):
        spellings = [match_key(value or "") for value in column.dictionary.to_pylist()]
        hashes = hash_customers(pa.array([*spellings, ""]))
        codes = pc.fill_null(column.indices.cast(pa.int64()), len(spellings)).to_numpy()
        return np.asarray(hashes[codes])
    # Adding zero turns -0.0 into 0.0.
    numbers = column.to_numpy(zero_copy_only=False) + 0.0
    return np.asarray(pd.util.hash_array(np.where(np.isnan(numbers), np.inf, numbers)))


def _mix(hashes: NDArray[np.uint64], more: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.asarray(pd.util.hash_array(hashes * np.uint64(1_000_003) + more))
