"""Sorts millions of ids.

One sort of them all waits on memory at every comparison. Dealing them into groups by their first
bytes, and sorting each group while it is in the processor's cache, is several times as quick.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

RowIndexes = NDArray[np.uint32]

ID_BATCH_SIZE = 32_768
LEADING_BYTES = 4


def sort_ids(ids: pa.Array) -> tuple[RowIndexes, RowIndexes]:
    """Return the rows in the byte order of their ids, and the places where an id comes again.

    Rows with one id keep their order. Blank ids can come anywhere.
    """
    extremes = pc.min_max(ids).as_py().values()
    shared = len(commonprefix([(each or "").encode() for each in extremes]))  # noqa: RUF071
    # The row goes in the key's low half, so that a plain sort does the work of a stable argsort.
    keys = np.arange(len(ids), dtype=np.uint64)
    starts = range(0, len(ids), ID_BATCH_SIZE)

    def add_leading_bytes(start: int) -> None:
        part = ids.slice(start, ID_BATCH_SIZE).fill_null("").cast(pa.binary())
        leading = pc.binary_slice(part, shared, shared + LEADING_BYTES).view(pa.string())
        padded = pc.ascii_rpad(leading, LEADING_BYTES, "\0").buffers()[2]
        high = np.frombuffer(padded, ">u4", len(part)).astype(np.uint64) << np.uint64(32)
        keys[start : start + len(part)] |= high

    def sort_group(limits: tuple[int, int]) -> RowIndexes:
        rows = order[slice(*limits)]
        group = ids.take(rows)
        within = pc.sort_indices(group)
        rows[:], group = rows[within.to_numpy()], group.take(within)
        again = pc.indices_nonzero(pc.equal(group[1:], group[:-1])).to_numpy()
        return np.asarray(again + limits[0] + 1, np.uint32)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(add_leading_bytes, starts))
        keys.sort()
        cuts = np.searchsorted(keys, keys[::ID_BATCH_SIZE] >> np.uint64(32) << np.uint64(32))
        order = keys.astype(np.uint32)
        repeated = pool.map(sort_group, pairwise([*np.unique(cuts).tolist(), len(ids)]))
        return order, np.concatenate([np.empty(0, np.uint32), *repeated])
