import tomllib
from datetime import date, timedelta
from fnmatch import fnmatch

import numpy as np
import pyarrow.compute as pc
import pytest

from churn.drafting import survey
from churn.drafting.contract import draft_contract
from churn.errors import ChurnError
from churn.extracts import lines
from churn.extracts.file_source import FileSource
from churn.settings.contract import CHURNED, FAULT, Column, Contract, Format
from extracts.extract_files import as_csv, faults, read, save

ROWS = 400
random = np.random.default_rng(0)
LEFT = random.random(ROWS) < 0.3
FEES = random.uniform(10, 3000, ROWS).round(2)
DAYS = [date(2023, 1, 1) + timedelta(int(day)) for day in random.integers(0, 300, ROWS)]


def draft(folder, columns, delimiter=",", **options):
    rows = len(next(iter(columns.values())))
    table = {"id": range(rows), "left": np.resize(LEFT, rows).astype(int)} | columns
    text = as_csv([list(table), *zip(*table.values(), strict=True)], delimiter=delimiter)
    return draft_contract(FileSource(save(folder, text)), **{"id": "id", "label": "left"} | options)


def left_out(found):
    return {name: c.left_out for name, c in found.contract.columns.items() if c.left_out}


def test_types_are_decided_from_the_values(tmp_path):
    columns = {
        "fee": ["oops", "NA", *FEES[2:]],
        "price": ["Unknown" if i % 2 else fee for i, fee in enumerate(FEES)],
        "branch": np.resize(["007", "120", "310"], ROWS),
        "zip": np.resize([90210, 10001], ROWS),
        "lines": np.resize(["1", "2", "3+"], ROWS),
        "country": np.resize(["NA", "DE"], ROWS),
        "joined": [f"{day:%d.%m.%Y}" for day in DAYS],
    }
    found = draft(tmp_path, columns, as_of=date(2024, 1, 1))
    types = [column.type for column in found.contract.features.values()]
    assert types == ["number"] * 2 + ["category"] * 4 + ["date"]
    assert found.contract.columns["price"].map == {"Unknown": ""}
    assert found.contract.format == Format(date_order="day-first")
    assert found.sample["joined"].to_pylist() == DAYS
    assert found.notes == ['Line 2 can\'t be used: "fee" is not a number.']
    assert (found.rows, found.churned) == (ROWS, LEFT.sum())


def test_columns_that_teach_nothing_are_left_out_with_the_reason(tmp_path):
    columns = {
        "fee": FEES,
        "n": np.random.default_rng(1).permutation(2 * ROWS)[:ROWS],
        "contact": [f"c{i}@example.com" for i in range(ROWS)],
        "First Name": [f"Name{i % 50}" for i in range(ROWS)],
        "same": np.resize(["UK", "uk"], ROWS),
        "void": [""] * ROWS,
        "flag": np.resize(["x", ""], ROWS),
        "joined": DAYS,
        "why": np.where(LEFT, "moved", ""),
        "tmp_a": FEES,
        "tmp[b]": FEES,
    }
    reasons = left_out(draft(tmp_path, columns, ignore=["TMP_*", "tmp[b]"]))
    expected = {"n": "row number", "contact": "different", "First Name": "names", "same": "same"}
    expected |= {"void": "empty", "joined": "as-of date", "why": "gives the answer away"}
    expected |= {"tmp_a": "request", "tmp[b]": "request"}
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[name] for name, words in expected.items())


def test_ten_thousand_postcodes_and_whole_amounts_stay(tmp_path):
    random = np.random.default_rng(2)
    columns = {
        "area": [f"P{code}" for code in random.integers(0, 10_000, 15_000)],
        "salary": np.sort(random.integers(10_000, 900_000, 15_000)),
    }
    assert left_out(draft(tmp_path, columns)) == {}


@pytest.mark.parametrize(
    ("spell", "delimiter", "format"),
    [
        (lambda fee: f"{fee:.2f}".replace(".", ","), ";", {"decimal": ","}),
        (lambda fee: f"${fee:,.2f}", ",", {"thousands": ","}),
        (
            lambda fee: f"{fee:,.2f} €".translate(str.maketrans(".,", ",.")),
            "\t",
            {"decimal": ",", "thousands": "."},
        ),
    ],
)
def test_the_format_is_found_and_recorded(tmp_path, spell, delimiter, format):
    found = draft(tmp_path, {"fee": [spell(fee) for fee in FEES]}, delimiter)
    assert found.contract.format == Format(delimiter=delimiter, **format)
    assert found.sample["fee"].to_pylist() == FEES.tolist()


def test_marks_that_could_mean_either_thing_need_the_setting(tmp_path):
    columns = {"fee": [f"{int(fee):,}" for fee in FEES]}
    with pytest.raises(ChurnError, match="decimals or thousands"):
        draft(tmp_path, columns)
    found = draft(tmp_path, columns, format=Format(decimal="."))
    assert found.sample["fee"].to_pylist() == FEES.astype(int).tolist()


def test_dates_that_could_be_in_either_order_are_left_out(tmp_path):
    columns = {"fee": FEES, "joined": [f"{day:01/%m/%Y}" for day in DAYS]}
    assert "date_order" in left_out(draft(tmp_path, columns, as_of=date(2024, 1, 1)))["joined"]


