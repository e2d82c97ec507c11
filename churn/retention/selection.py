"""Walks down the customers, the most valuable call first, until the day's capacity is filled.

Whether the walk reaches a customer depends on the arms of those ahead, and never on that
customer's own. So the two arms are comparable, whatever the cool-down does to later nights.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

VALUE = "customer_value"
CONTROL = "in the control group"
FIRST_PAGE, MAX_PAGE = 250, 10_000
# A month of earlier calls is cooling down ahead of today's.
FIRST_DEPTH_IN_DAYS = 40

# Reads the night's scores from the start, each time that it is called.
Scores = Callable[[], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class Eligibility:
    """What is known of some candidates."""

    # Why they can't be called today.
    barred: Mapping[str, str]
    # Whether those who are already enrolled are controls.
    arms: Mapping[str, bool]


@dataclass(frozen=True)
class ArmAssigner:
    salt: str
    control_share: float

    def is_control(self, customer_id: str) -> bool:
        digest = hashlib.sha256(f"{self.salt}\n{customer_id}".encode()).digest()
        return int.from_bytes(digest[:8]) < self.control_share * 2**64


@dataclass
class CallSelection:
    listed: int = 0
    # None for a control.
    priorities: dict[str, int | None] = field(default_factory=dict)
    enrolled: list[dict[str, object]] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)


def select_calls(
    scores: Scores,
    capacity: int,
    eligibility_of: Callable[[list[str]], Eligibility],
    assigner: ArmAssigner | None,
) -> CallSelection:
    selection = CallSelection()
    for page in _best_first(scores, FIRST_DEPTH_IN_DAYS * capacity) if capacity > 0 else ():
        ids = page["customer_id"].to_pylist()
        values = page[VALUE].to_pylist() if VALUE in page.column_names else [None] * len(ids)
        standing = eligibility_of(ids)
        for id, value in zip(ids, values, strict=True):
            if id in standing.barred:
                selection.passed_over[standing.barred[id]] += 1
                continue
            is_control = standing.arms.get(id)
            if is_control is None and assigner:
                is_control = assigner.is_control(id)
                selection.enrolled.append(
                    {"customer_id": id, "is_control": is_control, VALUE: value}
                )
            if is_control:
                selection.passed_over[CONTROL] += 1
                selection.priorities[id] = None
                continue
            selection.listed += 1
            selection.priorities[id] = selection.listed
            if selection.listed == capacity:
                return selection
    return selection


def _best_first(scores: Scores, depth: int) -> Iterator[pa.Table]:
    """Yield pages of customers by value at risk, sorting no more of them than are asked for."""
    done, page = 0, FIRST_PAGE
    while True:
        top = _top(scores, depth)
        while done < len(top):
            yield top[done : done + page]
            done, page = min(done + page, len(top)), min(2 * page, MAX_PAGE)
        if len(top) < depth:
            return
        depth *= 8


def _top(scores: Scores, depth: int) -> pa.Table:
    """Return the best rows. Only those that could still make it are held in memory."""
    order = [("worth", "descending"), ("risk_rank", "ascending")]
    held: list[pa.Table] = []
    floor = -math.inf
    for batch in scores():
        worth = batch["churn_probability"].cast(pa.float64())
        names = [name for name in ("customer_id", "risk_rank", VALUE) if name in batch.schema.names]
        if VALUE in names:
            worth = pc.multiply(worth, batch[VALUE]).fill_null(0)
        rows = pa.table(batch.select(names).append_column("worth", worth))
        held.append(rows.filter(pc.greater_equal(worth, floor)))
        if sum(map(len, held)) > 2 * depth:
            held = [pa.concat_tables(held).combine_chunks().sort_by(order)[:depth]]
            floor = held[0]["worth"][-1].as_py()
    return pa.concat_tables(held).combine_chunks().sort_by(order)[:depth] if held else pa.table({})
