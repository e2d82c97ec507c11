"""Ranks a night's scores, and lays them out in the order that the database loads fastest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.extracts.ordering import RowIndexes
from churn.model.champion import REASON_COLUMNS
from churn.retention.selection import VALUE
from churn.scoring.passthrough_columns import CARRIED
from churn.validation.against_last_run import SCORE_EDGES
from churn.validation.row_counts import RowCounts, find_row_reasons

BATCH_ROWS = 131_072
SAMPLED_IDS = 1000
HISTOGRAM_EDGES = np.linspace(0, 1, 21)[1:-1]


@dataclass(frozen=True)
class Ranking:
    row_counts: RowCounts
    scores: Path  # Arrow files
    unscored: Path
    reason_codes: list[int]
    score_counts: list[int]
    histogram: list[int]
    mean_probability: float
    sampled_ids: list[str]


def rank_scores(results_file: Path, first_reason: int | None) -> Ranking:
    """Rank the scored rows, those with this reason first. One column is held at a time."""

    def mapped() -> pa.Table:
        """Map the file. Only the pages that are touched take memory, until it is dropped."""
        return pa.ipc.open_file(pa.memory_map(str(results_file))).read_all()

    def in_order(name: str) -> pa.Array:
        return _compact(mapped()[name].combine_chunks()).take(order)

    ids = mapped()["customer_id"].combine_chunks()
    row_counts, order = _set_aside(
        mapped().drop_columns("customer_id").append_column("customer_id", ids),
        results_file.with_name("unscored.arrow"),
    )
    ids, probability = ids.take(order), in_order("churn_probability").to_numpy()
    has_notice = (
        pc.equal(in_order(REASON_COLUMNS[0]), first_reason).fill_null(False)
        if first_reason
        else None
    )
    rank, ascending = _rank(probability, has_notice)
    carried = [name for name in mapped().column_names if name == VALUE or name.startswith(CARRIED)]
    scores = pa.table(
        {"customer_id": ids, "churn_probability": probability, "risk_rank": rank}
        | {name: in_order(name) for name in (*REASON_COLUMNS, *carried)}
    )
    sampled = scores["customer_id"].take(np.arange(0, len(scores), len(scores) // SAMPLED_IDS + 1))
    codes = pa.chunked_array([c for name in REASON_COLUMNS for c in scores[name].chunks], "int32")
    ranking = Ranking(
        row_counts=row_counts,
        scores=_write(scores, results_file.with_name("scores.arrow")),
        unscored=results_file.with_name("unscored.arrow"),
        reason_codes=codes.unique().drop_null().to_pylist(),
        score_counts=_counts(ascending, SCORE_EDGES),
        histogram=_counts(ascending, HISTOGRAM_EDGES),
        mean_probability=float(ascending.sum(dtype=np.float64) / max(len(ascending), 1)),
        sampled_ids=sampled.to_pylist(),
    )
    results_file.unlink()
    return ranking


def read_for_loading(path: Path) -> pa.RecordBatchReader:
    """Stream a file in the types of the database's columns."""
    reader = read_as_stored(path)
    stored = {"churn_probability": pa.float64(), "customer_id": pa.string(), "reason": pa.string()}
    return reader.cast(pa.schema((f.name, stored.get(f.name, f.type)) for f in reader.schema))


def read_as_stored(path: Path) -> pa.RecordBatchReader:
    return pa.ipc.open_stream(pa.OSFile(str(path)))


def _set_aside(row_results: pa.Table, unscored_file: Path) -> tuple[RowCounts, RowIndexes]:
    """Write the rows that get no score, and return the places of the others in the ids' order."""
    found = find_row_reasons(row_results)
    assert found.by_id is not None
    is_scored = found.reasons.is_null().to_numpy(zero_copy_only=False)
    rows = row_results.select(["customer_id", "source_row"]).append_column("reason", found.reasons)
    rows = rows.filter(~is_scored)
    _write(rows, unscored_file)
    return found.row_counts, found.by_id[is_scored[found.by_id]]


def _compact(column: pa.Array) -> pa.Array:
    return column.dictionary_encode() if column.type == pa.string() else column


def _rank(
    probability: NDArray[np.float32], first: pa.Array | None
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return each row's rank, and the probabilities in order. Ties go to the earlier row."""
    # The bits of a positive float sort as the float does. With the row's place in the low half of
    # the key, one plain sort does the work of a stable argsort in a tenth of the time.
    keys = (~probability.view(np.uint32)).astype(np.uint64)
    if first is not None:
        # The sign's bit is set in every key, so clearing it puts a row before all the others.
        keys[first.to_numpy(zero_copy_only=False)] &= np.uint64(2**31 - 1)
    keys <<= np.uint64(32)
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    rank = np.empty(len(keys), np.int32)
    rank[keys.astype(np.uint32)] = np.arange(1, len(keys) + 1, dtype=np.int32)
    return rank, np.sort(probability)


def _counts(ascending: NDArray[np.float32], edges: NDArray[np.float64]) -> list[int]:
    below = np.searchsorted(ascending, edges.astype(np.float32))
    return [int(count) for count in np.diff(below, prepend=0, append=len(ascending))]


def _write(table: pa.Table, path: Path) -> Path:
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=BATCH_ROWS)
    return path
