import json
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from churn.errors import ChurnError
from churn.extracts.repeats import find_repeats
from churn.settings.contract import Column, Contract
from churn.validation.suite import load_suite
from churn.validation.tallies import Tally, streams, tally_rows
from churn.validation.verdicts import SuiteInput, validate_suite

CONTRACT = Contract(
    id="id",
    columns={
        "fee": Column(type="number"),
        "plan": Column(type="category"),
        "joined": Column(type="date"),
    },
)
PLANS = ["a", "bb", "ccc", "d1"]
DAYS = [date(2025, 1, day) for day in (1, 2, 3)]


def check(kind, severity="critical", **kwargs):
    return {"type": f"expect_{kind}", "kwargs": kwargs, "severity": severity}


def table_of(ids, fees, plans, joined=None):
    return pa.table(
        {
            "id": pa.array(ids, pa.string()),
            "fee": pa.array(fees, pa.float64()),
            "plan": pa.array(plans, pa.string()).dictionary_encode(),
            "joined": pa.array(joined or [None] * len(ids), pa.date32()),
        }
    )


def suite_of(folder, checks):
    path = folder / "scoring.json"
    path.write_text(json.dumps({"name": "scoring", "expectations": checks}))
    return load_suite(path, CONTRACT)


def judge_streamed(suite, rows, batch_rows=2):
    tally = Tally()
    for start in range(0, len(rows), batch_rows):
        tally += tally_rows(rows.slice(start, batch_rows), suite)
    shared = find_repeats(
        rows["id"].combine_chunks(), pa.chunked_array([[0] * len(rows)])
    ).sharing_an_id
    return validate_suite(suite, SuiteInput(tally, shared, rows.select, lambda: rows.column_names))


def judge_whole(checks, rows):
    import great_expectations as gx

    frame = rows.set_column(2, "plan", rows["plan"].cast(pa.string())).to_pandas()
    numbered = [each | {"meta": {"n": n}} for n, each in enumerate(checks)]
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("plain")
    definition = source.add_dataframe_asset("all").add_batch_definition_whole_dataframe("all")
    validated = definition.get_batch({"dataframe": frame}).validate(
        gx.ExpectationSuite("plain", expectations=numbered)
    )
    results = {result.expectation_config.meta["n"]: result for result in validated.results}
    return [results[n] for n in range(len(checks))]


def named(kind, **kwargs):
    return st.builds(lambda **drawn: check(kind, **drawn), **kwargs)


fee, plan, joined = st.just("fee"), st.just("plan"), st.just("joined")
any_column = st.sampled_from(["id", "fee", "plan", "joined"])
mostly = st.sampled_from([1, 0.9, 0.75, 0.5, 1 / 3, 0])
low, high = st.sampled_from([-1, 0, 0.5, 1]), st.sampled_from([None, 1, 2, 2.5, 3])
bounds = {"min_value": low, "max_value": high}
strict = {"strict_min": st.booleans(), "strict_max": st.booleans()}
plans = st.lists(st.sampled_from(PLANS), min_size=1, unique=True)
fees = st.lists(st.integers(-1, 3), min_size=1, unique=True)
regex = st.sampled_from(["^[ab]+$", r"\d"])
STREAMED = st.one_of(
    named("column_values_to_not_be_null", column=any_column, mostly=mostly),
    named("column_values_to_be_null", column=any_column, mostly=mostly),
    named("column_values_to_be_unique", column=st.just("id") | plan | joined, mostly=mostly),
    named("column_values_to_be_between", column=fee, mostly=mostly, **bounds, **strict),
    named("column_values_to_be_between", column=joined, min_value=st.just("2025-01-02")),
    named("column_values_to_be_in_set", column=plan, value_set=plans, mostly=mostly),
    named("column_values_to_be_in_set", column=fee, value_set=fees, mostly=mostly),
    named("column_values_to_not_be_in_set", column=plan, value_set=plans, mostly=mostly),
    named("column_values_to_not_be_in_set", column=fee, value_set=fees, mostly=mostly),
    named("column_values_to_match_regex", column=plan, regex=regex, mostly=mostly),
    named("column_values_to_not_match_regex", column=plan, regex=regex, mostly=mostly),
    named("column_value_lengths_to_equal", column=plan, value=st.just(2), mostly=mostly),
    named("column_min_to_be_between", column=fee, **bounds, **strict),
    named("column_max_to_be_between", column=fee, **bounds, **strict),
    named("column_mean_to_be_between", column=fee, **bounds),
    named("column_distinct_values_to_be_in_set", column=plan, value_set=plans),
    named("column_distinct_values_to_contain_set", column=plan, value_set=plans),
    named("column_distinct_values_to_equal_set", column=plan, value_set=plans),
    named("column_unique_value_count_to_be_between", column=plan, min_value=st.integers(1, 4)),
    named("table_row_count_to_be_between", max_value=st.integers(1, 14)),
)
WHOLE = st.one_of(
    named("column_values_to_be_unique", column=fee, mostly=mostly),
    named("column_median_to_be_between", column=fee, **bounds),
    named("column_values_to_match_regex", column=st.just("id"), regex=regex, mostly=mostly),
    named("compound_columns_to_be_unique", column_list=st.just(["plan", "fee"]), mostly=mostly),
    named(
        "column_values_to_be_between",
        column=fee,
        row_condition=st.just('plan == "a"'),
        condition_parser=st.just("pandas"),
        **bounds,
    ),
)
ROW = st.tuples(
    st.none() | st.sampled_from("123456789ab"),
    st.none() | st.sampled_from([-2, -1, 0, 0.5, 1, 2, 2.25, 3, 4]),
    st.none() | st.sampled_from(PLANS),
    st.none() | st.sampled_from(DAYS),
)


