from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from churn.drafting.event_columns import draft_outcomes
from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.outcomes.events import read_events
from churn.outcomes.history import History
from labels.small_company import TODAY, customers, day, history, leavers, members, written

PEOPLE = customers(300)
TRUTH = {(id, day(left)) for id, left in leavers(PEOPLE)}


def departures(known):
    return {(row["id"], row["left_on"]) for row in known.past_departures.to_pylist()}


def read(source, **given):
    settings = draft_outcomes(source, customer_id="id", **given)
    return History({}, read_events(source, settings, day(TODAY)), settings, day(TODAY))


def with_plan_changes():
    """Return id, start and end. Every third customer changes plan, and some have had an add-on."""
    rows = []
    for number, (id, left) in enumerate(PEOPLE.items()):
        turn = (left or TODAY) // 2
        periods = [(-400 - number, left)] if number % 3 else [(-400 - number, turn), (turn, left)]
        periods += [(-300, turn)] * (number % 7 == 0)
        rows += [(id, day(start), day(end)) for start, end in periods]
    return rows


def test_leaving_equals_a_day_by_day_count_of_running_subscriptions():
    random, grace = np.random.default_rng(0), 3
    rows = [
        (f"c{random.integers(150)}", None if length > 28 else int(start + length), int(start))
        for start, length in zip(
            random.integers(0, 90, 500), random.integers(0, 30, 500), strict=True
        )
    ]
    running = {
        (id, n) for id, end, start in rows for n in range(start, (150 if end is None else end) + 1)
    }
    starts = {(id, start) for id, _, start in rows}
    carried_on = {
        (id, n) for id, end, start in rows for n in range(start, 150 if end is None else end)
    }
    expected = {
        (id, day(n))
        for id, n in running - carried_on
        if n < 150 and not any((id, n + later) in starts for later in range(1, grace + 1))
    }
    assert departures(history(rows, grace_days=grace)) == expected


def test_a_customer_is_eligible_through_a_late_renewal_but_not_through_a_real_gap():
    known = history([("late", 10, 0), ("late", None, 16), ("back", 10, 0), ("back", None, 60)])
    away = [members(known.already_left(day(n)), ["late", "back"]) for n in (9, 12, 59, 60)]
    assert away == [set(), {"back"}, {"back"}, set()]


def test_a_date_waits_for_the_grace_period_to_mature():
    rows = [(id, left, -400) for id, left in PEOPLE.items()]
    short, long = (history(rows, grace_days=days).maturity.complete_through for days in (7, 30))
    assert (short - long).days == 23


@pytest.mark.parametrize(
    "never",
    [
        *("", "NULL", "0", "0000-00-00", "0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01"),
        *("1970-01-01 00:00:00", "1969-12-31", "2000-01-01", "2024-01-01", "2035-12-31"),
        *("2099-12-31", "9999-12-31 23:59:59", "99991231", "2958465", "253402300799"),
    ],
)
def test_a_placeholder_end_is_no_end(tmp_path, never):
    rows = [
        (id, day(-300 - n % 90), day(left) or never) for n, (id, left) in enumerate(PEOPLE.items())
    ]
    known = read(written(tmp_path / "e.csv", ["id", "start", "end"], rows), date="end")
    assert departures(known) == TRUTH
    assert not len(known.notices(day(TODAY)))


def test_a_yearly_day_on_which_everybody_leaves_is_no_placeholder(tmp_path):
    rows = [(n, date(2018 + n % 7, 12, 31)) for n in range(140)]
    assert len(departures(read(written(tmp_path / "e.csv", ["id", "end"], rows)))) == 140


