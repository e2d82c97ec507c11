"""Gives a check's row_condition the columns in the form that it speaks of them.

The reader makes a category of every flag and code, in one spelling. Great Expectations on the file
itself would see booleans, numbers, dates and the file's own spellings, and conditions are written
for those.
"""

import re
from contextlib import suppress
from typing import Any

import pandas as pd

from churn.extracts.cells import category_key
from churn.validation.suite import Expectation, Suite

_QUOTED = re.compile(r"""(["'])(.*?)\1""")


def literals_of(condition: Any) -> list[str]:
    """Return the texts that a condition compares with, be it a query or an object."""
    if isinstance(condition, str):
        return [text for _, text in _QUOTED.findall(condition)]
    if isinstance(condition, dict):
        given = condition.get("parameter")
        own = [
            each
            for each in (given if isinstance(given, list) else [given])
            if isinstance(each, str)
        ]
        return own + literals_of(
            [condition.get(key) for key in ("conditions", "pass_through_filter")]
        )
    return (
        [text for each in condition for text in literals_of(each)]
        if isinstance(condition, list)
        else []
    )


def for_condition(
    frame: pd.DataFrame, expectation: Expectation, suite: Suite
) -> tuple[pd.DataFrame, Expectation]:
    """Return the frame and the check, with the condition's columns in the form that it expects."""
    literals, frame = literals_of(expectation.kwargs["row_condition"]), frame.copy(deep=False)
    for name in frame.columns:
        is_checked, kind = name in expectation.columns, suite.kind_of(name)
        if kind == "date" and not is_checked:
            frame[name] = pd.to_datetime(frame[name])
        if kind != "category":
            continue
        column = suite.contract.columns.get(name)
        mapped = {category_key(old): new for old, new in (column.map if column else {}).items()}
        spelt = {category_key(mapped.get(category_key(text), text)): text for text in literals}
        values = {value: category_key(value) for value in frame[name].dropna().unique()}
        if not spelt.keys().isdisjoint(values.values()):
            frame[name] = frame[name].map({v: spelt.get(key, v) for v, key in values.items()})
            if is_checked and isinstance(listed := expectation.kwargs.get("value_set"), list):
                value_set = [spelt.get(category_key(value), value) for value in listed]
                kwargs = expectation.kwargs | {"value_set": value_set}
                expectation = expectation.model_copy(update={"kwargs": kwargs})
        elif not is_checked and set(values.values()) <= {"true", "false"}:
            frame[name] = frame[name].map({"true": True, "false": False})
        elif not is_checked:
            with suppress(ValueError):
                frame[name] = pd.to_numeric(frame[name])
    return frame, expectation
