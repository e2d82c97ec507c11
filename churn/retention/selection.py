"""Walks down the customers, the most valuable call first, until the day's capacity is filled.

Whether the walk reaches a customer depends on the arms of those ahead, and never on that
customer's own. So the two arms are comparable, whatever the cool-down does to later nights.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

VALUE = "customer_value"
CONTROL = "in the control group"
PAGE_ROWS = 2000
FIRST_DEPTH = 20_000


@dataclass(frozen=True)
class Standing:
    """What is known of some candidates."""

    # Why they can't be called today.
    barred: Mapping[str, str]
    # Whether those who are already enrolled are controls.
    arms: Mapping[str, bool]


@dataclass(frozen=True)
class Lottery:
    salt: str
    control_share: float

    def is_control(self, customer_id: str) -> bool:
        digest = hashlib.sha256(f"{self.salt}\n{customer_id}".encode()).digest()
        return int.from_bytes(digest[:8]) < self.control_share * 2**64


@dataclass
class Selection:
    listed: int = 0
    # None for a control.
    priorities: dict[str, int | None] = field(default_factory=dict)
    enrolled: list[dict[str, object]] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)


def select_calls(
    scores: pa.Table,
    capacity: int,
    standing_of: Callable[[list[str]], Standing],
    lottery: Lottery | None,
) -> Selection:
    selection = Selection()
    for page in _best_first(scores) if capacity > 0 else ():
        ids = page["customer_id"].to_pylist()
        values = page[VALUE].to_pylist() if VALUE in page.column_names else [None] * len(ids)
        standing = standing_of(ids)
        for id, value in zip(ids, values, strict=True):
            if id in standing.barred:
                selection.passed_over[standing.barred[id]] += 1
                continue
            is_control = standing.arms.get(id)
            if is_control is None and lottery:
                is_control = lottery.is_control(id)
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


def _best_first(scores: pa.Table) -> Iterator[pa.Table]:
    """By value at risk and then by rank, sorting no more of the millions than are asked for."""
    keys = {"risk_rank": scores["risk_rank"]}
    order = [("risk_rank", "ascending")]
    if VALUE in scores.column_names:
        at_risk = pc.multiply(scores["churn_probability"].cast(pa.float64()), scores[VALUE])
        keys["at_risk"] = at_risk.fill_null(0) if at_risk.null_count else at_risk
        order.insert(0, ("at_risk", "descending"))
    done, depth = 0, FIRST_DEPTH
    while done < len(scores):
        top = scores.take(pc.select_k_unstable(pa.table(keys), depth, order)[done:])
        yield from (top.slice(start, PAGE_ROWS) for start in range(0, len(top), PAGE_ROWS))
        done, depth = depth, 8 * depth
