from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from churn.errors import ChurnError
from churn.extracts import lines
from churn.settings.contract import Column, Format
from extracts.extract_files import read_cells

NUMBER, DATE, CATEGORY = (Column(type=kind) for kind in ("number", "date", "category"))


def assert_reads(folder, expected, column, **format):
    found = read_cells(folder, list(expected), column, **format)
    assert dict(zip(expected, found, strict=True)) == {k: (v, None) for k, v in expected.items()}


def test_numbers_that_can_mean_one_thing_need_no_setting(tmp_path):
    amounts = [
        "$1,234.50",
        "1 234.5",
        "1'234.5",
        "1234.5 €",
        "USD 1234.5",
        "+1234.5",
        "１２３４.５",
    ]
    expected = dict.fromkeys(amounts, 1234.5) | dict.fromkeys(["(5)", "−5", "5-", "-$5", "$-5"], -5)
    expected |= {"1,234,567": 1234567, "12,34,567": 1234567, "12.5%": 0.125, "TRUE": 1, ".5": 0.5}
    expected |= {"$ -": 0}
    expected |= dict.fromkeys(["", "  ", "NA", "n/a", "NULL", "NaN", "-", "\\N"])
    assert_reads(tmp_path, expected, NUMBER)


def test_number_marks_follow_the_settings(tmp_path):
    assert_reads(tmp_path, {"265,1": 265.1, "R$ 1.234,5": 1234.5, "-7": -7}, NUMBER, decimal=",")
    assert_reads(tmp_path, {"1.234": 1234, "1,234": 1.234}, NUMBER, decimal=",", thousands=".")
    assert_reads(tmp_path, {"1.234": 1.234, "1,234": 1234}, NUMBER, thousands=",")


@pytest.mark.parametrize(
    ("cell", "format"),
    [
        ("1,234", {}),
        ("265,1", {}),
        ("1.234,5", {}),
        ("0,123", {"thousands": ","}),
        ("1.234", {"decimal": ","}),
        ("29.85", {"decimal": ",", "thousands": "."}),
    ],
)
def test_a_number_with_other_marks_is_a_fault_that_names_the_setting(tmp_path, cell, format):
    [(value, fault)] = read_cells(tmp_path, [cell], NUMBER, **format)
    assert value is None
    assert "decimal and thousands" in fault


def test_bad_numbers_are_faults_and_never_values(tmp_path):
    junk = ["abc", "1.2.3", ".", "1-2", "--1", "0x10", "1_000", "5 GB", "#DIV/0!", "10²", "$"]
    assert set(read_cells(tmp_path, junk, NUMBER)) == {(None, '"x" is not a number')}
    huge = ["inf", "-Infinity", "1e39", "1e999"]
    assert set(read_cells(tmp_path, huge, NUMBER)) == {(None, '"x" is infinite or too large')}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("0123456789.,-+eE $%()naif", max_size=7), min_size=1, max_size=8))
def test_a_number_does_not_depend_on_its_neighbours(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("numbers")
    alone = [read_cells(folder, [cell], NUMBER)[0] for cell in cells]
    assert read_cells(folder, [*cells, "junk"], NUMBER)[:-1] == alone


def test_categories_have_one_spelling(tmp_path):
    expected = {"1.0": "1", "1.50": "1.5", "10": "10", "01": "01", " NA ": "NA", "1E5": "1E5"}
    expected |= {"TRUE": "true", "Gold": "Gold", "GOLD": "GOLD", "e\u0301": "é", "  ": None}
    assert_reads(tmp_path, expected, CATEGORY)


def test_a_map_joins_or_blanks_values_in_any_letter_case(tmp_path):
    column = Column(type="category", map={"No internet service": "No", "?": ""})
    assert_reads(tmp_path, {"NO  INTERNET SERVICE": "No", "No": "No", "?": None}, column)
    column = Column(type="number", map={"Unknown": "", "-1": "", "free": "0"})
    assert_reads(tmp_path, {"unknown": None, "-1": None, "Free": 0, "3": 3}, column)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Column(type="category", map={"a": "b", "B": "c"}),
        lambda: Format(encoding="klingon"),
        lambda: Format(delimiter='"'),
        lambda: Format(thousands="."),
    ],
)
def test_settings_that_cannot_work_are_refused(make):
    with pytest.raises(ValidationError):
        make()


def test_dates_that_can_mean_one_thing_need_no_setting(tmp_path):
    spellings = ["2024-03-05", "2024/3/5", "20240305", "5 March 2024", "05-MAR-24", "Mar 5, 2024"]
    spellings += ["Tuesday, March 5th, 2024", "2024-03-05T23:30:00-08:00", "2024-03-05 1:02 PM"]
    assert_reads(tmp_path, dict.fromkeys(spellings, date(2024, 3, 5)) | {"NULL": None}, DATE)


def test_the_last_row_can_prove_which_of_day_and_month_comes_first(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 32)
    for proof, expected in (("25/12/2024", date(2024, 2, 1)), ("12/25/2024", date(2024, 1, 2))):
        assert read_cells(tmp_path, ["01/02/2024"] * 9 + [proof], DATE)[0] == (expected, None)


@pytest.mark.parametrize("others", [[], ["25/12/2024", "12/25/2024"]])
def test_day_and_month_are_never_guessed(tmp_path, others):
    with pytest.raises(ChurnError, match=r'(?s)"x" on line 2 .*date_order'):
        read_cells(tmp_path, ["01/02/2024", *others], DATE)


def test_date_settings_are_obeyed(tmp_path):
    cells = ["01.02.2024", "12/25/2024", "2023-02-29", "45000"]
    first, *bad = read_cells(tmp_path, cells, DATE, date_order="day-first")
    assert first == (date(2024, 2, 1), None)
    assert all(value is None and "not a date" in fault for value, fault in bad)
    for spelling, cell in (("excel", "45356.5"), ("%y/%m/%d", "24/03/05")):
        assert_reads(tmp_path, {cell: date(2024, 3, 5)}, Column(type="date", date_format=spelling))
