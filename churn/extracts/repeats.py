"""Rows that share an id: exact repeats count once, and rows that disagree can't be trusted."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churn.extracts.hashing import hash_columns, hash_rows
from churn.extracts.ordering import RowIndexes, sort_ids
from churn.settings.contract import FAULT, Contract

REPEAT = "the row repeats an earlier one exactly"
CONFLICT = "the id is repeated on conflicting rows"


@dataclass(frozen=True)
class Repeats:
    """Positions of rows, counted from the start of the extract."""

    by_id: RowIndexes  # every row, in the order of the ids
    exact: RowIndexes  # all but the first of identical rows
    conflicting: RowIndexes
    sharing_an_id: int


def find_repeats(ids: pa.Array, row_hashes: pa.ChunkedArray) -> Repeats:
    """Sort the rows by id, which the database load wants anyway, and compare neighbours."""
    by_id, later = sort_ids(ids)
    if not len(later):
        return Repeats(by_id, later, later, 0)
    hashes = row_hashes.to_numpy()
    starts_group = np.diff(later.astype(np.int64), prepend=-1) != 1
    group = np.cumsum(starts_group) - 1
    first = later[starts_group] - 1
    differs = hashes[by_id[later]] != hashes[by_id[later - 1]]
    disagrees = np.bincount(group, differs, len(first)) > 0
    return Repeats(
        by_id=by_id,
        exact=by_id[later[~disagrees[group]]],
        conflicting=by_id[np.concatenate([first[disagrees], later[disagrees[group]]])],
        sharing_an_id=len(first) + len(later),
    )


def usable_rows(rows: pa.Table, contract: Contract) -> pa.Table:
    """Drop faulty rows and conflicting ids, and keep exact repeats once."""
    usable = rows[FAULT].is_null().to_numpy().copy()
    if contract.id in rows.column_names and rows.num_rows:
        hashes = pa.chunked_array([hash_rows(hash_columns(rows))])
        repeats = find_repeats(rows[contract.id].combine_chunks(), hashes)
        usable[repeats.exact] = usable[repeats.conflicting] = False
    return rows.filter(usable)
