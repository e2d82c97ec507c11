import re
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from churn.drafting.contract import draft_contract
from churn.drafting.init import EventHints, InitOptions, start_project
from churn.drafting.type_inference import DATE, guess_type
from churn.errors import ChurnError
from churn.extracts.dates import parse_dates
from churn.extracts.frame_source import FrameSource
from churn.extracts.reader import read_table
from churn.features.feature_set import FeatureSet
from churn.model.encoder import Encoder
from churn.model.reasons import Reasons
from churn.settings.contract import CHURNED, FAULT, Column, Contract, Format
from churn.settings.file import read_settings
from churn.snapshots.importing import imported_snapshots
from labels.small_company import customers, day, leavers, listed, written

ROWS, AS_OF = 200, date(2025, 6, 1)
SECONDS, SERIAL = 1_748_736_000, 45_809  # both are AS_OF


def numbers(low, high):
    return np.random.default_rng(0).integers(low, high, ROWS)


def draft(label, values, **more):
    table = pa.table({"fee": numbers(0, 9), label: np.resize(values, ROWS)})
    return draft_contract(FrameSource(table), id=None, label=label, **more)


FEW_YES, MOSTLY_YES = ["Yes", "No", "No", "No"], ["Yes", "Yes", "Yes", "No"]


@pytest.mark.parametrize(
    ("label", "values"),
    [("Churn", MOSTLY_YES), ("member_left", MOSTLY_YES), ("target", FEW_YES), ("Baja", FEW_YES)],
)
def test_yes_means_left_under_such_a_name_or_as_the_minority(label, values):
    assert draft(label, values).contract.positive == "Yes"


@pytest.mark.parametrize(
    ("label", "values"),
    [
        *(
            (name, FEW_YES)
            for name in ("Subscriber", "Member", "is_customer", "Enrolled", "IsActive")
        ),
        *((name, MOSTLY_YES) for name in ("target", "Vertrag", "not_churned")),
    ],
)
def test_otherwise_init_asks_which_value_means_left(label, values):
    with pytest.raises(ChurnError, match="--positive"):
        draft(label, values)


def test_several_values_may_mean_left(tmp_path):
    statuses = ["Active", "Cancelled", "Paused", "Canceled"]
    rows = [(n, fee, statuses[n % 4]) for n, fee in enumerate(numbers(0, 9))]
    source = written(tmp_path / "t.csv", ["id", "fee", "status"], rows)
    said = start_project(
        tmp_path, InitOptions(source.path, "id", "status", ["cancelled", "Canceled"])
    )
    assert "Counted as staying: those whose status is Active or Paused." in said
    contract = read_settings(tmp_path / "churn.toml").contract
    churned = read_table(source, contract, need_id=True, need_label=True)[CHURNED]
    assert churned.to_pylist() == [False, True] * (ROWS // 2)


def test_a_table_whose_ids_repeat_is_refused_with_what_to_do():
    table = pa.table(
        {"id": numbers(0, 50), "fee": np.arange(ROWS) % 9, "churn": np.arange(ROWS) % 2}
    )
    with pytest.raises(ChurnError, match=r"(?s)repeats.*--date-column"):
        draft_contract(FrameSource(table), id="id", label="churn")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("last_login", SECONDS - numbers(0, 10**7)),
        ("letzter_besuch", (SECONDS - numbers(0, 10**7)) * 1000),
        ("x", (SECONDS + numbers(0, 400) * 86_400) * 1.0),
        ("lastSeen", np.where(numbers(0, 3), SECONDS - numbers(0, 10**7), 0)),
        ("last_login", SERIAL - numbers(0, 900)),
        ("visita", SERIAL - numbers(0, 60)),
        ("contract_end", np.where(numbers(0, 3), SERIAL + numbers(0, 700), 2_958_465)),
        ("cohort", 202_401 + numbers(0, 12)),
    ],
)
def test_dates_written_as_numbers_are_dates(name, cells):
    assert guess_type(name, pa.array(cells), Format(), AS_OF).type == "date"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", numbers(36_000, SERIAL)),
        ("gehalt", numbers(30_000, 50_000)),
        ("last_payment_amount", numbers(40_000, 46_000)),
        ("last_order", numbers(10_000, 99_000)),
        ("time", numbers(10_000, 86_400)),
        ("account_number", numbers(10**9, SECONDS)),
        ("konto", numbers(10**9, 10**10)),
        ("traffic", numbers(10**8, 10**12)),
        ("price", 200_000 + numbers(0, 2000)),
        ("last_month", numbers(-1, 1)),
    ],
)
def test_amounts_and_codes_are_not_taken_for_dates(name, cells):
    assert guess_type(name, pa.array(cells), Format(), AS_OF).type == "number"


