"""The gate against damage that leaves every value valid, with one good night before it."""

import shutil
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import churn
from churn.demo.company import ID, Company
from nights.playing import try_night
from workspace import Workspace, days_ago

TODAY = days_ago(0)


@pytest.fixture(scope="module")
def telco():
    return Company(3000, start=days_ago(100), days=110, seed=3)


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory, trained_folder, telco):
    """A project that has published yesterday. Trying a night changes nothing in it."""
    project = Workspace(
        shutil.copytree(trained_folder, tmp_path_factory.mktemp("live") / "project")
    )
    # These tests are about the comparison of nights, and the drafted suite is most of a night's time.
    suite = '{"expectations": [{"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}}]}'
    (project.folder / "expectations/scoring.json").write_text(suite)
    churn.Project(project.folder).score(telco.extract(days_ago(1)), as_of=days_ago(1))
    return project


@pytest.fixture
def live(tmp_path, yesterday):
    return Workspace(shutil.copytree(yesterday.folder, tmp_path / "copy"))


@pytest.fixture
def tonight(telco):
    return telco.extract(TODAY).to_pandas()


def shifted(name, start=0):
    return lambda rows: rows.assign(
        **{name: rows[name].where(rows.index < start, np.roll(rows[name], 1))}
    )


def swapped(first, second):
    return lambda rows: rows.rename(columns={first: second, second: first})


def flipped(name):
    return lambda rows: rows.assign(**{name: rows[name].replace({"Yes": "No", "No": "Yes"})})


def times(name, factor):
    return lambda rows: rows.assign(**{name: rows[name] * factor})


def set_to(name, value, share):
    return lambda rows: rows.assign(
        **{name: rows[name].mask(rows.index % 100 < 100 * share, value)}
    )


def renamed(name, old, new):
    return lambda rows: rows.assign(**{name: rows[name].replace(old, new)})