@pytest.mark.parametrize(
    ("name", "leaver", "stayer", "obvious"),
    [
        ("Churn?", "True.", "False.", True),
        ("target", "1", "0", True),
        ("Churn Status", "Yes", "No", True),
        ("Status", "Cancelled", "Active", True),
        ("outcome", "Churned", "Not churned", True),
        ("Retained", "No", "Yes", False),
        ("IsActive", "0", "1", False),
        ("status", "0", "1", False),
        ("group", "A", "B", False),
        ("churn", "2", "1", False),
    ],
)
def test_the_positive_value_is_never_a_guess(tmp_path, name, leaver, stayer, obvious):
    columns = {"fee": FEES, name: np.where(LEFT, leaver, stayer)}
    if not obvious:
        with pytest.raises(ChurnError, match="--positive"):
            draft(tmp_path, columns, label=name)
    found = draft(tmp_path, columns, label=name, positive=None if obvious else leaver.lower())
    assert (found.contract.positive, found.contract.negative) == (leaver, (stayer,))
    assert found.sample[CHURNED].to_pylist() == LEFT.tolist()


def test_an_unknown_outcome_is_never_read_as_stayed(tmp_path):
    labels = np.resize(["Yes", "No", "NO", "Unknown", ""], ROWS)
    found = draft(tmp_path, {"fee": FEES, "left": labels})
    assert found.sample[CHURNED].to_pylist()[:5] == [True, False, False, None, None]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"left": ["No"] * ROWS}, {}, "only one class"),
        ({"left": np.resize(["Yes", ""], ROWS)}, {"positive": "Yes"}, "only one class"),
        ({"left": FEES}, {}, "different values"),
        ({}, {"positive": "gone"}, 'never has the value "gone"'),
        ({}, {"label": "lefts"}, 'Did you mean "left"'),
        ({}, {"label": "ID"}, "the same column"),
        ({}, {"ignore": ["feee"]}, "to ignore"),
        ({}, {"ignore": ["fee"]}, "no column that a model could learn from"),
    ],
)
def test_a_draft_that_cannot_work_is_refused(tmp_path, columns, options, message):
    with pytest.raises(ChurnError, match=message):
        draft(tmp_path, {"fee": FEES} | columns, **options)


def test_rows_wider_than_the_header_are_named_as_the_cause(tmp_path):
    with pytest.raises(ChurnError, match="Line 2: too many fields"):
        draft_contract(
            FileSource(save(tmp_path, "id,fee,left\n" + "1,2,5,0\n" * 9)), id="id", label="left"
        )


def test_the_sample_spans_a_file_that_is_sorted_by_label(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4000)
    columns = {"fee": np.resize(FEES, 5000), "n": range(5000), "left": [0] * 4000 + [1] * 1000}
    found = draft(tmp_path, columns)
    assert (found.rows, found.churned, len(found.sample)) == (5000, 1000, 500)
    assert 70 < pc.sum(found.sample[CHURNED]).as_py() < 130
    assert left_out(found) == {"n": "a row number"}


def test_a_draft_needs_neither_a_label_nor_an_id(tmp_path):
    assert CHURNED not in draft(tmp_path, {"fee": FEES}, label=None).sample.column_names
    assert left_out(draft(tmp_path, {"fee": FEES}, id=None)) == {"id": "a row number"}


def test_no_honest_feature_of_the_accuracy_suite_is_left_out(public_data):
    for name, data in tomllib.loads((public_data / "datasets.toml").read_text()).items():
        found = draft_contract(
            FileSource(public_data / data["file"]), id=data.get("id"), label=data["label"]
        )
        barred = (
            [] if name == "iranian" else data.get("ignore", [])
        )  # no rule can tell its two apart
        expected = {c for c in found.contract.columns if any(fnmatch(c, p) for p in barred)}
        assert set(left_out(found)) == expected
        assert found.contract.positive == data["positive"]
        assert found.sample[FAULT].null_count == found.rows


def test_the_untidy_public_files_give_their_right_results(public_data):
    def untidy(name, id, label, **options):
        return draft_contract(
            FileSource(public_data / "untidy" / name), id=id, label=label, **options
        )

    found = untidy("decimal_comma.csv", "Phone", "Churn")
    assert (found.rows, found.churned, found.sample["Day_Mins"][0].as_py()) == (3099, 447, 265.1)

    found = untidy("sim_nao.csv", "IDCliente", "Churn")
    assert (found.churned, len(found.sample[CHURNED].drop_null())) == (530, 1999)
    assert set(left_out(found)) == {"a", "Codigo"}

    with pytest.raises(ChurnError, match="encoding"):
        untidy("windows_1252.csv", "CLIENTNUM", "Categoria")
    found = untidy("windows_1252.csv", "CLIENTNUM", "Categoria", format=Format(encoding="cp1252"))
    assert (found.rows, found.churned) == (3000, 224)
    assert found.sample["Educação"][0].as_py() == "Ensino Médio"

    found = untidy("float_ids.csv", "CustomerID", "canceled")
    ids = found.sample["CustomerID"]
    assert (ids[0].as_py(), len(ids.unique()), left_out(found)) == ("349936", 4981, {})

    found = untidy("description_row.csv", "CLIENTNUM", "Attrition_Flag")
    assert (found.rows, list(faults(found.sample))) == (2001, [2])
    assert found.contract.features["Total_Trans_Amt"].type == "number"

    found = untidy("telco_extended.xlsx", "CustomerID", "Churn Label")
    leaks = {name for name, reason in left_out(found).items() if "answer" in reason}
    assert leaks == {"Churn Value", "Churn Score", "Churn Reason"}

    with pytest.raises(ChurnError, match=r"Line 1 .* merge conflict"):
        untidy("merge_conflict.csv", "CustomerId", "Exited")

    events = Contract(id="customer_id", columns={"canceled_date": Column(type="date")})
    table = read(public_data / "untidy" / "subscriptions.csv", events)
    assert (table["canceled_date"][1].as_py(), faults(table)) == (date(2022, 9, 2), {})
