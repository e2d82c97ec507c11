import pytest

from churn.errors import ChurnError
from churn.outcomes.reconciliation import require_agreement
from labels.small_company import MONTHLY, WEEKLY, customers, history, leavers, listed, snapshots

PEOPLE = customers(1200)
LEFT = leavers(PEOPLE)


def extracts(folder, people=PEOPLE, dates=MONTHLY, linger=0):
    return snapshots(folder, {n: listed(people, n, linger) for n in dates})


def test_events_with_other_ids_are_refused_with_both_shares(tmp_path):
    rows = [(id + "-secret" * bool(n % 4), left) for n, (id, left) in enumerate(LEFT)]
    with pytest.raises(ChurnError, match=r"^7\d% of the customers .* 7\d% of that") as refusal:
        require_agreement(history(rows, extracts(tmp_path)))
    assert "spell ids" in refusal.value.fix
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("dates", [MONTHLY, WEEKLY], ids=["monthly", "weekly"])
@pytest.mark.parametrize(("first", "last"), [(0, 200), (60, 200), (150, 200), (60, 90)])
def test_a_feed_that_loses_half_its_events_is_refused(tmp_path, dates, first, last):
    rows = [row for n, row in enumerate(LEFT) if n % 2 or not first < row[1] <= last]
    known = extracts(tmp_path, dates=dates)
    with pytest.raises(ChurnError, match="no churn event"):
        require_agreement(history(rows, known))
    require_agreement(history(rows, known, max_unexplained=0.7))


def test_a_halved_feed_is_refused_where_leavers_linger(tmp_path):
    with pytest.raises(ChurnError, match="no churn event"):
        require_agreement(history(LEFT[::2], extracts(tmp_path, linger=45)))


def test_extracts_of_one_region_work_with_the_whole_companys_events(tmp_path):
    region = dict(list(PEOPLE.items())[::5])
    require_agreement(history(LEFT, extracts(tmp_path, region)))
    with pytest.raises(ChurnError, match="no churn event"):
        require_agreement(history(LEFT[::3], extracts(tmp_path, region)))


@pytest.mark.parametrize("short", [0, 90, 180])
def test_a_short_extract_is_not_held_against_the_events(tmp_path, short):
    lists = {n: listed(PEOPLE, n)[300 * (n == short) :] for n in MONTHLY}
    require_agreement(history(LEFT, snapshots(tmp_path, lists)))


@pytest.mark.parametrize("linger", [0, 45])
@pytest.mark.parametrize(("first", "last"), [(0, 70), (60, 100), (150, 200)])
def test_only_the_time_that_the_events_cover_is_compared(tmp_path, first, last, linger):
    rows = [row for row in LEFT if not first < row[1] <= last]
    require_agreement(history(rows, extracts(tmp_path, dates=WEEKLY, linger=linger)))


@pytest.mark.parametrize("size", [60, 300, 3000])
def test_a_few_accounts_may_vanish_for_other_reasons(tmp_path, size):
    people = customers(size, seed=size)
    rows = [row for n, row in enumerate(leavers(people)) if n % 7]
    require_agreement(history(rows, extracts(tmp_path, people)))