# Shrinking a failure would take minutes.
@settings(
    max_examples=50,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(ROW, max_size=14),
    st.lists(STREAMED, min_size=8, max_size=14),
    st.lists(WHOLE, max_size=1),
    st.integers(1, 5),
)
@pytest.mark.filterwarnings("ignore")
def test_the_streamed_verdict_is_that_of_plain_great_expectations(
    tmp_path, drawn, streamed, whole, batch_rows
):
    # One filled row, because an all-blank column is failed on purpose.
    rows = table_of(*map(list, zip(*drawn, ("1", 1, "a", DAYS[0]), strict=True)))
    suite = suite_of(tmp_path, streamed + whole)
    assert [streams(each, suite) for each in suite.expectations] == [
        each in streamed for each in streamed + whole
    ]
    ours = judge_streamed(suite, rows, batch_rows)
    for mine, theirs in zip(ours, judge_whole(streamed + whole, rows), strict=True):
        assert "couldn't run" not in mine.observed
        assert (mine.outcome == "passed") == theirs.success, mine
        if "element_count" in theirs.result:
            assert mine.observed.startswith(f"{theirs.result['unexpected_count']} of")


def test_hundreds_of_distinct_bad_values_are_all_counted(tmp_path):
    names = [f"plan {n}" for n in range(1000)]
    rows = table_of(names, [1] * 1000, names)
    in_set = check("column_values_to_be_in_set", column="plan", value_set=names[:400], mostly=0.5)
    [found] = judge_streamed(suite_of(tmp_path, [in_set]), rows, 300)
    assert (found.outcome, found.observed) == ("failed", "600 of 1,000 rows that break it")


def test_an_all_blank_column_does_not_pass_a_check_on_its_values(tmp_path):
    suite = suite_of(tmp_path, [check("column_values_to_be_between", column="fee", min_value=0)])
    [found] = judge_streamed(suite, table_of(["1", "2"], [None, None], ["a", "a"]))
    assert found.outcome == "failed"


def test_a_warning_stops_nothing_unless_it_could_not_run(tmp_path):
    checks = [
        check("column_values_to_be_between", "warning", column="fee", min_value=5),
        check("column_mean_to_be_between", "warning", column="plan", min_value=5),
    ]
    found = judge_streamed(suite_of(tmp_path, checks), table_of(["1", "2"], [1, 2], ["a", "a"]))
    assert [each.outcome for each in found] == ["warning", "failed"]


def test_categories_pass_type_checks_and_match_in_any_case(tmp_path):
    checks = [
        check("column_values_to_be_of_type", column="plan", type_="str"),
        check("column_values_to_be_in_set", column="PLAN", value_set=["Gold", 1]),
        check("table_columns_to_match_set", column_set=["id", "plan"], exact_match=False),
    ]
    rows = table_of(["1", "2", "3"], [1, 2, 3], ["GOLD", "gold", "1"])
    assert [each.outcome for each in judge_streamed(suite_of(tmp_path, checks), rows)] == [
        "passed"
    ] * 3


def test_results_hold_no_customer_values(tmp_path):
    checks = [
        check("column_max_to_be_between", column="fee", max_value=5),
        check("column_values_to_be_in_set", column="plan", value_set=["a"]),
        check("column_distinct_values_to_be_in_set", column="plan", value_set=["a"]),
        check("column_values_to_match_regex", column="id", regex="^x"),
    ]
    found = judge_streamed(suite_of(tmp_path, checks), table_of(["SECRET"], [73519], ["SECRET"]))
    assert {each.outcome for each in found} == {"failed"}
    assert "SECRET" not in str(found) and "519" not in str(found)


@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ([], "no checks"),
        ([check("column_values_to_be_nice", column="fee")], "expect_column_values_to_be_nice"),
        ([check("column_values_to_be_between", column="fee", minimum=1)], "minimum"),
        ([check("column_values_to_be_null", "fatal", column="fee")], "fatal"),
        ([check("column_values_to_be_null", column="fee") | {"severty": "info"}], "severty"),
    ],
)
def test_a_suite_that_would_not_be_enforced_as_written_is_refused(tmp_path, checks, cause):
    with pytest.raises(ChurnError, match=cause):
        judge_streamed(suite_of(tmp_path, checks), table_of(["1"], [1], ["a"]))


def test_a_suite_saved_by_great_expectations_is_read(tmp_path):
    import great_expectations as gx
    from great_expectations.expectations import ExpectColumnValuesToBeBetween

    between = ExpectColumnValuesToBeBetween(column="fee", max_value=1, notes="Ask billing.")
    saved = gx.get_context(mode="ephemeral").suites.add(gx.ExpectationSuite("s", [between]))
    (tmp_path / "scoring.json").write_text(json.dumps(saved.to_json_dict()))
    suite = load_suite(tmp_path / "scoring.json", CONTRACT)
    [found] = judge_streamed(suite, table_of(["1", "2"], [1, 2], ["a", "a"]))
    assert (found.name, found.outcome) == ("values_to_be_between:fee", "failed")
