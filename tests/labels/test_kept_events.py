import pyarrow.parquet as pq
import pytest

from churn.outcomes.history import EVENTS_FILE, keep_history, open_history
from churn.settings.outcomes import OutcomeSettings
from labels.small_company import TODAY, customers, day, history, leavers, listed, snapshots, written

PEOPLE = customers(1500)
LEFT = sorted(leavers(PEOPLE), key=lambda row: row[1])
WRONG = [(id, 100 + n % 50) for n, id in enumerate(listed(PEOPLE, TODAY)[:400])]
SETTINGS = OutcomeSettings(id="id", date="ended")


@pytest.fixture
def opened(tmp_path):
    def open_with(rows, rolled_back=(), snapshots=None):
        source = written(tmp_path / "e.csv", ["id", "ended"], [(id, day(n)) for id, n in rows])
        return open_history(
            source,
            SETTINGS,
            snapshots or {},
            day(TODAY),
            tmp_path / "kept",
            rolled_back=rolled_back,
        )

    return open_with


def test_reading_keeps_nothing(opened, tmp_path):
    opened(LEFT + WRONG).already_left(day(TODAY))
    assert not (tmp_path / "kept").exists()


def test_a_rollback_takes_back_only_what_its_run_brought(opened, tmp_path):
    keep_history(opened(LEFT), tmp_path / "kept", 1)
    keep_history(opened(LEFT + WRONG), tmp_path / "kept", 2)
    assert len(opened([]).departures) == len(LEFT + WRONG)
    assert len(opened([], rolled_back=[2]).departures) == len(LEFT)


def test_a_rolled_back_night_also_takes_back_what_the_training_before_it_kept(opened, tmp_path):
    keep_history(opened(LEFT), tmp_path / "kept", 1)
    keep_history(opened(LEFT + WRONG), tmp_path / "kept", 2)
    keep_history(opened(LEFT + WRONG), tmp_path / "kept", 3, since=1)
    assert len(opened([], rolled_back=[3]).departures) == len(LEFT)


def test_a_corrected_feed_is_believed_when_the_extracts_bear_it_out(opened, tmp_path):
    keep_history(opened(LEFT + WRONG), tmp_path / "kept", 1)
    extracts = snapshots(tmp_path, {180: listed(PEOPLE, 180)})
    assert len(opened(LEFT, snapshots=extracts).departures) == len(LEFT)
    assert len(opened(LEFT[::2], snapshots=extracts).departures) >= len(LEFT)


@pytest.mark.parametrize("stray", [TODAY + 30, TODAY])
def test_one_later_event_does_not_turn_a_cut_feed_into_corrections(opened, tmp_path, stray):
    keep_history(opened(LEFT), tmp_path / "kept", 1)
    assert len(opened([*LEFT[:-20], ("stray", stray)]).departures) == len(LEFT) + 1


def test_notice_can_be_withdrawn(opened, tmp_path):
    keep_history(opened([*LEFT, ("stays", TODAY + 30)]), tmp_path / "kept", 1)
    assert not len(opened(LEFT).notices(day(TODAY)))


def test_placeholders_that_an_earlier_release_kept_are_forgotten(opened, tmp_path):
    old = history([*LEFT, *((id, -45_656) for id, _ in WRONG)]).events.rows
    (tmp_path / "kept").mkdir()
    metadata = {"read_as": SETTINGS.model_dump_json(include={"id", "date", "format"})}
    pq.write_table(old.replace_schema_metadata(metadata), tmp_path / "kept" / EVENTS_FILE)
    assert len(opened(LEFT[100:]).departures) == len(LEFT)
