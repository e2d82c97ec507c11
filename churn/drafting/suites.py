"""Drafts suites that stop a broken extract, and let a business change.

A check carries the name of the gate's check on the same fault, so one `--accept` covers both.
"""

import json
from math import floor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.cells import count_values
from churn.settings.contract import Contract
from churn.text import merge_spellings

MAX_LISTED_CATEGORIES = 50
# A sparse column may be blank all through an honest extract.
MIN_FILLED_SHARE = 0.2
RANGE_MARGIN = 10

Drafted = dict[str, Any]


def draft_suites(sample: pa.Table, contract: Contract) -> dict[str, str]:
    """Return the JSON text of the training suite and the scoring suite."""
    checks = [_check("expect_table_row_count_to_be_between", "has_rows", min_value=1)]
    if contract.id:
        # Only warnings: such rows go to churn_unscored, and [gate] max_bad_rows limits them.
        for rule, name in (("not_be_null", "blank_ids"), ("be_unique", "repeated_ids")):
            checks.append(_values(rule, name, contract.id) | {"severity": "warning"})
    for name, column in contract.features.items():
        checks += _feature_checks(name, column.type, sample[name].combine_chunks())
    labelled = []
    if contract.label in sample.column_names:
        labelled = _filled_check(str(contract.label), sample[contract.label].combine_chunks())
    return {
        "training": _as_json("training", checks + labelled),
        "scoring": _as_json("scoring", checks),
    }


def _feature_checks(name: str, kind: str, cells: pa.Array) -> list[Drafted]:
    checks = _filled_check(name, cells)
    if checks and kind == "number":
        low, high = pc.min(cells).as_py(), pc.max(cells).as_py()
        margin = RANGE_MARGIN * (high - low)
        lowest = 0 if low >= 0 else _roughly(low - margin)
        bounds = {"min_value": lowest, "max_value": _roughly(max(high, 0) + margin + abs(high))}
        checks.append(_values("be_between", f"units:{name}", name, **bounds, mostly=0.95))
    if checks and kind == "category":
        known = sorted(merge_spellings(count_values(cells.drop_null())))
        if len(known) <= MAX_LISTED_CATEGORIES:
            check_name = f"unknown_categories:{name}"
            checks.append(_values("be_in_set", check_name, name, value_set=known, mostly=0.5))
    return checks


def _filled_check(name: str, cells: pa.Array) -> list[Drafted]:
    filled = 1 - cells.null_count / len(cells)
    if filled < MIN_FILLED_SHARE:
        return []
    return [_values("not_be_null", f"blank:{name}", name, mostly=floor(filled * 50) / 100)]


def _values(rule: str, name: str, column: str, **kwargs: Any) -> Drafted:
    return _check(f"expect_column_values_to_{rule}", name, column=column, **kwargs)


def _check(kind: str, name: str, **kwargs: Any) -> Drafted:
    return {"type": kind, "kwargs": kwargs, "severity": "critical", "meta": {"name": name}}


def _roughly(number: float) -> float:
    return float(f"{number:.2g}")


def _as_json(name: str, checks: list[Drafted]) -> str:
    """Write one check to a line, so that it is easy to copy one and edit it."""
    lines = ",\n".join(f"    {json.dumps(check, ensure_ascii=False)}" for check in checks)
    return f'{{\n  "name": "{name}",\n  "expectations": [\n{lines}\n  ]\n}}\n'
