"""The gate against damage that leaves every value valid, with one good night before it."""

import json
import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import churn
from nights.companies import ID, Telecom
from nights.playing import start_project, try_night
from sharing import built_once
from workspace import Workspace

TODAY = date(2026, 5, 20)


def ago(days):
    return TODAY - timedelta(days)


@pytest.fixture(scope="module")
def extracts():
    company = Telecom(3000, ago(71))
    return {ago(days): company.next_day() for days in range(70, -1, -1)}


@pytest.fixture(scope="module")
def untried():
    def build(folder):
        start_project(folder, Telecom(3000, ago(35)))
        # The drafted suite is most of a night's time, and these tests are about the other checks.
        check = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}}
        (folder / "expectations/scoring.json").write_text(json.dumps({"expectations": [check]}))

    return built_once("telecom", build)


@pytest.fixture
def trained(tmp_path, untried):
    return Workspace(shutil.copytree(untried, tmp_path / "trained"))


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory, untried, extracts):
    """A project that has published yesterday. Trying a night changes nothing in it."""
    folder = shutil.copytree(untried, tmp_path_factory.mktemp("live") / "project")
    churn.Project(folder).score(extracts[ago(1)], as_of=ago(1))
    return Workspace(folder)


@pytest.fixture
def live(tmp_path, yesterday):
    return Workspace(shutil.copytree(yesterday.folder, tmp_path / "copy"))


