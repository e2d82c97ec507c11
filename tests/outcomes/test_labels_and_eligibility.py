import sqlite3
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from churn.errors import ChurnError
from churn.outcomes import absences
from churn.outcomes.cohorts import label_cohort
from churn.outcomes.history import ABSENCES_FILE, History, keep_history
from churn.outcomes.reconciliation import require_matching_ids
from outcomes.made_history import SMALL, day, events, listings, settings, snapshot

LABELS_IN_SQL = """
SELECT s.day, s.id,
       EXISTS (SELECT 1 FROM events e
               WHERE e.id = s.id AND e.day BETWEEN s.day + 1 AND s.day + :horizon)
FROM snapshots s
WHERE s.day + :horizon + :lag <= :today
  AND NOT EXISTS (
    SELECT 1 FROM events e
    WHERE e.id = s.id AND e.day <= s.day
      AND NOT EXISTS (
        SELECT 1 FROM snapshots since
        WHERE since.day >= e.day AND since.day < s.day
          AND s.id NOT IN (SELECT id FROM snapshots WHERE day = since.day)))
ORDER BY 1, 2
"""

IDS = st.sampled_from("abcde")
LISTS = st.dictionaries(st.integers(0, 12), st.sets(IDS, min_size=1), min_size=1, max_size=5)
LEFT = st.lists(st.tuples(IDS, st.integers(-2, 18)), min_size=1, max_size=10)


def history(snapshots, known, today=400, cache=None, **changes):
    return History(
        snapshots, known, settings(completeness="calendar", **changes), day(today), cache
    )


def gone(history, as_of, ids):
    left = history.already_left(day(as_of)).among(pa.array(list(ids)))
    return "".join(id for id, has_left in zip(ids, left, strict=True) if has_left)


@hypothesis_settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(LISTS, LEFT, st.integers(1, 4), st.integers(0, 2), st.integers(8, 18))
@example({5: set("abcde")}, [("a", 4), ("b", 5), ("c", 6), ("d", 8), ("e", 9)], 3, 2, 10)
@example({5: set("a"), 6: set("a")}, [("a", 9)], 3, 2, 10)
def test_labels_equal_those_of_a_plain_sql_query(lists, left, horizon, lag, today):
    left = [*left, ("z", 0)]
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE snapshots (day, id); CREATE TABLE events (id, day)")
    rows = [(n, id) for n, ids in lists.items() for id in ids]
    database.executemany("INSERT INTO snapshots VALUES (?, ?)", rows)
    database.executemany("INSERT INTO events VALUES (?, ?)", left)
    expected = database.execute(LABELS_IN_SQL, {"horizon": horizon, "lag": lag, "today": today})

    with tempfile.TemporaryDirectory() as folder:
        snapshots = listings(Path(folder), lists)
        known = history(snapshots, events(*left), today, horizon_days=horizon, label_lag_days=lag)
        cohorts = [label_cohort(known, SMALL, as_of, 1000) for as_of in known.mature_dates]
    assert expected.fetchall() == [
        ((cohort.as_of - day(0)).days, id, churned)
        for cohort in cohorts
        for id, churned in zip(cohort.ids.to_pylist(), cohort.churned, strict=True)
    ]


@hypothesis_settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(LISTS, LEFT, LISTS, LEFT)
def test_earlier_runs_never_change_who_is_eligible(lists, left, new_lists, new_left):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        snapshots = listings(folder, lists)
        keep_history(history(snapshots, events(*left), cache=folder / ABSENCES_FILE), folder)
        (folder / "new").mkdir()
        snapshots |= listings(folder / "new", new_lists)
        known = events(*left, *new_left)
        cached, fresh = (
            history(snapshots, known, cache=folder / ABSENCES_FILE),
            history(snapshots, known),
        )
        for as_of in range(15):
            assert gone(cached, as_of, "abcde") == gone(fresh, as_of, "abcde")


def test_a_leaver_is_eligible_again_only_after_dropping_out_of_the_extract(tmp_path):
    snapshots = listings(tmp_path, {0: "abc", 10: "ac", 200: "abc"})
    known = history(snapshots, events(("a", 5), ("b", 5), ("b", 250)))
    assert [gone(known, n, "abc") for n in (4, 5, 200, 250)] == ["", "ab", "a", "ab"]