def test_a_month_is_read_as_its_first_day():
    cells = pa.array(["2026-07", "202607", "2026/7", "07/2026", "Jul 2026", "July-2026", "2026M07"])
    assert set(parse_dates(cells, DATE, None).values.to_pylist()) == {date(2026, 7, 1)}
    assert parse_dates(pa.array(["2026-13", "2026.7", "2026"]), DATE, None).values.null_count == 3


@pytest.mark.parametrize(
    "never", [date.max, date(2099, 12, 31), date(2035, 1, 1), date(1900, 1, 1)]
)
def test_a_placeholder_in_a_feature_is_no_date_and_reasons_say_so(never):
    rows = pa.table({"contract_end": [day(n) if n % 3 else never for n in range(ROWS)]})
    features = FeatureSet(Contract(columns={"contract_end": DATE})).with_placeholders(rows, AS_OF)
    built = features.as_of(AS_OF).build(rows)
    assert built["contract_end"].is_null().to_pylist() == [not n % 3 for n in range(ROWS)]
    texts = Reasons(Encoder.learn(built)).texts(features.captions, features.blank_wordings)
    assert texts[0] == "contract_end has no end date"


def test_a_column_of_a_few_old_dates_has_no_placeholders():
    rows = pa.table({"tariff": [date(2005 + 5 * (n % 4), 1, 1) for n in range(ROWS)]})
    features = FeatureSet(Contract(columns={"tariff": DATE}))
    assert (
        features.with_placeholders(rows, AS_OF).as_of(AS_OF).build(rows)["tariff"].null_count == 0
    )


def test_a_databases_word_for_null_is_a_blank(tmp_path):
    rows = [("a", "\\N"), ("b", "NULL"), ("c", "None"), ("NA", "NA"), ("\\N", "x"), ("NULL", "x")]
    contract = Contract(id="id", columns={"plan": Column(type="category")})
    source = written(tmp_path / "t.csv", ["id", "plan"], rows)
    read = read_table(source, contract, need_id=True, need_label=False)
    assert read["plan"].to_pylist()[:4] == [None, None, "None", "NA"]
    assert read[FAULT].to_pylist() == [None] * 4 + ['"id" is blank'] * 2


@pytest.mark.parametrize(("taken", "spelling"), [("first", "%Y-%m"), ("last", "%Y%m")])
def test_init_finds_which_day_a_monthly_table_is_of_and_shows_its_churn(tmp_path, taken, spelling):
    people = customers(300)
    firsts = [(date(2025, month, 1) - day(0)).days for month in range(1, 8)]
    dates = firsts[:-1] if taken == "first" else [n - 1 for n in firsts[1:]]
    rows = [(day(n).strftime(spelling), id, len(id)) for n in dates for id in listed(people, n)]
    panel = written(tmp_path / "panel.csv", ["month", "id", "fee"], rows)
    events = written(tmp_path / "e.csv", ["id", "left"], [(i, day(n)) for i, n in leavers(people)])
    options = InitOptions(panel.path, "id", events=EventHints(events.path), date_column="month")
    said = "\n".join(start_project(tmp_path / "project", options))

    assert list(imported_snapshots(tmp_path / "project" / "snapshots")) == list(map(day, dates))
    assert f"as of its {taken} day" in said
    before, after = (len(listed(people, dates[2] + ahead)) for ahead in (0, 30))
    assert f"{day(dates[2])}: {1 - after / before:.1%}, {before - after} of {before}" in said
    if taken == "last":
        assert re.search(rf"Left out .* complete only up to .*: {day(dates[-1])}", said)
