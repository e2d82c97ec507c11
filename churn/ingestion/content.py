"""Recognises an extract by its content, whatever its format and the order of its rows."""

import numpy as np

from churn.extracts.hashing import Hashes
from churn.settings.contract import CHURNED, FAULT

# One digest for each column, so that models with different columns can still compare extracts.
ContentHash = dict[str, int]


def content_of(hashes: dict[str, Hashes], id_column: str | None) -> ContentHash:
    owners = hashes.get(id_column or "", np.ones_like(hashes[FAULT]))
    return {name: int(np.dot(owners, cells)) for name, cells in hashes.items()}


def add_content(first: ContentHash, second: ContentHash) -> ContentHash:
    return {name: (first.get(name, 0) + digest) % 2**64 for name, digest in second.items()}


def same_rows(first: ContentHash, second: ContentHash) -> bool:
    """Whether the columns that both have are equal, and are more than the ids."""
    shared = (first.keys() & second.keys()) - {FAULT}
    return len(shared) > 1 and all(first[name] == second[name] for name in shared)


def same_delivery(first: ContentHash, second: ContentHash) -> bool:
    """Say whether the rows are the same, and both have a label or neither has."""
    return same_rows(first, second) and (CHURNED in first) == (CHURNED in second)
