import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from churn.demo.company import ID, Company
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver
from churn.drafting.event_columns import draft_outcomes
from churn.drafting.history import draft_from_history, leave_out_leaks
from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.outcomes.history import open_history
from churn.settings.contract import SOURCE_ROW, Column, Contract
from churn.snapshots import importing
from churn.snapshots.files import read_snapshot, write_snapshot
from churn.snapshots.importing import PastExtracts, import_history, imported_snapshots
from outcomes.made_history import SMALL, TELECOM, day, snapshot

DAYS = [day(0), day(30), day(60)]


def read(path, contract):
    rows = pa.concat_tables(read_snapshot(path, contract, contract.columns))
    return rows.drop_columns(SOURCE_ROW).sort_by(contract.id).to_pydict()


def one_table(path, extracts):
    dated = [rows.append_column("Month", pa.repeat(d, len(rows))) for d, rows in extracts.items()]
    csv.write_csv(pa.concat_tables(dated).sort_by(ID), path)
    return PastExtracts(FileSource(path), "month")


def test_a_snapshot_is_private_and_appears_whole_or_not_at_all(tmp_path):
    path = snapshot(tmp_path / "s.parquet", {"id": ["a"], "fee": [1]})

    def failing():
        yield pa.table({"id": ["b"]})
        raise RuntimeError

    with pytest.raises(RuntimeError):
        write_snapshot(path, failing(), "id")
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600
    assert read(path, SMALL)["id"] == ["a"]


def test_a_snapshot_outlives_changes_to_the_contract(tmp_path):
    number, category = Column(type="number"), Column(type="category")
    old = Contract(id="id", columns={"fee": number, "zone": number, "lines": category, "x": number})
    table = {
        "id": ["01", "02"],
        "fee": [1.5, 2],
        "zone": [7, 8],
        "lines": ["2", "many"],
        "x": [1, 1],
    }
    path = snapshot(tmp_path / "s.parquet", table, old)
    columns = {
        "price": Column(type="number", aliases=("FEE",)),
        "zone": Column(type="category", map={"8": "north"}),
        "lines": number,
        "plan": category,
        "joined": Column(type="date"),
    }
    assert read(path, Contract(id="account", columns=columns)) == {
        "account": ["01", "02"],
        "price": [1.5, 2],
        "zone": ["7", "north"],
        "lines": [2, None],
        "plan": [None, None],
        "joined": [None, None],
        "__fault": [None, None],
    }


def test_a_damaged_snapshot_is_named(tmp_path):
    (tmp_path / "s.parquet").write_text("PAR1")
    with pytest.raises(ChurnError, match=r"s\.parquet is missing or damaged"):
        read(tmp_path / "s.parquet", SMALL)


def test_dated_files_and_one_table_give_the_same_snapshots(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "BYTES_HELD", 1)
    company = Company(25_000)
    deliver(company, tmp_path, DAYS)
    table = one_table(tmp_path / "all.csv", {d: company.extract(d) for d in DAYS})
    for name, past in (("a", PastExtracts(FileSource(tmp_path / EXTRACTS))), ("b", table)):
        counts = import_history(past, TELECOM, tmp_path / name, day(60))
        assert counts == {d: len(company.extract(d)) for d in DAYS}
    files, spilled = (imported_snapshots(tmp_path / name) for name in "ab")
    assert list(files) == list(spilled) == DAYS
    assert all(read(files[d], TELECOM) == read(spilled[d], TELECOM) for d in DAYS)


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        ("b,2,2025-09-09\n", "future"),
        ("b,2,\n", "line 3"),
        ("b,x,2025-01-02\nc,x,2025-01-02\n", "2 of the 2 rows of 2025-01-02"),
    ],
)
def test_a_bad_history_imports_nothing(tmp_path, last_rows, message):
    (tmp_path / "all.csv").write_text(f"id,fee,on\na,1,2025-01-01\n{last_rows}")
    with pytest.raises(ChurnError, match=message):
        import_history(
            PastExtracts(FileSource(tmp_path / "all.csv"), "on"), SMALL, tmp_path / "kept", day(9)
        )
    assert not [path for path in (tmp_path / "kept").iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("name", "message"), [("a.csv", "date column"), ("{as_of}.csv", "No file")]
)
def test_history_without_dates_is_refused(tmp_path, name, message):
    with pytest.raises(ChurnError, match=message):
        import_history(PastExtracts(FileSource(tmp_path / name)), SMALL, tmp_path / "kept", day(9))


def test_a_project_starts_from_one_table_and_events_and_finds_the_leak(tmp_path):
    company = Company(2500)
    deliver(company, tmp_path, [day(70)])

    def with_hindsight(as_of):
        rows = company.labelled(as_of, 30).rename_columns({"Churn": "closing"})
        notes = [f"note {id}" for id in rows[ID].to_pylist()]
        return rows.append_column("remark", pa.array(notes))

    past = one_table(tmp_path / "all.csv", {d: with_hindsight(d) for d in DAYS})
    draft = draft_from_history(past, id=ID, today=day(70))
    assert draft.rows == len(draft.sample) == len(np.unique(draft.sample[ID]))
    import_history(past, draft.contract, tmp_path / "kept", day(70))
    outcomes = draft_outcomes(FileSource(tmp_path / EVENTS), customer_id=ID)
    snapshots = imported_snapshots(tmp_path / "kept")
    history = open_history(
        FileSource(tmp_path / EVENTS), outcomes, snapshots, day(70), tmp_path / "events"
    )
    contract = leave_out_leaks(draft.contract, history)
    assert set(contract.columns) - set(contract.features) == {"closing", "remark"}
    assert "Month" not in contract.columns
