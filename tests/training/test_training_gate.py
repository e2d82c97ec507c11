from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from churn.settings.gate import GateSettings
from churn.training.gate import check_against_champion
from training.training_cases import changed, customers, first_training, training_set

LUCK = np.random.default_rng(1).random(6000)
ONE_DOWN = np.roll(np.arange(6000), 1)


def failures(rows):
    checks = check_against_champion(training_set(rows), first_training()[1], GateSettings())
    return {check.name for check in checks if check.outcome == "failed"}


def a_month_later(rows):
    return changed(rows, tenure=pc.add(rows.features["tenure"], 1))


def relabelled(how):
    return lambda rows: replace(rows, churned=how(rows.churned))


def recoded(name, how):
    return lambda rows: changed(rows, **{name: how(rows.features[name])})


def other_plan(plan):
    return pc.if_else(pc.equal(plan, "monthly"), "yearly", "monthly").dictionary_encode()


DAMAGE = {
    "labels flipped": ("champion_collapse", relabelled(lambda left: ~left)),
    "labels shifted": ("champion_collapse", relabelled(lambda left: left[ONE_DOWN])),
    "a fifth flipped": ("label_noise", relabelled(lambda left: left ^ (LUCK < 0.2))),
    "most leavers stay": ("churn_rate", relabelled(lambda left: left & (LUCK > 0.8))),
    "half the leavers missing": ("churn_rate", lambda r: r.where(~r.churned | (LUCK > 0.5))),
    "most stayers missing": ("churn_rate", lambda r: r.where(r.churned | (LUCK > 0.8))),
    "columns swapped": (
        "swapped:fee",
        lambda r: changed(r, fee=r.features["tenure"], tenure=r.features["fee"]),
    ),
    "doubled": ("units:fee", recoded("fee", lambda fee: pc.multiply(fee, 2))),
    "in cents": ("units:fee", recoded("fee", lambda fee: pc.multiply(fee, 100))),
    "zeros": ("constant:fee", recoded("fee", lambda fee: pc.if_else(LUCK < 0.33, 0.0, fee))),
    "blanks": ("blank:fee", recoded("fee", lambda fee: pc.if_else(LUCK < 0.5, None, fee))),
    "values flipped": ("flipped:plan", recoded("plan", other_plan)),
    "a column shifted": ("unrelated:plan", recoded("plan", lambda plan: plan.take(ONE_DOWN))),
}
TABLES = {
    "the same rows": customers,
    "a month later": lambda: a_month_later(customers()),
    "new customers": lambda: customers(first=10_000),
    "no ids": lambda: replace(customers(first=10_000), has_ids=False),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_table_is_refused_by_the_check_that_names_its_cause(damage, table):
    check, spoil = DAMAGE[damage]
    assert check in failures(spoil(TABLES[table]()))


@pytest.mark.parametrize("table", TABLES)
def test_a_sound_table_passes_with_a_price_rise_or_other_columns(table):
    rows = TABLES[table]()
    assert not failures(rows)
    assert not failures(rows.where(LUCK < 0.1))
    assert not failures(changed(rows, fee=pc.multiply(rows.features["fee"], 1.3)))
    assert not failures(changed(rows, luck=LUCK))
    assert not failures(rows.select(["fee", "region"]))


def test_moving_everyone_to_another_plan_is_no_flip():
    rows = a_month_later(customers())
    plans = pa.array(np.where(LUCK < 0.3, "family", "yearly")).dictionary_encode()
    assert "flipped:plan" not in failures(changed(rows, plan=plans))


def test_two_groups_that_trade_risks_and_not_sizes_are_no_flip():
    rows = customers(first=10_000)
    rows = rows.where((rows.features["plan"].to_numpy() == "yearly") | (LUCK < 0.7))
    assert "flipped:plan" not in failures(recoded("plan", other_plan)(rows))


def test_a_real_change_of_behaviour_passes():
    assert not failures(a_month_later(customers(rival=2)))
    assert not failures(customers(first=10_000, rival=2))


def test_a_wave_of_new_customers_passes():
    old, new = a_month_later(customers()), customers(3000, first=10_000)
    new = changed(new, tenure=np.zeros(3000))
    grown = replace(
        old,
        features=pa.concat_tables([old.features, new.features]).unify_dictionaries(),
        churned=np.append(old.churned, new.churned),
        customers=np.append(old.customers, new.customers),
    )
    assert not failures(grown)


@pytest.mark.parametrize(("table", "share"), [("the same rows", 0.15), ("a month later", 0.28)])
def test_fewer_lost_leavers_are_noticed_among_the_same_customers(table, share):
    rows = TABLES[table]()
    assert "changed_labels" in failures(replace(rows, churned=rows.churned & (share < LUCK)))


def test_a_few_corrected_labels_pass():
    rows = customers()
    assert not failures(replace(rows, churned=rows.churned ^ (LUCK < 0.01)))


def test_ids_shifted_by_a_row_are_refused():
    rows = customers()
    assert "shifted_ids" in failures(replace(rows, customers=rows.customers[ONE_DOWN]))


def test_flipped_labels_are_refused_though_a_column_is_gone_too():
    rows = customers().select(["tenure", "fee"])
    assert "champion_collapse" in failures(replace(rows, churned=~rows.churned))
