import numpy as np
import pyarrow as pa
import pytest

from churn.outcomes.cohorts import label_cohort
from churn.outcomes.performance import realised_performance
from churn.retention.control_weights import ControlWeights
from churn.retention.effect import compare_arms
from churn.retention.selection import ArmAssigner, Eligibility, select_calls
from outcomes.made_history import TELECOM, company_snapshots, day
from retention.simulated_campaign import SimulatedCampaign


def ranked(count, **columns):
    ids, ranks = [str(number) for number in range(count)], np.arange(1, count + 1)
    rows = {"customer_id": ids, "churn_probability": 1 / ranks, "risk_rank": ranks, **columns}
    shuffled = pa.table(rows).take(np.random.default_rng(0).permutation(count))
    return lambda: shuffled.to_batches(1000)


def test_being_enrolled_never_depends_on_a_customers_own_arm():
    scores, assigner = ranked(60), ArmAssigner("salt", 0.3)

    def reached(id, is_control):
        standing = Eligibility({"3": "opted out"}, {id: is_control})
        return id in select_calls(scores, 20, lambda _: standing, assigner).priorities

    outcomes = [(reached(id, True), reached(id, False)) for id in map(str, range(60))]
    assert set(outcomes) == {(True, True), (False, False)}


def test_capacity_is_filled_however_many_are_barred_and_blank_values_come_last():
    scores = ranked(30_000, customer_value=[1.0] * 29_996 + [None, -5.0, None, 0.001])
    barred = dict.fromkeys(map(str, range(29_995)), "opted out")
    selection = select_calls(scores, 9, lambda _: Eligibility(barred, {}), None)
    assert list(selection.priorities) == ["29995", "29999", "29996", "29998", "29997"]
    assert selection.passed_over == {"opted out": 29_995}
    all_tied = ranked(5000, customer_value=[0.0] * 5000)
    selection = select_calls(all_tied, 3, lambda _: Eligibility({}, {}), None)
    assert list(selection.priorities) == ["0", "1", "2"]


@pytest.mark.parametrize("treated_rate", [0.2, 0.12])
def test_the_interval_covers_the_truth_95_times_in_100(treated_rate):
    random, covered = np.random.default_rng(0), []
    for _ in range(2000):
        is_control = random.random(1500) < 0.1
        churned = random.random(1500) < np.where(is_control, 0.2, treated_rate)
        effect = compare_arms(is_control, churned, np.full(1500, np.nan))
        covered.append(effect["difference_low"] <= 0.2 - treated_rate <= effect["difference_high"])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


@pytest.fixture(scope="module")
def halved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("halved")
    campaign = SimulatedCampaign(folder, 1, 0.5, 20_000, 1, capacity=250, control_share=0.2)
    for number in range(60):
        campaign.night(number)
    return campaign, folder


def test_the_verdict_waits_for_its_date_and_for_the_events_and_then_stands(halved):
    campaign, _ = halved
    [early] = campaign.look(65)
    assert (early.status, early.verdict_on, early.difference) == ("too early", str(day(66)), None)
    assert campaign.look(90, events_of=62)[0].status == "too early"

    [effect] = campaign.look(66)
    saved, value = campaign.true_effect(29, 66)
    assert effect.status == "calling helps"
    assert effect.difference_low < saved < effect.difference_high
    assert effect.value_saved_low < value < effect.value_saved_high
    assert effect.customers_saved == pytest.approx(effect.difference * effect.treated_customers)
    assert effect.control_customers / effect.treated_customers == pytest.approx(0.25, abs=0.02)
    assert effect.control_contacted == 0
    assert campaign.look(120) == [effect]


def test_saved_customers_do_not_lower_the_labels_or_the_realised_rate(halved):
    campaign, folder = halved
    history = campaign.history(70, company_snapshots(campaign.company, folder, [25]))
    keep = ControlWeights(campaign.database, history, 30)
    truth = np.nanmean(campaign.company.true_probability(day(25)))
    ignoring_calls = label_cohort(history, TELECOM, day(25), 10**6)
    assert ignoring_calls.churned.mean() < 0.75 * truth

    for max_rows in (10**6, 4000):
        cohort = label_cohort(history, TELECOM, day(25), max_rows, keep)
        assert cohort.churned.mean() == pytest.approx(truth, rel=0.15)
    assert len(cohort.ids.unique()) > 0.9 * len(cohort.ids)
    ids = ignoring_calls.ids
    [realised] = realised_performance(history, TELECOM, day(25), ids, np.zeros(len(ids)), keep)
    assert realised.actual_rate == pytest.approx(truth, rel=0.15)


def test_lists_that_nobody_calls_change_no_weight(tmp_path):
    campaign = SimulatedCampaign(tmp_path, 0, 0.5, reach=0)
    selection, _ = campaign.night(0)
    keep = ControlWeights(campaign.database, campaign.history(40), 30)
    assert set(keep(day(0), pa.array(list(selection.priorities)))) == {1}


def test_calls_without_a_control_group_are_admitted_to_bias_training(tmp_path):
    campaign = SimulatedCampaign(tmp_path, 0, 0.5, control_share=0)
    selection, _ = campaign.night(0)
    keep = ControlWeights(campaign.database, campaign.history(40), 30)
    assert set(keep(day(0), pa.array(list(selection.priorities)))) == {1}
    assert "no control group" in keep.notes[0]


def test_too_few_put_the_verdict_off_and_a_new_campaign_lets_the_old_one_finish(tmp_path):
    campaign = SimulatedCampaign(tmp_path, 0, 0.5, reach=0, enrolment_days=2, control_share=0.3)
    first, _ = campaign.night(0)
    [effect] = campaign.look(38, completeness="calendar")
    assert (effect.status, effect.verdict_on, effect.difference) == ("too few", str(day(40)), None)

    campaign.configure(campaign="new offer")
    second, _ = campaign.night(1)
    again = first.priorities.keys() & second.priorities.keys()
    assert len(again) > 20
    assert all((first.priorities[id] is None) == (second.priorities[id] is None) for id in again)
    assert not again & {row["customer_id"] for row in second.enrolled}
    later, _ = campaign.night(30)
    controls = {id for id, priority in first.priorities.items() if priority is None}
    assert any(later.priorities.get(id) for id in controls)
    old, new = campaign.look(45)
    assert (old.status, old.ended_on, old.verdict_on) == ("too few", str(day(1)), None)
    assert new.campaign == "new offer"
