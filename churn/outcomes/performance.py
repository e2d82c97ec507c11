"""How the scores that were published came true."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from churn.extracts.cells import as_text
from churn.extracts.contract import Contract
from churn.extracts.text import fold
from churn.model.metrics import measure
from churn.outcomes.history import History, Keep
from churn.outcomes.ids import IdIndex, Ids, hash_ids
from churn.outcomes.snapshots import read_snapshot

MOST_SEGMENTS = 50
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
    keep: Keep | None = None,
) -> list[Performance]:
    """Judge one mature date's published scores: overall first, then by segment."""
    churned = history.left_within_horizon(as_of).among(ids)
    # An event that arrived late can show that a scored customer had already gone.
    judged = ~history.already_left(as_of).among(ids)
    if keep is not None:
        judged &= keep(as_of, ids)
    scores = np.asarray(probabilities, np.float64)

    def judge(segment: str | None, chosen: NDArray[np.bool_]) -> list[Performance]:
        if not chosen.any():
            return []
        found = measure(churned[chosen], scores[chosen])
        return [
            Performance(
                as_of,
                history.settings.horizon_days,
                segment,
                found.rows,
                int(churned[chosen].sum()),
                found.predicted_rate,
                found.actual_rate,
                found.auc,
                found.top_decile_lift,
                found.brier_score,
            )
        ]

    rows = judge(None, judged)
    if history.settings.segment and as_of in history.snapshots:
        names, codes = _segments(history, contract, as_of, ids)
        for code, name in enumerate(names):
            rows += judge(name, judged & (codes == code))
    return rows


def _segments(
    history: History, contract: Contract, as_of: date, ids: Ids
) -> tuple[list[str], NDArray[np.int32]]:
    """Return the segments' names, and each id's place among them."""
    column = str(history.settings.segment)
    hashes, parts = [], []
    for rows in read_snapshot(history.snapshots[as_of], contract, [column]):
        hashes.append(hash_ids(rows[contract.id]))
        parts.append(as_text(rows[column].combine_chunks()).dictionary_encode())
    found = IdIndex(np.concatenate(hashes)).find(hash_ids(ids))
    values = pa.chunked_array(parts).combine_chunks().take(pa.array(found, mask=found < 0))
    if values.null_count == len(values):
        return [], found
    spellings = [*values.dictionary.to_pylist(), BLANK]
    entries = pc.fill_null(values.indices, len(spellings) - 1).to_numpy()
    _, first, group = np.unique(
        [fold(s) for s in spellings], return_index=True, return_inverse=True
    )
    sizes = np.bincount(group[entries], minlength=len(first))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_SEGMENTS])
    place = np.full(len(first), len(largest), np.int32)
    place[largest] = np.arange(len(largest))
    return [*(spellings[i] for i in first[largest]), OTHER], place[group][entries]
