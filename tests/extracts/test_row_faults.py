import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from churn.extracts import lines
from churn.settings.contract import CHURNED, SOURCE_ROW, TOTALS_ROW, Column, Contract
from extracts.extract_files import as_csv, faults, read, save

CONTRACT = Contract(
    id="id",
    label="left",
    positive="Yes",
    negative=("No",),
    columns={"plan": Column(type="category"), "fee": Column(type="number")},
)


def read_rows(folder, *rows):
    return read(save(folder, "\n".join(["id,plan,fee,left,note", *rows, ""])), CONTRACT)


def test_each_bad_row_has_a_reason_and_the_rest_are_read(tmp_path):
    table = read_rows(
        tmp_path,
        "1,a,5,YES,",
        "2,a,SECRET,No,",
        " ,a,5,No,",
        "4,a,5",
        "5,a,b,5,No,",
        "6,a,5,SECRET,",
        "1.23457E+11,a,5,No,",
        ",,,,only a note",
        "9,a,5,no,",
    )
    assert faults(table) == {
        3: '"fee" is not a number',
        4: '"id" is blank',
        5: "too few fields",
        6: "too many fields",
        7: '"left" is neither the positive value nor a negative one',
        8: '"id" has lost digits by being stored as a number',
        9: '"id" is blank',
    }
    assert table["id"].to_pylist() == ["1", "2", None, "4", "5", "6", None, None, "9"]
    assert table[CHURNED].to_pylist()[::4] == [True, None, False]


def test_a_row_that_spills_into_the_trailing_separator_is_a_fault(tmp_path):
    table = read_rows(tmp_path, "1,a,5,No,,", "2,a,5,No,,", "3,a,1,234,No,x")
    assert faults(table) == {4: "too many fields"}


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
@pytest.mark.parametrize(
    "rows",
    [
        ['2,"a,5,No,', "3,a,5,No,", "4,a,5,No,"],
        ['2,a,5,No,"note', "3,a,5,No,", "4,a,5,No,"],
        ['2,"a,5,No,', "3,a,5,No,", '4,"b",5,No,'],
        ['2,"a,5,No,', "3,a,5,No,", '4,15",5,No,'],
        ['2,a,5,No,"note', '3,a,5,No,15"', '4,a,5,No,"two\nlines"'],
    ],
)
def test_an_unclosed_quote_swallows_no_rows(tmp_path, monkeypatch, rows, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    table = read_rows(tmp_path, "1,a,5,No,", *rows)
    assert table["id"].to_pylist() == ["1", "2", "3", "4"]
    assert faults(table) == {3: "a quote is not closed"}


@pytest.mark.parametrize("totals", ["Total,,10,,", "GRAND TOTAL:,,10", ",Summe,10,,"])
def test_a_totals_row_is_never_a_customer(tmp_path, totals):
    table = read_rows(tmp_path, "1,aa,5,No,", "2,aa,5,No,", "", totals)
    assert faults(table) == {5: TOTALS_ROW}


def test_a_plan_called_total_is_not_a_totals_row(tmp_path):
    assert faults(read_rows(tmp_path, "1,Total,5,,", "2,Total,5,,")) == {}


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.text('ab,"\n ;é', max_size=6), min_size=1, max_size=10),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(5, 200),
)
def test_any_correctly_quoted_text_is_read_whole(tmp_path_factory, plans, quoting, block_bytes):
    rows = [[i, plan, i, "No", plan] for i, plan in enumerate(plans)]
    text = as_csv([["id", "plan", "fee", "left", "note"], *rows], quoting=quoting)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", block_bytes)
        table = read(save(tmp_path_factory.mktemp("quoted"), text), CONTRACT)
    assert faults(table) == {}
    assert table["fee"].to_pylist() == list(range(len(plans)))
    assert table["plan"].to_pylist() == [p.strip().replace("\n", " ") or None for p in plans]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.text('a1,"" \\', max_size=12), min_size=1, max_size=8))
def test_sound_rows_survive_any_junk_between_them(tmp_path_factory, junk):
    rows = [row for i, line in enumerate(junk) for row in (f"c{i},a,5,No,", f"x{line}")]
    table = read_rows(tmp_path_factory.mktemp("junk"), *rows)
    assert table[SOURCE_ROW].to_pylist() == list(range(2, len(rows) + 2))
    assert table["id"].to_pylist()[::2] == [f"c{i}" for i in range(len(junk))]
