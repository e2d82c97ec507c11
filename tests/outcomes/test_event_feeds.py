import csv
from datetime import datetime

import numpy as np
import pytest

from churn.drafting.event_columns import draft_outcomes
from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.outcomes.events import read_events
from churn.outcomes.history import EVENTS_FILE, History, keep_history, open_history
from churn.outcomes.kept_events import KeptEvents
from churn.outcomes.maturity import find_maturity
from churn.settings.contract import Format
from outcomes.made_history import day, events, settings


def mature(days, today, **changes):
    left_on = events(*(("a", int(n)) for n in days)).rows["left_on"]
    maturity = find_maturity(left_on, settings(**changes), day(today))
    return [n for n in range(today + 1) if maturity.is_mature(day(n))], " ".join(maturity.notes)


def daily(first, last):
    return [*range(first, last + 1)] * 20


def written(tmp_path, text):
    (tmp_path / "events.csv").write_text(text)
    return FileSource(tmp_path / "events.csv")


def opened_and_kept(source, chosen, snapshots, today, folder):
    history = open_history(source, chosen, snapshots, today, folder)
    keep_history(history, folder)
    return history


def test_a_date_matures_after_its_horizon_and_the_lag():
    assert mature(daily(0, 100), today=100) == (list(range(64)), "")


def test_a_stalled_feed_stops_dates_from_maturing():
    dates, notes = mature(daily(0, 100), today=200)
    assert dates[-1] == 63
    assert "stalled" in notes


def test_cancellations_dated_in_advance_do_not_hide_a_stall():
    dates, notes = mature([*daily(0, 100), *range(101, 400, 3)], today=200)
    assert dates[-1] <= 63
    assert "all but stop" in notes


def test_a_hole_in_the_feed_leaves_out_the_dates_that_it_touches():
    dates, _ = mature(daily(0, 100) + daily(121, 300), today=300)
    assert dates == [*range(64), *range(120, 264)]


def test_dates_before_the_first_event_are_not_mature():
    assert mature(daily(50, 100), today=100)[0][0] == 49


def test_no_events_means_nothing_is_mature():
    assert mature([], today=100, completeness="calendar")[0] == []


def test_a_feed_can_be_trusted_by_the_calendar():
    assert mature([3], today=100, completeness="calendar")[0][-1] == 63


@pytest.mark.parametrize(
    "days",
    [
        [n for n in daily(0, 365) if n % 7 < 5],
        [n for n in daily(0, 365) if n % 30 == 0],
        np.random.default_rng(0).integers(0, 366, 60),
    ],
    ids=["weekdays", "month ends", "rare"],
)
def test_a_naturally_uneven_feed_is_no_stall(days):
    dates, notes = mature(days, today=365)
    assert notes == ""
    assert dates == list(range(dates[0], max(days) - 36))


@pytest.mark.parametrize(
    ("now_listed", "counted"),
    [
        (range(50, 100), 100),
        (range(70), 100),
        ([], 100),
        (range(0, 100, 2), 100),
        ([n for n in range(100) if n != 40], 99),
    ],
    ids=["purged", "cut short", "emptied", "half lost", "one withdrawn"],
)
def test_events_lost_by_the_source_still_count_but_a_correction_is_followed(
    tmp_path, now_listed, counted
):
    def read_and_keep(fresh):
        kept = KeptEvents(tmp_path / EVENTS_FILE, settings()).add_to(fresh, day(100))
        keep_history(History({}, kept, settings(), day(100)), tmp_path)
        return kept

    read_and_keep(events(*((str(n), n) for n in range(100))))
    for _ in range(2):
        kept = read_and_keep(events(*((str(n), n) for n in now_listed)))
        assert len(kept.ended) == counted
        assert bool(kept.notes) == (counted == 100)


def test_a_source_emptied_down_to_its_header_forgets_nobody(tmp_path):
    def opened(rows):
        source = written(tmp_path, f"customerID,ChurnDate\n{rows}")
        return opened_and_kept(source, settings(), {}, day(9), tmp_path / "kept")

    assert len(opened("").events.rows) == 0
    opened("a,2025-01-02\n")
    assert opened("").events.rows["id"].to_pylist() == ["a"]


def test_correcting_the_settings_forgets_events_that_were_misread(tmp_path):
    rows = "".join(f"{n},{day(n)},{day(n + 10)}\n" for n in range(50))
    source = written(tmp_path, f"customerID,told,ChurnDate\n{rows}")
    for column in ("told", "ChurnDate"):
        chosen = settings().model_copy(update={"date": column})
        history = opened_and_kept(source, chosen, {}, day(60), tmp_path / "kept")
    assert sorted(history.events.rows["left_on"].to_pylist()) == [day(n) for n in range(10, 60)]


def test_unreadable_events_are_reported_and_many_are_refused(tmp_path):
    def source(good):
        rows = "".join(f"{n},2025-01-02\n" for n in range(good))
        return written(tmp_path, f"customerID,ChurnDate\nsecret,soon\n{rows}")

    assert "line 2" in read_events(source(200), settings()).notes[0]
    with pytest.raises(ChurnError, match="line 2") as refusal:
        read_events(source(10), settings())
    assert "secret" not in str(refusal.value)


def test_plain_events_need_no_options(tmp_path):
    source = written(tmp_path, "why;Kunde;Datum\nPreis;007;25.03.2025\nUmzug;008;01.04.2025\n")
    drafted = draft_outcomes(source, customer_id="kunde")
    assert (drafted.id, drafted.date, drafted.start) == ("Kunde", "Datum", None)
    rows = read_events(source, drafted).rows.sort_by("id")
    assert [(row["id"], row["left_on"].month) for row in rows.to_pylist()] == [
        ("007", 3),
        ("008", 4),
    ]


@pytest.mark.parametrize(
    ("text", "asks_for"),
    [
        ("id,left\n1,01/02/2025\n", "--date-order"),
        ("id,told,left\n1,2025-01-02,2025-02-02\n", "--event-date"),
        ("account,user,left\n1,2,2025-02-02\n", "--event-id"),
    ],
)
def test_init_asks_rather_than_guesses(tmp_path, text, asks_for):
    with pytest.raises(ChurnError, match=asks_for):
        draft_outcomes(written(tmp_path, text), customer_id="id")


def test_a_given_date_order_settles_unclear_dates(tmp_path):
    source = written(tmp_path, "id,left\n1,01/02/2025\n")
    drafted = draft_outcomes(source, customer_id="id", format=Format(date_order="day-first"))
    assert read_events(source, drafted).rows["left_on"].to_pylist() == [day(31)]


def test_a_real_table_of_subscriptions_is_read_as_events(public_data):
    source = FileSource(public_data / "untidy" / "subscriptions.csv")
    drafted = draft_outcomes(source, customer_id="customer_id", date="canceled_date")
    assert (drafted.start, drafted.format.date_order) == ("created_date", "month-first")
    with source.path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    read = read_events(source, drafted)
    assert {(row["id"], row["left_on"]) for row in read.ended.to_pylist()} == {
        (row["customer_id"], datetime.strptime(row["canceled_date"], "%m-%d-%Y").date())
        for row in rows
        if row["canceled_date"]
    }
    ids = read.ended["id"].unique()
    back = ids.filter(~History({}, read, drafted, day(0)).already_left(day(0)).among(ids))
    running = {row["customer_id"] for row in rows if not row["canceled_date"]}
    assert set(back.to_pylist()) == running & set(ids.to_pylist()) != set()
