"""Hashes of typed values that are the same in every run, batch and file format."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.settings.contract import SOURCE_ROW
from churn.text import match_key

Hashes = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def hash_columns(rows: pa.Table) -> dict[str, Hashes]:
    """Return a hash for each cell. Categories that fold to the same text hash alike."""
    names = sorted(set(rows.column_names) - {SOURCE_ROW})
    return {name: _hash_cells(rows[name].combine_chunks()) for name in names}


def hash_rows(columns: dict[str, Hashes]) -> Hashes:
    first, *others = columns.values()
    combined = first.copy()
    for hashes in others:
        combined *= _ODD
        combined += hashes
    return combined


def _hash_cells(cells: pa.Array) -> Hashes:
    if pa.types.is_dictionary(cells.type):
        digests = [
            blake2b(match_key(text).encode(), digest_size=8).digest()
            for text in [*cells.dictionary.to_pylist(), ""]
        ]
        codes = cells.indices.fill_null(len(cells.dictionary)).to_numpy()
        hashes: Hashes = np.frombuffer(b"".join(digests), np.uint64).take(codes)
        return hashes
    if pa.types.is_string(cells.type):
        return _hash_ids(cells)
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.int32())
    # Adding zero makes -0.0 and 0.0 one value.
    numbers = cells.cast(pa.float64()).fill_null(np.inf).to_numpy() + 0.0
    return _mix(numbers.view(np.uint64))


def _hash_ids(ids: pa.Array) -> Hashes:
    """Hash the bytes in place: making a Python string of each id would cost five times as much."""
    # The appended byte keeps blank ids from being empty stretches, which reduceat can't sum.
    ended = pc.binary_join_element_wise(ids.fill_null(""), "", "\n")
    offsets = np.frombuffer(ended.buffers()[1], np.int32, len(ended) + 1)
    text = np.frombuffer(ended.buffers()[2], np.uint8, offsets[-1])
    lengths = np.diff(offsets)
    places = np.arange(len(text), dtype=np.int32) - np.repeat(offsets[:-1], lengths)
    weights = _mix(np.arange(lengths.max(initial=0), dtype=np.uint64))
    return _mix(np.add.reduceat(weights.take(places) * text, offsets[:-1]))


def _mix(values: Hashes) -> Hashes:
    mixed = values + _ODD
    for _ in range(2):
        mixed ^= mixed >> np.uint64(31)
        mixed *= _ODD
    mixed ^= mixed >> np.uint64(31)
    return mixed
