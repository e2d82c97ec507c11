import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from churn.demo.company import ID, Company
from churn.errors import ChurnError
from churn.model.examples import hash_customers, split_digest
from churn.model.fitting import fit
from churn.outcomes.events import Events
from churn.outcomes.history import ABSENCES_FILE, keep_history
from churn.settings.contract import Column
from churn.settings.model import ModelSettings
from churn.snapshots.files import read_snapshot
from churn.training.across_time import sample_dates, training_set_from_history
from churn.training.comparability import why_incomparable
from judging_cases import as_champion, train_on
from outcomes.made_history import TELECOM, company_history, company_snapshots, day, events, settings

QUICK = ModelSettings(network="plain", layers=(4,), epochs=2, batch_size=512, learning_rate=0.02)
PRICE = "MonthlyCharges (30-day change)"


@pytest.fixture(scope="module")
def company():
    return Company(3000, daily_hazard=0.001, price_rise_effect=5)


@pytest.fixture(scope="module")
def snapshots(company, tmp_path_factory):
    return company_snapshots(company, tmp_path_factory.mktemp("kept"), range(0, 241, 15))


@pytest.fixture(scope="module")
def build(company, snapshots):
    def build(today, champion=None, keep=None, events_of=None, **changes):
        history = company_history(company, snapshots, today, events_of, **changes)
        return training_set_from_history(history, TELECOM, champion, keep)

    return build


@pytest.fixture(scope="module")
def champion(build, tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("models"), build(190), settings=QUICK)[1]


def without_record(version):
    files = {name: sum for name, sum in version.manifest.files.items() if "outcomes" not in name}
    return replace(version, manifest=replace(version.manifest, files=files))


def with_another_future(history, cut_off, seed, folder):
    other = Company(300, seed=seed, daily_hazard=0.01)
    later = company_snapshots(other, folder, range(cut_off + 1, cut_off + 60, 14))
    past = {d: path for d, path in history.snapshots.items() if d <= day(cut_off)}
    ids = history.events.rows["id"].to_pylist() + other.extract(day(0))[ID].to_pylist()
    invented = events(*((id, cut_off + 1 + n % 40) for n, id in enumerate(ids))).rows
    rows = history.events.rows.filter(pc.field("left_on") <= day(cut_off))
    return replace(
        history, snapshots=past | later, events=Events(pa.concat_tables([invented, rows]))
    )


@hypothesis_settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(cut_off=st.integers(45, 230), seed=st.integers(1, 99), lag=st.integers(0, 7))
def test_nothing_dated_after_a_cut_off_changes_its_features_or_labels(
    company, snapshots, cut_off, seed, lag
):
    history = company_history(company, snapshots, cut_off, 365, label_lag_days=lag)
    history = replace(
        history, settings=history.settings.model_copy(update={"change_features": "on"})
    )
    with tempfile.TemporaryDirectory() as folder:
        other = with_another_future(history, cut_off, seed, Path(folder))
        real, altered = (training_set_from_history(each, TELECOM) for each in (history, other))
    assert split_digest(real.split) == split_digest(altered.split)
    assert real.record == altered.record


def test_nothing_dated_after_a_cut_off_changes_its_model(company, snapshots, champion, tmp_path):
    history = with_another_future(company_history(company, snapshots, 190), 190, 1, tmp_path)
    split = training_set_from_history(history, TELECOM).split
    features = split.judged.features
    assert (fit(split.served, QUICK).predict(features) == champion.model.predict(features)).all()


def test_no_label_of_the_twin_reaches_the_judged_period_and_the_served_model_has_it_all(build):
    record = build(240).record
    assert record.across_time
    assert max(record.twin_dates) + timedelta(30) == record.judged_date == day(195)
    assert max(record.served_dates) == day(195)


def test_a_short_history_holds_out_customers_and_says_so(build):
    training = build(60)
    assert not np.isin(training.split.judged.customers, training.split.twin.customers).any()
    assert "too short to validate across time" in " ".join(training.summary.notes)


def test_before_any_date_is_mature_the_message_says_when(build):
    with pytest.raises(ChurnError, match=f"mature on {day(37)}"):
        build(20)


def test_with_nothing_newly_mature_the_split_is_the_same(build, champion):
    first = split_digest(build(190).split)
    assert split_digest(build(197, champion).split) == first
    assert split_digest(build(240, champion, events_of=190).split) == first
    assert split_digest(build(204, champion).split) != first


def test_the_champions_twin_is_judged_on_a_later_period_with_its_own_changes(
    build, champion, tmp_path
):
    training = build(240, champion, change_features="off")
    assert champion.record.twin_learned_through <= training.record.judged_date
    assert PRICE not in training.features.names
    challenger, _ = train_on(tmp_path, training, champion, QUICK)
    assert why_incomparable(as_champion(champion), training, {}) is None
    assert "champion" in challenger.evidence["log_loss_against"]