DAMAGE = {
    "ids shifted": (shifted(ID), "changed_customers", "Are the ids on the wrong rows?"),
    "ids shifted halfway": (
        shifted(ID, 1500),
        "changed_customers",
        "Are the ids on the wrong rows?",
    ),
    "tenure shifted": (shifted("tenure"), "changed:tenure", "Are its rows shifted?"),
    "tenure shifted halfway": (shifted("tenure", 1500), "changed:tenure", "Are its rows shifted?"),
    "Contract shifted": (shifted("Contract"), "changed:Contract", "Are its rows shifted?"),
    "add-ons swapped": (swapped("OnlineSecurity", "StreamingTV"), "changed:StreamingTV", "swapped"),
    "flags swapped": (swapped("Partner", "PaperlessBilling"), "changed:Partner", "swapped"),
    "numbers swapped": (swapped("tenure", "MonthlyCharges"), "changed:tenure", "swapped"),
    "a flag flipped": (flipped("PaperlessBilling"), "changed:PaperlessBilling", "flipped"),
    "an add-on flipped": (flipped("OnlineSecurity"), "changed:OnlineSecurity", "customers"),
    "charges doubled": (times("MonthlyCharges", 2), "units:MonthlyCharges", "by about 2"),
    "totals tripled": (times("TotalCharges", 3), "units:TotalCharges", "by about 3"),
    "tenure doubled": (times("tenure", 2), "units:tenure", "by about 2"),
    "tenure zeroed": (set_to("tenure", 0, 0.33), "changed:tenure", "Is a default filled in?"),
    "charges zeroed": (set_to("MonthlyCharges", 0, 0.33), "changed:MonthlyCharges", "default"),
    "Contract blank": (set_to("Contract", None, 0.18), "blank:Contract", "went blank for 18%"),
    "Contract unknown": (set_to("Contract", "Unknown", 0.18), "changed:Contract", "default"),
    "a plan renamed": (
        renamed("Contract", "Two year", "24 months"),
        "changed:Contract",
        "one value",
    ),
    "cut by 9%": (lambda rows: rows.head(len(rows) * 91 // 100), "lost_customers", "cut short"),
    "a segment missing": (
        lambda rows: rows[rows.MultipleLines != "No phone service"].pipe(
            lambda kept: pd.concat([kept, kept.head(290).assign(**{ID: kept[ID] + "x"})])
        ),
        "lost_customers",
        "100% of those with one value of",
    ),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damage_that_keeps_every_value_valid_is_refused_with_its_likely_cause(
    yesterday, tonight, case
):
    spoil, name, words = DAMAGE[case]
    failed = {check.name: check for check in try_night(yesterday, spoil(tonight), TODAY).failed}
    assert name in failed and words in f"{failed[name]} {failed[name].fix}"


ORDINARY = {
    "the next day": lambda rows: rows,
    "a price rise": times("MonthlyCharges", 1.15),
    "a month more for everybody": lambda rows: rows.assign(
        tenure=rows.tenure + 1, TotalCharges=rows.TotalCharges + rows.MonthlyCharges
    ),
    "growth": lambda rows: pd.concat([rows, rows.head(900).assign(**{ID: rows[ID] + "x"})]),
    "one value beyond the training range": set_to("tenure", 500, 0.001),
    "rows in another order": lambda rows: rows.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_a_real_change_passes_with_no_warning(yesterday, tonight, case):
    verdict = try_night(yesterday, ORDINARY[case](tonight), TODAY)
    assert not verdict.failed
    assert [check for check in verdict.warnings if not check.name.startswith("drift:Monthly")] == []


def test_a_new_plan_passes(yesterday, tonight):
    verdict = try_night(yesterday, set_to("Contract", "Flexible", 0.2)(tonight), TODAY)
    assert not verdict.failed
    assert "new_categories:Contract" in [check.name for check in verdict.warnings]


def test_an_unusual_change_that_moves_no_score_only_warns(live, tonight):
    live.configure("gate", max_list_change=0.9)
    verdict = try_night(live, flipped("gender")(tonight), TODAY)
    assert not verdict.failed and [check.name for check in verdict.warnings] == ["changed:gender"]


def test_warn_only_covers_every_change_of_its_column(live, tonight):
    live.configure("gate", warn_only=["units:tenure"])
    assert not try_night(live, times("tenure", 0.02)(tonight), TODAY).failed


def test_a_damaged_value_column_is_refused_though_the_model_does_not_use_it(live, telco, tonight):
    live.configure("columns.margin", type="number", left_out="only shown")
    live.configure("retention", value="margin")
    before = telco.extract(days_ago(1)).to_pandas()
    churn.Project(live.folder).score(
        before.assign(margin=before.MonthlyCharges**2), as_of=days_ago(1)
    )
    rows = tonight.assign(margin=np.roll(tonight.MonthlyCharges**2, 1))
    assert [check.name for check in try_night(live, rows, TODAY).failed] == ["changed:margin"]


def test_a_new_champions_first_night_is_compared_too_and_the_good_file_then_passes(live, tonight):
    shutil.copytree(live.folder / "models/v1", live.folder / "models/v2")
    live.churn("promote", "v2")
    project = churn.Project(live.folder)
    with pytest.raises(churn.ChurnError, match="swapped"):
        project.score(swapped("Partner", "PaperlessBilling")(tonight))
    assert "Published" in project.score(tonight).outcome


def test_an_old_file_is_refused_even_with_a_cell_changed_or_if_it_was_only_imported(live, telco):
    project = churn.Project(live.folder)
    live.write(telco.extract(days_ago(70)), f"past/{days_ago(70)}.csv")
    live.churn("import", "past/{as_of}.csv")
    project.score(telco.extract(days_ago(42)), as_of=days_ago(42))
    for days in (70, 42):
        old = telco.extract(days_ago(days)).to_pandas()
        old.loc[0, "tenure"] += days == 42
        failed = {check.name: str(check) for check in try_night(live, old, TODAY).failed}
        assert f"as they were on {days_ago(days)}" in failed["old_data"]


def test_an_old_file_that_the_project_never_saw_is_refused(yesterday, telco):
    failed = try_night(yesterday, telco.extract(days_ago(42)), TODAY).failed
    assert "Is this an older file?" in " ".join(map(str, failed))


def test_a_slow_loss_is_noticed_and_once_accepted_is_not_held_against_later_nights(trained, telco):
    project, start = churn.Project(trained.folder), days_ago(12).replace(day=8) - timedelta(30)
    rows = telco.extract(start).to_pandas()

    def night(number, **options):
        return project.score(rows.iloc[45 * number :], as_of=start + timedelta(number), **options)

    night(0)
    night(1)
    with pytest.raises(churn.ChurnError, match=rf"\[lost_customers\] Customers of {start}"):
        for number in range(2, 6):
            night(number)
    night(number, accept="row_count", because="we are closing a brand")
    assert "Published" in night(number + 1).outcome


def test_a_repair_passes_after_a_wrong_night_was_let_through(live, telco, tonight):
    project = churn.Project(live.folder)
    project.score(telco.extract(days_ago(3)), as_of=days_ago(3))
    wrong = flipped("PaperlessBilling")(telco.extract(days_ago(1)).to_pandas())
    project.score(wrong, as_of=days_ago(1), accept="changed:PaperlessBilling", because="a slip")
    assert not try_night(live, tonight, TODAY).failed


def test_a_large_base_is_compared_on_a_sample_that_erasure_and_rollback_reach(
    trained, telco, tonight, monkeypatch
):
    monkeypatch.setattr("churn.validation.customer_sample.MAX_SAMPLE_ROWS", 1000)
    churn.Project(trained.folder).score(telco.extract(days_ago(1)), as_of=days_ago(1))
    [sample] = trained.folder.glob("snapshots/*.sample.parquet")
    ids = pd.read_parquet(sample)[ID]
    assert len(ids) == 1000 and not try_night(trained, tonight.iloc[::-1], TODAY).failed
    for spoil, name, _ in (DAMAGE["tenure shifted"], DAMAGE["a segment missing"]):
        assert name in [check.name for check in try_night(trained, spoil(tonight), TODAY).failed]

    trained.churn("erase", ids[0])
    assert set(pd.read_parquet(sample)[ID]) == set(ids[1:])
    assert "No scores are live now" in trained.churn("rollback")
    assert not list(trained.folder.glob("snapshots/*.parquet")) and trained.scores() == {}


def test_a_small_first_night_does_not_block_the_full_file(trained, company, tonight):
    project = churn.Project(trained.folder)
    project.score(company.extract(days_ago(1))[:300], as_of=days_ago(1))
    assert f"Published {len(tonight):,}" in project.score(tonight).outcome
