import pyarrow.parquet as pq
import pytest

from churn.demo.company import ID, Company
from churn.outcomes.history import ABSENCES_FILE, keep_history
from labels.small_company import (
    MONTHLY,
    TODAY,
    WEEKLY,
    customers,
    day,
    history,
    leavers,
    listed,
    members,
    snapshots,
)

PEOPLE = customers()
LEFT = dict(leavers(PEOPLE))
FOR_EVER = 10**4


def counted_as_back(known, on, ids):
    gone = [id for id in ids if LEFT.get(id, FOR_EVER) <= on]
    return set(gone) - members(known.already_left(day(on)), gone)


@pytest.mark.parametrize("linger", [60, FOR_EVER])
@pytest.mark.parametrize("short", [60, 180])
@pytest.mark.parametrize("lacks", ["a fifth", "every leaver"])
def test_one_short_extract_makes_no_comebacks(tmp_path, linger, short, lacks):
    lists = {n: listed(PEOPLE, n, linger) for n in MONTHLY}
    whole = lists[short]
    lists[short] = whole[len(whole) // 5 :] if lacks == "a fifth" else listed(PEOPLE, short)
    known = history(leavers(PEOPLE), snapshots(tmp_path, lists))
    for on in (short + 1, short + 20):
        assert not counted_as_back(known, on, listed(PEOPLE, on, linger))


def test_where_extracts_list_only_active_customers_being_listed_is_a_comeback(tmp_path):
    back = [id for id, left in LEFT.items() if 151 < left < 170][:5]
    lists = {n: listed(PEOPLE, n) + back * (n == 180) for n in MONTHLY}
    known = history(leavers(PEOPLE), snapshots(tmp_path, lists))
    assert counted_as_back(known, 180, lists[180]) == set(back)


def test_an_extract_a_few_days_behind_the_events_shows_no_comebacks(tmp_path):
    known = history(leavers(PEOPLE), snapshots(tmp_path, {n: listed(PEOPLE, n) for n in MONTHLY}))
    assert not counted_as_back(known, TODAY, listed(PEOPLE, TODAY - 5))


def test_leavers_of_other_regions_do_not_make_an_extract_look_active_only(tmp_path):
    region = list(PEOPLE)[::12]
    known = history(leavers(PEOPLE), snapshots(tmp_path, dict.fromkeys(MONTHLY, region)))
    assert not counted_as_back(known, TODAY, region)


def test_a_long_absence_is_a_comeback_even_where_leavers_stay_listed(tmp_path):
    back = next(id for id, left in LEFT.items() if left < 50)
    lists = {n: [id for id in PEOPLE if id != back or not 50 < n < 130] for n in MONTHLY}
    known = history(leavers(PEOPLE), snapshots(tmp_path, lists))
    assert counted_as_back(known, 150, PEOPLE) == {back}


@pytest.mark.parametrize("linger", [0, 20, 90])
@pytest.mark.parametrize("dates", [MONTHLY, WEEKLY, [196]], ids=["monthly", "weekly", "one"])
def test_lingering_leavers_are_never_scored(tmp_path, linger, dates):
    company = Company(500, start=day(0), daily_hazard=0.002, linger_days=linger)
    lists = {n: company.extract(day(n))[ID].to_pylist() for n in dates}
    events = company.events(day(TODAY)).to_pylist()
    rows = [(row[ID], (row["ChurnDate"] - day(0)).days) for row in events]
    ids = company.extract(day(TODAY))[ID].to_pylist()
    truth = zip(ids, company.true_probability(day(TODAY)), strict=True)
    gone = {id for id, chance in truth if chance != chance} & {id for id, _ in rows}
    assert gone <= members(history(rows, snapshots(tmp_path, lists)).already_left(day(TODAY)), ids)


def test_searching_night_by_night_finds_what_one_search_would(tmp_path):
    lists = {n: listed(PEOPLE, n, 20)[40 * (n % 4 == 0) :] for n in WEEKLY[:14]}
    paths, cache = snapshots(tmp_path, lists), tmp_path / ABSENCES_FILE

    def search(today, withdrawn=None):
        rows = [(id, left) for id, left in LEFT.items() if left <= today - 3]
        known = {d: path for d, path in paths.items() if d <= day(today) and d != day(withdrawn)}
        cached = history(rows, known, today, cache)
        keep_history(cached, tmp_path)
        assert cached.absences.sort_by("id").equals(
            history(rows, known, today).absences.sort_by("id")
        )

    for today in lists:
        search(today)
    search(91, withdrawn=84)


def test_comebacks_that_an_earlier_release_took_from_a_short_extract_are_undone(tmp_path):
    paths = snapshots(tmp_path, {n: list(PEOPLE)[200 * (n == 90) :] for n in MONTHLY})
    found = history(leavers(PEOPLE), paths).absences
    old = found.select(["id", "left_on", "missed_on"]).rename_columns(["id", "left_on", "gone_on"])
    pq.write_table(old.replace_schema_metadata(found.schema.metadata), tmp_path / ABSENCES_FILE)
    known = history(leavers(PEOPLE), paths, cache=tmp_path / ABSENCES_FILE)
    assert not counted_as_back(known, TODAY, PEOPLE)
