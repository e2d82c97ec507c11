from datetime import date, timedelta

import numpy as np
import pytest

from churn.demo.company import EVENT_DATE, ID, LABEL, Company

START = date(2025, 1, 1)


def day(number):
    return START + timedelta(number)


def churned(table):
    return np.array(table[LABEL].to_pylist()) == "Yes"


def test_the_columns_are_telcos(public_data):
    header = (public_data / "telco.csv").read_text().splitlines()[0]
    assert Company(50).labelled(START).column_names == header.split(",")


def test_a_day_is_the_same_whatever_was_asked_before():
    travelled = Company(500, seed=3)
    travelled.extract(day(300))
    assert travelled.extract(day(90)) == Company(500, seed=3).extract(day(90))
    assert travelled.events(day(90)) == Company(500, seed=3).events(day(90))
    assert travelled.extract(day(90)) != Company(500, seed=4).extract(day(90))


@pytest.mark.parametrize("options", [{}, {"change_on": day(70)}, {"price_rise_effect": 4}])
def test_customers_leave_as_often_as_their_true_probability_says(options):
    company = Company(30_000, days=100, **options)
    truth = company.true_probability(day(60), 30)
    truth = truth[~np.isnan(truth)]
    left = churned(company.labelled(day(60), 30))
    for group in (truth > np.median(truth), truth <= np.median(truth)):
        assert abs(left[group].sum() - truth[group].sum()) < 3.5 * np.sqrt(truth[group].sum())


def test_events_arrive_late_but_within_the_stated_delay():
    company = Company(5000, max_event_delay=5)

    def dated_by_day_50(known_on):
        return sum(when <= day(50) for when in company.events(known_on)[EVENT_DATE].to_pylist())

    assert dated_by_day_50(day(50)) < dated_by_day_50(day(55)) == dated_by_day_50(day(99))


@pytest.mark.parametrize("linger_days", [0, 1000])
def test_people_join_and_come_back_and_are_listed_once(linger_days):
    company = Company(3000, linger_days=linger_days)
    first, last = (company.extract(day(n))[ID].to_pylist() for n in (0, 365))
    leavers = company.events(day(365))[ID].to_pylist()
    assert len(last) == len(set(last))
    assert set(last) - set(first)
    assert len(leavers) > len(set(leavers))


def test_a_contact_changes_only_the_future_of_those_contacted():
    company = Company(5000)
    before = company.labelled(day(20), 30)
    called = np.arange(len(before)) % 2 == 0
    company.contact(before[ID].filter(called).to_pylist(), day(20), multiplier=0)
    after = company.labelled(day(20), 30)
    assert after.drop_columns(LABEL) == before.drop_columns(LABEL)
    assert churned(before)[called].any()
    assert not churned(after)[called].any()
    assert (churned(after) == churned(before))[~called].all()
