"""A snapshot doesn't name its id column: that is always the first."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from churn.settings.contract import Column, Contract
from churn.snapshots.files import read_ids, read_snapshot, remove_customers, write_snapshot
from outcomes.made_history import snapshot

COLUMNS = {"referrer": Column(type="category"), "fee": Column(type="number")}
# Each customer's referrer is the other one, and the extract lists the id last.
EXTRACT = {"referrer": ["b", "a"], "fee": [1.0, 2.0], "id": ["a", "b"]}


def test_rows_whose_id_is_not_first_are_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(ValueError, match="first column"):
        write_snapshot(tmp_path / "kept.parquet", [pa.table(EXTRACT)], "id")
    assert not list(tmp_path.iterdir())


def test_another_text_column_is_never_taken_for_the_id(tmp_path):
    path = snapshot(tmp_path / "kept.parquet", EXTRACT, Contract(id="id", columns=COLUMNS))
    # As plain text, so that only its place tells the id from it.
    rows = pq.read_table(path)
    place = rows.column_names.index("referrer")
    rows = rows.set_column(place, "referrer", rows[place].cast(pa.string()))
    write_snapshot(path, [rows], "id")

    assert pa.chunked_array(read_ids(path)).to_pylist() == ["a", "b"]
    renamed = Contract(id="account", columns=COLUMNS)
    [read] = read_snapshot(path, renamed, COLUMNS)
    assert read.select(["account", "referrer"]).to_pydict() == {
        "account": ["a", "b"],
        "referrer": ["b", "a"],
    }
    assert remove_customers(path, pa.array(["a"])) == ["a"]
    assert pq.read_table(path)["fee"].to_pylist() == [2.0]