def test_a_champion_from_a_labelled_table_is_judged_on_the_fifth_it_never_saw(build, champion):
    assert (build(240, without_record(champion)).split.judged.customers % 5 == 0).all()
    assert not (build(240, champion).split.judged.customers % 5 == 0).all()


def test_a_champion_that_cannot_be_judged_fairly_is_named_as_such(build, champion):
    assert "30 days" in why_incomparable(
        as_champion(champion), build(240, champion, horizon_days=60), {}
    )
    assert "later than" in why_incomparable(as_champion(champion), build(130, champion), {})


def test_the_caller_can_keep_rows_out_of_every_part(build):
    kept = []

    def keep(as_of, ids):
        chosen = pc.ends_with(ids, "0").to_numpy()
        kept.extend(hash_customers(ids.filter(chosen)))
        return chosen

    split = build(240, keep=keep).split
    for part in (split.served, split.twin, split.judged):
        assert len(part) and np.isin(part.customers, kept).all()


def test_a_sample_is_bounded_and_keeps_the_churn_rate(build):
    whole, sample = (build(240, max_rows=rows).split.served for rows in (10**6, 8000))
    assert 7000 < len(sample) < 8300 < len(whole)
    assert sample.churned.mean() == pytest.approx(whole.churned.mean(), rel=0.12)


def test_a_column_that_no_older_snapshot_has_waits(company, snapshots):
    columns = TELECOM.columns | {"calls": Column(type="number"), "region": Column(type="category")}
    history = company_history(company, snapshots, 240, change_features="on")
    training = training_set_from_history(history, TELECOM.model_copy(update={"columns": columns}))
    assert training.features.contract.features == TELECOM.features
    assert not [name for name in training.features.names if name.startswith(("calls", "region"))]
    assert "calls, region" in " ".join(training.summary.notes)


def test_ten_years_of_snapshots_cost_no_more_to_learn_from_than_the_last_one(tmp_path, monkeypatch):
    company = Company(300, days=3660, daily_hazard=0.002)
    ten_years = company_snapshots(company, tmp_path, range(0, 3631, 30))
    # The year, with the horizons that the labels and the twin need, and a month for the changes.
    one_year = {as_of: path for as_of, path in ten_years.items() if as_of >= day(3630 - 510)}
    opened, rows_read = [], []

    class Counting(pq.ParquetFile):
        def __init__(self, path, **options):
            opened.append(path)
            super().__init__(path, **options)

        def iter_batches(self, *arguments, **options):
            for batch in super().iter_batches(*arguments, **options):
                rows_read.append(len(batch))
                yield batch

    monkeypatch.setattr(pq, "ParquetFile", Counting)

    def work(snapshots, folder):
        history = company_history(company, snapshots, 3630, change_features="on")
        history = replace(history, cache=folder / ABSENCES_FILE)
        # As last night's run did.
        keep_history(history, folder)
        opened.clear()
        rows_read.clear()
        training_set_from_history(replace(history), TELECOM)
        return sorted(path for path in opened if path != history.cache), sum(rows_read)

    files, rows = work(ten_years, tmp_path / "ten")
    assert (files, rows) == work(one_year, tmp_path / "one")
    assert len(set(files)) > 8 and rows > 8 * 250


def test_twelve_dates_of_the_last_year_are_sampled_from_ten_years():
    dates = sample_dates([day(n) for n in range(3650)], settings())
    assert len(dates) == 12
    assert dates[-1] == day(3649)
    assert day(3649 - 365) <= dates[0] < day(3649 - 270)


def test_changes_are_used_only_where_validation_shows_a_gain(build, tmp_path):
    assert PRICE in build(240).features.names
    unmoved = Company(3000, daily_hazard=0.001)
    history = company_history(unmoved, company_snapshots(unmoved, tmp_path, range(0, 241, 15)), 240)
    assert training_set_from_history(history, TELECOM).record.changes == ()


def test_scoring_gets_the_features_that_training_had(build, snapshots, champion):
    training = build(190)
    as_of, judged = training.record.judged_date, training.split.judged
    rows = pa.concat_tables(read_snapshot(snapshots[as_of], TELECOM, TELECOM.features))
    rows = rows.filter(np.isin(hash_customers(rows[ID]), judged.customers)).sort_by(ID)
    features = champion.features.as_of(as_of, snapshots).build(rows)
    assert features.to_pydict() == judged.features.to_pydict()
    reasons = champion.model.reason_texts(champion.features.captions)
    assert any(text.startswith("30-day change in MonthlyCharges is") for text in reasons)
