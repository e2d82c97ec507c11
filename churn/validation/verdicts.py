"""Gets Great Expectations' verdict on a whole extract, and closes the holes in it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from churn.validation.checks import Check, CheckOutcome
from churn.validation.engine import Result, run_expectations
from churn.validation.row_conditions import for_condition
from churn.validation.suite import Expectation, Suite
from churn.validation.tallies import BLANKS, BY_ROW, Tally, Weighted, representative_values, streams

# The time that one call takes grows with the square of its checks and columns.
CHECK_BATCH_SIZE = 25

_NOT_SHOWN = {"column", "column_A", "column_B", "batch_id", "condition_parser", "result_format"}
_MAX_SETTING = 80


@dataclass(frozen=True)
class SuiteInput:
    """An extract that has been read. The callables serve the checks that don't stream."""

    tally: Tally
    sharing_an_id: int
    read_columns: Callable[[list[str]], pa.Table]
    read_header: Callable[[], Sequence[str]]


@dataclass(frozen=True)
class _Verdict:
    success: bool
    observed: str
    is_vacuous: bool = False


def validate_suite(suite: Suite, extract: SuiteInput) -> list[Check]:
    """Return one check for each expectation in the suite."""
    verdicts: dict[int, _Verdict] = {}
    weighted: dict[int, dict[int, Weighted]] = defaultdict(dict)
    whole: dict[tuple[str, ...] | None, dict[int, Expectation]] = defaultdict(dict)
    for number, each in enumerate(suite.expectations):
        if blank := _all_blank_column(each, extract.tally):
            verdicts[number] = _Verdict(False, f"no value at all in {blank}")
        elif each.kwargs.get("row_condition"):
            verdicts |= _validate_with_condition(suite, extract, number)
        elif each.column and streams(each, suite):
            values = representative_values(each, suite, extract.tally, extract.sharing_an_id)
            # Columns of like length share a frame, since each call has a fixed cost.
            weighted[len(values).bit_length() // 7][number] = values
        else:
            whole[None if each.is_about_header else tuple(suite.columns_of(each))][number] = each
    for group in weighted.values():
        members = list(group.items())
        for start in range(0, len(members), CHECK_BATCH_SIZE):
            some = dict(members[start : start + CHECK_BATCH_SIZE])
            verdicts |= _validate_representatives(suite, some, extract.tally)
    for columns, numbered in whole.items():
        frame = _whole_frame(suite, extract, columns)
        results = run_expectations(frame, numbered, suite, list_rows=False)
        verdicts |= {n: _as_given(numbered[n], result) for n, result in results.items()}
    return [_check(suite, each, verdicts.get(n)) for n, each in enumerate(suite.expectations)]


def _all_blank_column(expectation: Expectation, tally: Tally) -> str | None:
    """Return a column that has no value at all. Great Expectations would pass a check on it."""
    if expectation.type in BLANKS or expectation.type == "expect_column_to_exist":
        return None
    return next((c for c in expectation.columns if tally.blanks[c] == tally.rows), None)


def _validate_representatives(
    suite: Suite, group: dict[int, Weighted], tally: Tally
) -> dict[int, _Verdict]:
    length = max(map(len, group.values()))
    columns, numbered = {}, {}
    for number, weighted in group.items():
        each = suite.expectations[number]
        values = [value for value, _ in weighted]
        columns[str(number)] = pd.Series(values + [None] * (length - len(values)))
        numbered[number] = each.model_copy(update={"kwargs": each.kwargs | {"column": str(number)}})
    results = run_expectations(pd.DataFrame(columns), numbered, suite, list_rows=True)
    verdicts = {}
    for number, result in results.items():
        each = suite.expectations[number]
        if each.type not in BY_ROW:
            verdicts[number] = _as_given(each, result)
            continue
        weights = dict(enumerate(weight for _, weight in group[number]))
        unexpected = sum(weights.get(row, 0) for row in result.result["unexpected_index_list"])
        judged = sum(weights.values())
        success = (judged - unexpected) / judged >= float(each.kwargs.get("mostly", 1))
        verdicts[number] = _Verdict(success, _rows(unexpected, judged, tally.rows - judged))
    return verdicts


def _validate_with_condition(suite: Suite, extract: SuiteInput, number: int) -> dict[int, _Verdict]:
    """Run a check that has a row condition, and count the rows that the condition selects."""
    each = suite.expectations[number]
    frame, each = for_condition(_whole_frame(suite, extract, suite.columns_of(each)), each, suite)
    condition = {k: v for k, v in each.kwargs.items() if k in ("row_condition", "condition_parser")}
    count = Expectation(
        type="expect_table_row_count_to_be_between", kwargs=condition | {"min_value": 1}
    )
    results = run_expectations(frame, {number: each, -1: count}, suite, list_rows=False)
    if -1 in results and not results[-1].success:
        return {number: _Verdict(False, "that its row_condition selects no row", is_vacuous=True)}
    return {number: _as_given(each, results[number])} if number in results else {}


def _whole_frame(suite: Suite, extract: SuiteInput, columns: Sequence[str] | None) -> pd.DataFrame:
    if columns is None:
        return pd.DataFrame(columns=extract.read_header())
    frame = pd.DataFrame(index=pd.RangeIndex(extract.tally.rows))
    for name in columns:
        cells = extract.read_columns([name])[name].combine_chunks()
        if pa.types.is_dictionary(cells.type):
            # As plain text: pandas categoricals fail the checks on type, mean and maximum.
            spelt = [suite.respell(name, value) for value in cells.dictionary.to_pylist()]
            cells = pa.array(spelt, pa.string()).take(cells.indices)
        frame[name] = cells.to_pandas()
    return frame


def _as_given(expectation: Expectation, result: Result) -> _Verdict:
    found: dict[str, Any] = result.result
    success = bool(result.success)
    if found.get("unexpected_count") is not None and "element_count" in found:
        blanks = found.get("missing_count") or 0
        observed = _rows(found["unexpected_count"], found["element_count"] - blanks, blanks)
    elif "_count_" in expectation.type and isinstance(found.get("observed_value"), int):
        observed = f"{found['observed_value']:,}"
    else:
        # The observed value, such as a maximum, may be one customer's.
        observed = "it to hold" if success else "that it doesn't hold"
    return _Verdict(success, observed)


def _rows(unexpected: int, judged: int, blanks: int) -> str:
    aside = f", besides {blanks:,} blank" if blanks else ""
    return f"{unexpected:,} of {judged:,} rows that break it{aside}"


def _check(suite: Suite, expectation: Expectation, verdict: _Verdict | None) -> Check:
    rule = expectation.type.removeprefix("expect_").removeprefix("column_").replace("_", " ")
    settings = ", ".join(
        f"{key} {str(value)[:_MAX_SETTING]}"
        for key, value in expectation.kwargs.items()
        if key not in _NOT_SHOWN and key != "value_set" and value is not None
    )
    check = Check(
        name=expectation.name,
        title=expectation.description or ", ".join(expectation.columns) or "The extract",
        outcome="passed",
        expected=f"{rule} ({settings})" if settings else rule,
        observed=verdict.observed if verdict else "that the check couldn't run",
    )
    if verdict is None:
        # Whatever its severity: a check that didn't run has vouched for nothing.
        fix = f"See that this check in {suite.file_name} suits the column's type in churn.toml."
        return replace(check, outcome="failed", fix=fix)
    if verdict.is_vacuous:
        fix = f"See that the row_condition in {suite.file_name} names values that the extract has."
        return replace(check, outcome="warning", fix=fix)
    if verdict.success:
        return check
    outcome: CheckOutcome = "failed" if expectation.severity.lower() == "critical" else "warning"
    fix = f"Correct the extract, or change the check in {suite.file_name}."
    return replace(check, outcome=outcome, fix=fix)