@pytest.fixture
def tonight(extracts):
    return extracts[TODAY].copy()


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
    "tenure shuffled": (
        lambda rows: rows.assign(tenure=rows.tenure.sample(frac=1, random_state=0).to_numpy()),
        "changed:tenure",
        "Are its rows shifted?",
    ),
    "ids shuffled": (
        lambda rows: rows.assign(**{ID: rows[ID].sample(frac=1, random_state=0).to_numpy()}),
        "changed_customers",
        "wrong rows",
    ),
    "contract shifted": (shifted("contract"), "changed:contract", "Are its rows shifted?"),
    "flags swapped": (swapped("support", "paperless"), "changed:support", "swapped"),
    "numbers swapped": (swapped("tenure", "fee"), "changed:tenure", "swapped"),
    "a flag flipped": (flipped("paperless"), "changed:paperless", "flipped"),
    "charges doubled": (times("fee", 2), "units:fee", "by about 2"),
    "totals tripled": (times("total_paid", 3), "units:total_paid", "by about 3"),
    "tenure doubled": (times("tenure", 2), "units:tenure", "by about 2"),
    "tenure zeroed": (set_to("tenure", 0, 0.33), "changed:tenure", "Is a default filled in?"),
    "charges zeroed": (set_to("fee", 0, 0.33), "changed:fee", "default"),
    "charges zeroed, and the others a little different": (
        lambda rows: set_to("fee", 0, 0.33)(times("fee", 1 + (rows.index % 9 - 4) / 200)(rows)),
        "changed:fee",
        "default",
    ),
    "contract blank": (set_to("contract", None, 0.18), "blank:contract", "went blank for 18%"),
    "contract unknown": (set_to("contract", "Unknown", 0.18), "changed:contract", "default"),
    "a plan renamed": (
        renamed("contract", "biennial", "24 months"),
        "changed:contract",
        "one value",
    ),
    "cut by 9%": (lambda rows: rows.head(len(rows) * 91 // 100), "lost_customers", "cut short"),
    "a segment missing": (
        lambda rows: rows[rows.region != "A"].pipe(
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
    "a price rise": times("fee", 1.15),
    "a month more for everybody": lambda rows: rows.assign(
        tenure=rows.tenure + 1, total_paid=rows.total_paid + rows.fee
    ),
    "growth": lambda rows: pd.concat([rows, rows.head(900).assign(**{ID: rows[ID] + "x"})]),
    "one value beyond the training range": lambda rows: rows.assign(
        tenure=rows.tenure.mask(rows.index == 0, 500)
    ),
    "rows in another order": lambda rows: rows.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("case", ORDINARY)
def test_a_real_change_passes_with_no_warning(yesterday, tonight, case):
    verdict = try_night(yesterday, ORDINARY[case](tonight), TODAY)
    assert not verdict.failed
    assert [check for check in verdict.warnings if not check.name.startswith("drift:fee")] == []


def test_many_values_beyond_the_training_range_warn(trained, tonight):
    verdict = try_night(trained, set_to("tenure", 200, 0.1)(tonight), TODAY)
    assert not verdict.failed and "range:tenure" in [check.name for check in verdict.warnings]


def test_a_new_plan_passes(yesterday, tonight):
    verdict = try_night(yesterday, set_to("contract", "Flexible", 0.2)(tonight), TODAY)
    assert not verdict.failed
    assert "new_categories:contract" in [check.name for check in verdict.warnings]


def test_an_unusual_change_that_moves_no_score_only_warns(live, tonight):
    live.configure("gate", max_list_change=0.9)
    verdict = try_night(live, flipped("support")(tonight), TODAY)
    assert not verdict.failed and "changed:support" in [check.name for check in verdict.warnings]


def test_warn_only_covers_every_change_of_its_column(live, tonight):
    live.configure("gate", warn_only=["units:tenure"])
    assert not try_night(live, times("tenure", 0.02)(tonight), TODAY).failed


def test_a_damaged_value_column_is_refused_though_the_model_does_not_use_it(
    live, extracts, tonight
):
    live.configure("columns.margin", type="number", left_out="only shown")
    live.configure("retention", value="margin")
    before = extracts[ago(1)].copy()
    churn.Project(live.folder).score(before.assign(margin=before.fee**2), as_of=ago(1))
    rows = tonight.assign(margin=np.roll(tonight.fee**2, 1))
    assert [check.name for check in try_night(live, rows, TODAY).failed] == ["changed:margin"]


def test_a_new_champions_first_night_is_compared_too_and_the_good_file_then_passes(live, tonight):
    shutil.copytree(live.folder / "models/v1", live.folder / "models/v2")
    live.churn("promote", "v2")
    project = churn.Project(live.folder)
    with pytest.raises(churn.ChurnError, match="swapped"):
        project.score(swapped("support", "paperless")(tonight), as_of=TODAY)
    assert "Published" in project.score(tonight, as_of=TODAY).outcome


def test_an_old_file_is_refused_even_with_a_cell_changed_or_if_it_was_only_imported(live, extracts):
    project = churn.Project(live.folder)
    live.write(extracts[ago(70)].copy(), f"past/{ago(70)}.csv")
    live.churn("import", "past/{as_of}.csv")
    project.score(extracts[ago(42)].copy(), as_of=ago(42))
    for days in (70, 42):
        old = extracts[ago(days)].copy()
        old.loc[0, "tenure"] += days == 42
        failed = {check.name: str(check) for check in try_night(live, old, TODAY).failed}
        assert f"as they were on {ago(days)}" in failed["old_data"]


def test_an_old_file_that_the_project_never_saw_is_refused(yesterday, extracts):
    failed = try_night(yesterday, extracts[ago(42)].copy(), TODAY).failed
    assert "Is this an older file?" in " ".join(map(str, failed))


def test_a_slow_loss_is_noticed_and_once_accepted_is_not_held_against_later_nights(
    trained, extracts
):
    project, start = churn.Project(trained.folder), ago(12)
    rows = extracts[start].copy()

    def night(number, **options):
        return project.score(rows.iloc[45 * number :], as_of=start + timedelta(number), **options)

    night(0)
    night(1)
    with pytest.raises(churn.ChurnError, match=rf"\[lost_customers\] Customers of {start}"):
        for number in range(2, 6):
            night(number)
    night(number, accept="row_count", because="we are closing a brand")
    assert "Published" in night(number + 1).outcome


def test_a_repair_passes_after_a_wrong_night_was_let_through(live, extracts, tonight):
    project = churn.Project(live.folder)
    project.score(extracts[ago(3)].copy(), as_of=ago(3))
    wrong = flipped("paperless")(extracts[ago(1)].copy())
    project.score(wrong, as_of=ago(1), accept="changed:paperless", because="a slip")
    assert not try_night(live, tonight, TODAY).failed


def test_a_large_base_is_compared_on_a_sample_that_erasure_and_rollback_reach(
    trained, extracts, tonight, monkeypatch
):
    monkeypatch.setattr("churn.validation.customer_sample.MAX_SAMPLE_ROWS", 1000)
    churn.Project(trained.folder).score(extracts[ago(1)].copy(), as_of=ago(1))
    [sample] = trained.folder.glob("snapshots/*.sample.parquet")
    ids = pd.read_parquet(sample)[ID]
    assert len(ids) == 1000 and not try_night(trained, tonight.iloc[::-1], TODAY).failed
    for spoil, name, _ in (DAMAGE["tenure shifted"], DAMAGE["a segment missing"]):
        assert name in [check.name for check in try_night(trained, spoil(tonight), TODAY).failed]

    trained.churn("erase", ids[0])
    assert set(pd.read_parquet(sample)[ID]) == set(ids[1:])
    assert "No scores are live now" in trained.churn("rollback")
    assert not list(trained.folder.glob("snapshots/*.parquet")) and trained.scores() == {}


def test_a_small_first_night_does_not_block_the_full_file(trained, tonight):
    project = churn.Project(trained.folder)
    project.score(tonight[:300].assign(**{ID: "trial " + tonight[ID]}), as_of=ago(1))
    assert f"Published {len(tonight):,}" in project.score(tonight, as_of=TODAY).outcome