def test_absence_from_an_extract_is_never_churn(tmp_path):
    known = history(listings(tmp_path, {0: "abc", 10: "a"}), events(("b", 5)))
    assert label_cohort(known, SMALL, day(0), 1000).churned.tolist() == [0, 1, 0]


def test_a_running_subscription_shows_a_comeback_without_any_snapshot():
    known = history({}, events(("a", 5, 0), ("a", None, 20), ("b", 5, 5), ("c", None, 0)))
    assert [gone(known, n, "abc") for n in (19, 20)] == ["ab", "b"]


@pytest.mark.parametrize(("still_listed", "eligible"), [(3, True), (40, False)])
def test_comebacks_from_before_the_first_snapshot_count_where_extracts_drop_leavers(
    tmp_path, still_listed, eligible
):
    snapshots = listings(tmp_path, {0: ["recent", *map(str, range(still_listed))]})
    known = history(snapshots, events(("recent", -3), *((str(n), -200) for n in range(40))))
    assert gone(known, 1, ["recent", "0"]) == ("recent" if eligible else "recent0")


def test_large_snapshots_show_a_comeback_after_a_week_away(tmp_path, monkeypatch):
    monkeypatch.setattr(absences, "LARGE_SNAPSHOT_BYTES", 0)
    snapshots = listings(tmp_path, {n: "b" if 3 <= n < 10 else "ab" for n in range(12)})
    assert gone(history(snapshots, events(("a", 3), ("b", 3))), 11, "ab") == "b"


def test_a_comeback_is_remembered_after_old_snapshots_are_removed(tmp_path):
    snapshots, known = listings(tmp_path, {10: "b", 20: "ab"}), events(("a", 5))
    keep_history(history(snapshots, known, cache=tmp_path / ABSENCES_FILE), tmp_path)
    snapshots.pop(day(10)).unlink()
    assert gone(history(snapshots, known, cache=tmp_path / ABSENCES_FILE), 22, "ab") == ""


def test_faulty_conflicting_and_already_labelled_rows_are_not_learned_from(tmp_path):
    contract = SMALL.model_copy(update={"label": "left", "positive": "y"})
    table = {"id": list("aabbcde"), "fee": list("1112x11"), "left": list("nnnnnyn")}
    known = history({day(0): snapshot(tmp_path / "0.parquet", table, contract)}, events(("e", 3)))
    assert label_cohort(known, contract, day(0), 1000).ids.to_pylist() == ["a", "e"]


def test_a_deleted_snapshot_is_a_reported_gap(tmp_path):
    snapshots = listings(tmp_path, {0: "ab", 1: "ab"})
    snapshots[day(0)].unlink()
    known = history(snapshots, events(("a", 0)))
    assert (known.mature_dates, gone(known, 2, "ab")) == ([day(1)], "a")
    assert "missing" in known.notes[0]


def test_an_immature_date_has_no_labels(tmp_path):
    known = history(listings(tmp_path, {0: "ab"}), events(("a", 1)), today=36)
    with pytest.raises(ChurnError, match="not known yet"):
        label_cohort(known, SMALL, day(0), 1000)


@pytest.mark.parametrize(
    ("leavers", "message"),
    [(["1", "2", "3", "10"], "leading zeros"), (["x", "y"], "None of the 2")],
)
def test_events_with_other_ids_are_refused_rather_than_read_as_nobody_left(
    tmp_path, leavers, message
):
    snapshots = listings(tmp_path, {0: ["01", "02", "03", "10", "11"]})
    with pytest.raises(ChurnError, match=message):
        require_matching_ids(history(snapshots, events(*((id, 3) for id in leavers))), day(0))


def test_ids_exported_again_with_their_zeros_are_accepted(tmp_path):
    ids = ["01", "02", "03", "04"]
    known = events(*((id, 3) for id in [*ids, *"1234"]))
    corrected = history(listings(tmp_path, {0: ids}), known)
    require_matching_ids(corrected, day(0))
    assert label_cohort(corrected, SMALL, day(0), 1000).churned.all()
