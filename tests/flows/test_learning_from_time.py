import shutil

import pyarrow.parquet as pq
import pytest

from churn.demo.company import ID, Company
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver, weekly
from churn.extracts.dated_paths import dated_path
from sharing import built_once
from workspace import Workspace, days_ago

FIRST_NIGHT = days_ago(42)


@pytest.fixture(scope="module")
def lingering():
    """Its extracts go on listing leavers, and a price rise makes people leave."""
    return Company(3000, start=days_ago(210), days=220, linger_days=10, price_rise_effect=6)


def start_from_history(project, lingering):
    deliver(lingering, project.folder, weekly(days_ago(210), days_ago(0)))
    decided = project.churn("init", EXTRACTS, "--id", ID, "--events", EVENTS)
    assert "Imported 31 snapshots" in decided and "outcomes of 25 are known" in decided
    project.configure("outcomes", max_rows=10_000, segment="Contract", change_features="on")
    project.configure("model", network="plain", epochs=8, batch_size=128)
    assert "Validated across time" in project.train(as_of=FIRST_NIGHT)


@pytest.fixture
def project(tmp_path, lingering, prefect_api):
    built = built_once("history", lambda folder: start_from_history(Workspace(folder), lingering))
    return Workspace(shutil.copytree(built, tmp_path / "copy"))


def test_known_leavers_are_not_scored_and_the_horizon_is_shown(project, lingering):
    project.churn("score")
    left = set(lingering.events(days_ago(0))[ID].to_pylist())
    unscored = {id for (id,) in project.sql("SELECT customer_id FROM churn_unscored")}
    assert len(unscored) > 20 and unscored <= left
    assert project.value("SELECT DISTINCT horizon_days FROM churn_scores") == 30


def test_published_scores_are_judged_once_mature_and_backfills_are_not(
    project, database_url, lingering
):
    if database_url:
        project.url = database_url
        project.churn("promote", "v1")
    project.score(as_of=FIRST_NIGHT)
    published = project.scores()
    project.score()
    live = project.scores()
    assert "Backfilled 2 dates" in project.churn(
        "backfill", "--from", days_ago(56), "--to", FIRST_NIGHT
    )
    assert "No sign of decay" in project.churn("score")

    assert project.scores() == live
    marked = project.sql(
        "SELECT DISTINCT as_of_date, is_backfilled FROM churn_score_history ORDER BY 1"
    )
    assert [bool(flag) for _, flag in marked] == [True, True, False, False]
    [overall] = project.sql("SELECT * FROM churn_model_performance WHERE segment IS NULL")
    truth = lingering.labelled(FIRST_NIGHT, horizon_days=30).to_pandas()
    assert str(overall.as_of_date) == str(FIRST_NIGHT)
    assert (overall.customers, overall.leavers) == (len(truth), sum(truth.Churn == "Yes"))
    assert overall.predicted_rate == pytest.approx(truth[ID].map(published).mean())
    assert project.value("SELECT count(segment) FROM churn_model_performance") == 3


def test_a_model_is_not_judged_on_outcomes_that_it_learned_from(project):
    project.churn("score", "--as-of", days_ago(91))
    assert project.sql("SELECT * FROM churn_model_performance") == []


def test_a_score_with_change_features_can_be_reproduced(project):
    project.score()
    explained = project.churn("explain", min(project.scores()))
    assert "30-day change in MonthlyCharges" in explained and "replaced" not in explained


def test_retraining_waits_for_newly_mature_dates(project, lingering):
    assert "Unchanged" in project.churn("train", "--as-of", days_ago(41))
    project.configure("model", network="plain", epochs=2, batch_size=256)
    assert "champion" in project.churn("train").partition("baseline")[0]


def test_a_stalled_event_feed_is_not_read_as_nobody_leaving(project, lingering):
    (project.folder / "outcomes" / "events.parquet").unlink()
    project.write(lingering.events(FIRST_NIGHT), EVENTS)
    project.churn("score", "--as-of", FIRST_NIGHT)
    assert project.sql("SELECT * FROM churn_model_performance") == []
    assert "Unchanged" in project.churn("train")


def test_a_column_added_for_the_next_model_is_kept_in_the_snapshots(trained, company):
    trained.configure("columns.calls", type="number")
    trained.publish(company, 1)
    trained.score(trained.write(company.extract(days_ago(0)).to_pandas().assign(calls=3)))
    kept = [pq.read_schema(path).names for path in sorted(trained.folder.glob("snapshots/*"))]
    assert ["calls" in names for names in kept] == [False, True]


def test_a_labelled_project_can_import_its_past_and_backfill_it(trained, company):
    assert "no snapshot" in trained.refused("backfill", "--from", days_ago(9), "--to", days_ago(0))
    for days in (9, 2):
        trained.write(company.extract(days_ago(days)), dated_path(EXTRACTS, days_ago(days)))
    trained.churn("import", EXTRACTS)
    trained.churn("backfill", "--from", days_ago(9), "--to", days_ago(0))
    assert trained.value("SELECT count(DISTINCT as_of_date) FROM churn_score_history") == 2
    assert trained.scores() == {}