def seconds(when):
    return int(datetime(when.year, when.month, when.day, 13, 7, 9, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    "spell",
    [
        seconds,
        lambda when: seconds(when) + 0.25,
        lambda when: seconds(when) * 10**3,
        lambda when: seconds(when) * 10**6,
        lambda when: seconds(when) * 10**9,
        lambda when: (when - date(1899, 12, 30)).days + 0.6,
        lambda when: f"{when:%Y%m%d}130709",
    ],
    ids=["seconds", "fractions", "ms", "us", "ns", "spreadsheet", "compact"],
)
def test_events_may_be_dated_with_numbers(tmp_path, spell):
    rows = [(id, spell(left)) for id, left in TRUTH]
    assert departures(read(written(tmp_path / "e.csv", ["id", "churned_at"], rows))) == TRUTH


def test_someone_who_left_in_a_month_was_a_customer_on_its_first_day(tmp_path):
    known = read(written(tmp_path / "e.csv", ["id", "left"], [("a", "2025-02")]))
    assert departures(known) == {("a", date(2025, 2, 28))}


def test_the_far_dates_of_spark_are_read_whole(tmp_path):
    ends = [datetime(9999, 12, 31), datetime(2025, 3, 1, 23, 59)]
    table = pa.table({"id": ["a", "b"], "end": ends})
    path = tmp_path / "e.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    known = read(FileSource(path))
    assert known.events.placeholders == (date.max,)
    assert departures(known) == {("b", date(2025, 3, 1))}


@pytest.mark.parametrize(
    ("header", "start"),
    [
        (["signup", "valid_from", "updated_at"], "valid_from"),
        (["Customer Start", "Created", "Canceled At"], "Created"),
        (["kunde_seit", "gueltig_ab", "geaendert"], "gueltig_ab"),
    ],
)
def test_init_finds_the_start_among_other_dates(tmp_path, header, start):
    rows = [(id, day(-900), began, day(TODAY), end) for id, began, end in with_plan_changes()]
    known = read(written(tmp_path / "e.csv", ["id", *header, "end"], rows), date="end")
    assert (known.settings.start, departures(known)) == (start, TRUTH)


@pytest.mark.parametrize("others", [[], ["a", "b"]])
def test_init_asks_when_ids_repeat_and_the_start_is_not_clear(tmp_path, others):
    rows = [(id, *[began] * len(others), end) for id, began, end in with_plan_changes()]
    with pytest.raises(ChurnError, match="--event-start"):
        read(written(tmp_path / "e.csv", ["id", *others, "end"], rows), date="end")


def test_a_list_of_leavers_keeps_both_leavings_of_a_customer(tmp_path):
    rows = [("a", day(-9), day(5)), ("a", day(-9), day(90)), ("b", day(-8), day(7))]
    assert (
        len(
            departures(read(written(tmp_path / "e.csv", ["id", "joined", "end"], rows), date="end"))
        )
        == 3
    )


def test_with_no_start_set_a_row_without_an_end_still_keeps_the_customer():
    assert departures(history([("a", 5), ("a", None), ("b", 5)])) == {("b", day(5))}


def test_notice_is_a_last_end_that_lies_ahead():
    rows = [(id, left, -400) for id, left in PEOPLE.items()]
    rows += [("notice", 220, 0), ("switch", 220, 0), ("switch", None, 220)]
    rows += [("add-on", None, 0), ("add-on", 220, 9), ("away", 50, 0), ("away", 300, 250)]
    assert history(rows).notices(day(TODAY)).to_pylist() == [
        {"id": "notice", "leaves_on": day(220)}
    ]


def test_a_future_dated_event_is_notice():
    known = history([*leavers(PEOPLE), ("notice", 220)])
    assert known.notices(day(TODAY))["id"].to_pylist() == ["notice"]
    assert members(known.left_between(day(201), day(220)), ["notice", "c0"]) == {"notice"}


@pytest.mark.parametrize("with_terms", [1, 3], ids=["all", "a third"])
def test_the_end_of_a_current_term_is_no_notice(with_terms):
    rows = [
        (id, left or (None if n % with_terms else TODAY + 1 + n % 29), -400)
        for n, (id, left) in enumerate(PEOPLE.items())
    ]
    assert not len(history(rows).notices(day(TODAY)))


def test_what_happened_after_a_past_date_is_no_notice():
    assert not len(history(leavers(PEOPLE)).notices(day(100)))


def monthly_terms(known_on):
    return [
        (id, start + 29, start)
        for id, left in PEOPLE.items()
        for start in range(-29, min(left or 999, known_on) + 1, 30)
    ]


def test_nobody_has_left_on_the_day_that_all_terms_end():
    known, stayers = history(monthly_terms(180), today=180), [i for i in PEOPLE if not PEOPLE[i]]
    assert not members(known.already_left(day(180)), stayers)


def test_terms_that_run_out_in_a_stalled_table_are_not_learned_as_churn():
    terms = [(id, end + len(id) * 9, start + len(id) * 9) for id, end, start in monthly_terms(150)]
    stalled = history([row for row in terms if row[2] <= 120])
    assert day(80) < stalled.maturity.complete_through < day(120)
