"""How the scores that were published came true."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from churn.extracts.cells import as_text
from churn.extracts.id_index import IdIndex, Ids, Mask, hash_ids
from churn.metrics import auc_and_lift, brier_score, has_both_classes
from churn.outcomes.cohorts import copies_of
from churn.outcomes.history import History, RowWeights
from churn.settings.contract import Contract
from churn.snapshots.files import on_disk, read_snapshot
from churn.text import match_key

MAX_SEGMENTS = 50
BLANK, OTHER = "(blank)", "(other)"


@dataclass(frozen=True)
class Performance:
    """One date's figures. The ranking ones are None where nobody left, or everybody did."""

    as_of_date: date
    horizon_days: int
    # None for all customers together.
    segment: str | None
    customers: int
    leavers: int
    predicted_rate: float
    actual_rate: float
    auc: float | None
    top_decile_lift: float | None
    brier_score: float


def realised_performance(
    history: History,
    contract: Contract,
    as_of: date,
    ids: Ids,
    probabilities: ArrayLike,
    row_weights: RowWeights | None = None,
) -> list[Performance]:
    """Judge one mature date's published scores: overall first, then by segment."""
    churned = history.left_within_horizon(as_of).among(ids)
    # An event that arrived late can show that a scored customer had already gone.
    judged = ~history.already_left(as_of).among(ids)
    copies = np.ones(len(ids), np.int32)
    if row_weights is not None:
        weights = row_weights(as_of, ids)
        unusual = np.flatnonzero(weights != 1)
        copies[unusual] = copies_of(ids.take(unusual), as_of, lambda *_: weights[unusual])
        judged &= copies > 0
    scores = np.asarray(probabilities)

    def measure(name: str | None, chosen: Mask) -> Performance:
        predicted, left = (np.repeat(each[chosen], copies[chosen]) for each in (scores, churned))
        return _measure(as_of, history.settings.horizon_days, name, predicted, left)

    def groups() -> Iterator[tuple[str | None, Mask]]:
        yield None, judged
        if history.settings.segment and as_of in on_disk(history.snapshots):
            names, codes = _segments(history, contract, as_of, ids)
            yield from ((name, judged & (codes == code)) for code, name in enumerate(names))

    return [measure(name, chosen) for name, chosen in groups() if chosen.any()]


def _measure(
    as_of: date, horizon_days: int, segment: str | None, scores: NDArray[Any], churned: Mask
) -> Performance:
    auc, lift = auc_and_lift(churned, scores) if has_both_classes(churned) else (None, None)
    return Performance(
        as_of,
        horizon_days,
        segment,
        customers=len(scores),
        leavers=int(churned.sum()),
        predicted_rate=float(scores.mean(dtype=np.float64)),
        actual_rate=float(churned.mean()),
        auc=auc,
        top_decile_lift=lift,
        brier_score=brier_score(churned, scores),
    )


def _segments(
    history: History, contract: Contract, as_of: date, ids: Ids
) -> tuple[list[str], NDArray[np.int32]]:
    """Return the segments' names, and each id's place among them."""
    column = str(history.settings.segment)
    hashes, parts = [], []
    for rows in read_snapshot(history.snapshots[as_of], contract, [column]):
        hashes.append(hash_ids(rows[contract.id]))
        parts.append(as_text(rows[column].combine_chunks()).dictionary_encode())
    index = IdIndex(np.concatenate(hashes))
    hashes.clear()
    found = index.find_ids(ids)
    values = pa.chunked_array(parts).combine_chunks().take(pa.array(found, mask=found < 0))
    if values.null_count == len(values):
        return [], found
    spellings = [*values.dictionary.to_pylist(), BLANK]
    entries = pc.fill_null(values.indices, len(spellings) - 1).to_numpy()
    _, first, group = np.unique(
        [match_key(s) for s in spellings], return_index=True, return_inverse=True
    )
    sizes = np.bincount(group[entries], minlength=len(first))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_SEGMENTS])
    place = np.full(len(first), len(largest), np.int32)
    place[largest] = np.arange(len(largest))
    return [*(spellings[i] for i in first[largest]), OTHER], place[group][entries]
