from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from churn.features.changes import Change, ChangeFeatures, earlier_date
from churn.features.feature_set import FeatureSet
from churn.settings.contract import Column
from outcomes.made_history import SMALL, day, snapshot

FEE = Change(column="fee", days=30)


def moved(snapshots, fees, change=FEE, contract=SMALL):
    features = pa.table({change.column: pa.array(fees.values(), pa.float64())})
    source = ChangeFeatures([change], snapshots, contract, day(30))
    return source.add_to(features, pa.array(list(fees)))[change.name].to_pylist(), source.notes


def test_a_change_is_todays_value_less_the_earlier_one(tmp_path):
    earlier = {
        "id": ["up", "same", "blank", "twice", "twice", "torn", "torn", "torn"],
        "fee": [10, 29.85, None, 1, 1, 1, 1, 2],
    }
    snapshots = {day(0): snapshot(tmp_path / "s.parquet", earlier)}
    today = {"up": 12.5, "same": 29.85, "blank": 5, "twice": 0, "torn": 9, "new": 9}
    assert moved(snapshots, today) == ([2.5, 0, 0, -1, 0, 0], [])


def test_without_an_earlier_snapshot_changes_are_unknown_and_the_run_says_so(tmp_path):
    snapshots = {day(29): snapshot(tmp_path / "s.parquet", {"id": ["a"], "fee": [1]})}
    snapshots[day(0)] = tmp_path / "deleted.parquet"
    values, notes = moved(snapshots, {"a": 2})
    assert values == [None]
    assert "no snapshot" in notes[0]


def test_a_column_added_since_has_an_unknown_change(tmp_path):
    snapshots = {day(0): snapshot(tmp_path / "s.parquet", {"id": ["a"], "fee": [1]})}
    contract = SMALL.model_copy(update={"columns": {"calls": Column(type="number")}})
    assert moved(snapshots, {"a": 2}, Change(column="calls", days=30), contract)[0] == [None]


@pytest.mark.parametrize(
    ("kept", "used"), [([-1, 0, 1], 0), ([2, -2], -2), ([-7, 9], -7), ([-8, 8, 30, 60], None)]
)
def test_the_nearest_earlier_snapshot_stands_in_for_a_missing_one(kept, used):
    assert earlier_date(map(day, kept), day(30), 30) == (None if used is None else day(used))


def test_batches_in_any_order_on_several_threads_get_the_same_changes(tmp_path):
    numbers = np.random.default_rng(0).permutation(100_000)
    ids = pa.array(numbers).cast(pa.string())
    snapshots = {day(0): snapshot(tmp_path / "s.parquet", {"id": ids, "fee": numbers})}
    source = ChangeFeatures([FEE], snapshots, SMALL, day(30))

    def batch(chosen):
        features = pa.table({"fee": 3.0 * chosen})
        return source.add_to(features, pa.array(chosen).cast(pa.string()))[FEE.name].to_numpy()

    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(batch, np.array_split(np.arange(100_000), 37))))
    assert (found == 2 * np.arange(100_000)).all()


def test_a_change_is_captioned_after_its_column_and_no_extract_is_asked_for_it():
    contract = SMALL.model_copy(update={"columns": {"fee": Column(type="number", caption="Bill")}})
    extended = FeatureSet(contract, (FEE,))
    assert extended.captions[FEE.name] == "30-day change in Bill"
    assert extended.contract.features == contract.features
