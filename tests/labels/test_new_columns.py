import pyarrow as pa

from churn.extracts.frame_source import FrameSource
from churn.extracts.reader import read_batches
from churn.settings.contract import Column, Contract
from churn.snapshots.files import read_snapshot, remove_customers, write_snapshot
from churn.snapshots.importing import PastExtracts, import_history
from labels.small_company import day, written

BEFORE = Contract(id="id", columns={"fee": Column(type="number")})
AFTER = Contract(
    id="id",
    columns={"price": Column(type="number", aliases=("fee",)), "plan": Column(type="category")},
)


def test_an_import_adds_a_new_column_to_a_published_date_and_changes_nothing_else(tmp_path):
    published = tmp_path / "published.parquet"
    night = FrameSource(pa.table({"id": ["a", "b", "c"], "fee": [1, 2, 3]}))
    write_snapshot(published, read_batches(night, BEFORE, need_id=True, need_label=False), "id")

    def imported(plan):
        rows = [(day(0), "b", 9, plan), (day(0), "a", 9, "basic"), (day(0), "z", 9, "secret")]
        source = written(tmp_path / "past.csv", ["on", "id", "price", "plan"], rows)
        past, folder = PastExtracts(source, "on"), tmp_path / "snapshots"
        import_history(past, AFTER, folder, day(9), published={day(0): published})
        [read] = read_snapshot(published, AFTER, AFTER.features)
        return read["price"].to_pylist(), read["plan"].to_pylist()

    assert imported("pro") == ([1, 2, 3], ["basic", "pro", None])
    remove_customers(published, pa.array(["c"]))
    assert imported("plus") == ([1, 2], ["basic", "plus"])
