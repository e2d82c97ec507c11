"""Looks up batch after batch of ids in one large set, which Arrow would rebuild for each."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.extracts.hashing import Hashes, hash_columns

Ids: TypeAlias = pa.Array | pa.ChunkedArray
Mask = NDArray[np.bool_]
# Marks the erased among some ids. It is asked under the writer's lock, so it misses no erasure.
IsErased = Callable[[Ids], Mask]

ID_BATCH_SIZE = 32_768
LOOKUP_BATCH_SIZE = 500_000


def nobody(ids: Ids) -> Mask:
    return np.zeros(len(ids), np.bool_)


def hash_ids(ids: Ids) -> Hashes:
    hashes = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), ID_BATCH_SIZE):
        part = pa.table({"id": ids.slice(start, ID_BATCH_SIZE).cast(pa.string())})
        hashes[start : start + ID_BATCH_SIZE] = hash_columns(part)["id"]
    return hashes


class IdIndex:
    """Finds ids by their 64-bit hashes. Safe to share between threads."""

    def __init__(self, hashes: Hashes) -> None:
        self._order = np.argsort(hashes).astype(np.int32)
        self._sorted = hashes[self._order]

    def find(self, wanted: Hashes) -> NDArray[np.int32]:
        """Return where each hash was among those given at the start, or -1."""
        found = np.full(len(wanted), -1, np.int32)
        if len(self._sorted):
            # Searching in order keeps the index in the processor's cache.
            order = np.argsort(wanted)
            ordered = wanted[order]
            at = np.searchsorted(self._sorted, ordered).clip(max=len(self._sorted) - 1)
            hit = self._sorted[at] == ordered
            found[order[hit]] = self._order[at[hit]]
        return found

    def find_ids(self, ids: Ids) -> NDArray[np.int32]:
        """Like `find`, a part at a time, so that ten million ids need little memory."""
        parts = (
            ids.slice(start, LOOKUP_BATCH_SIZE)
            for start in range(0, len(ids) + 1, LOOKUP_BATCH_SIZE)
        )
        return np.concatenate([self.find(hash_ids(part)) for part in parts])

    def repeats(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return pairs of positions that hold the same hash, enough to link every repeat."""
        at = np.flatnonzero(self._sorted[1:] == self._sorted[:-1])
        return self._order[at], self._order[at + 1]
