import getpass
import json
import sys

from operations.running import customers, live_date, publish, run_command
from workspace import days_ago


def status_of(project):
    return json.loads(project.run("status", "--json").text)


def test_rollback_restores_the_night_before_and_keeps_the_bad_file_out(on_each_database, company):
    project = on_each_database
    assert "No scores are live" in project.refused("rollback")
    project.publish(company, 1)
    good = project.scores()
    project.publish(company, 0)
    listed = project.value("SELECT count(*) FROM churn_call_list")

    told = project.churn("rollback", "--because", "prices in cents")
    assert f"call list of {days_ago(0)} is withdrawn: {listed} customers" in told
    assert project.scores() == good
    assert project.value("SELECT count(DISTINCT as_of_date) FROM churn_score_history") == 1
    record = status_of(project)["last_rollback"]
    assert record["because"] == "prices in cents" and getpass.getuser() in record["done_by"]

    again = project.write(company.extract(days_ago(0)).to_pandas()[::-1], "again.csv")
    assert "were rolled back" in project.refused("score", again)
    assert project.scores() == good
    project.churn("score", again, "--accept", "rolled_back", "--because", "it was right")
    assert live_date(project) == str(days_ago(0))


def test_rolling_back_both_keeps_training_from_bringing_the_model_back(two_models, company):
    project = two_models
    project.churn("promote", "v1")
    project.publish(company, 1)
    project.churn("promote", "v2")
    project.publish(company, 0, accept="score_shift", because="a new model")

    project.churn("rollback", "--model", "--scores")
    status = status_of(project)
    assert (status["champion"], status["model_version"]) == ("v1", "v1")
    assert "v2, which was rolled back" in project.churn("train")
    assert "no earlier champion" in project.refused("rollback", "--model")


def test_rollback_gets_past_a_damaged_model(two_models, company):
    next((two_models.folder / "models/v2/served").iterdir()).write_bytes(b"damaged")
    refusal = two_models.refused("score", two_models.write(company.extract(days_ago(0))))
    assert "Model v2 can't be used" in refusal and "churn rollback --model" in refusal
    two_models.churn("rollback", "--model")
    assert "Published" in two_models.churn("score", "tonight.csv")


def test_status_exits_1_while_the_scores_are_stale(on_each_database, company):
    project = on_each_database
    assert "none have been published" in project.refused("status")
    project.publish(company, 5)
    assert "STALE" in project.refused("status")
    project.refused("score", "absent.csv")
    project.publish(company, 0)

    page, status = project.churn("status"), status_of(project)
    assert "fresh" in page and "absent.csv" in page
    assert status["as_of_date"] == str(days_ago(0)) and status["age_hours"] < 25
    assert [run["status"] for run in status["last_runs"][:2]] == ["published", "failed"]
    assert "tenure" in status["drift"] and status["storage_bytes"]["database"] > 0


def test_status_stays_clear_of_the_slow_libraries(trained):
    launcher = (sys.executable, "-X", "importtime", "-c", "import churn_flows.cli as c; c.main()")
    output = run_command(trained, "status", launcher=launcher).stdout
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "Champion" in output and "sqlalchemy" in imported
    assert not imported & {"prefect", "pandas", "sklearn", "tensorflow", "great_expectations"}


def kept_dates(project):
    in_history = project.sql("SELECT DISTINCT as_of_date FROM churn_score_history ORDER BY 1")
    on_disk = sorted(path.name[:10] for path in project.folder.glob("snapshots/*.parquet"))
    assert [str(day) for (day,) in in_history] == on_disk
    return on_disk


def test_history_is_kept_until_told_and_then_spares_the_rollback_target(on_each_database, company):
    project = on_each_database
    for days in (40, 30):
        project.publish(company, days)
    assert len(kept_dates(project)) == 2
    project.configure("history", keep_days=7)
    assert "Pruned 1" in publish(project, company, 20)
    assert kept_dates(project) == [str(days_ago(30)), str(days_ago(20))]
    project.churn("rollback")
    assert set(project.scores()) == customers(company, 30) != customers(company, 20)


def test_pruning_spares_the_dates_whose_labels_are_unfinished(trained, company):
    events = company.events(days_ago(0))
    trained.configure("sources", events=trained.write(events, "events.csv"))
    trained.configure("outcomes", id=events.column_names[0], date=events.column_names[1])
    trained.configure("history", keep_days=1)
    for days in (130, 60, 20, 10, 9):
        trained.publish(company, days)
    assert kept_dates(trained) == [str(days_ago(days)) for days in (60, 20, 10, 9)]
    judged = trained.sql("SELECT as_of_date FROM churn_model_performance ORDER BY 1")
    assert judged == [(str(days_ago(130)),), (str(days_ago(60)),)]
    assert f"customers scored on {days_ago(60)}" in trained.refused("status")


def test_pruning_spares_the_dates_of_a_campaign_that_awaits_its_verdict(trained, company):
    events = company.events(days_ago(0))
    trained.configure("sources", events=trained.write(events, "events.csv"))
    trained.configure("outcomes", id=events.column_names[0], date=events.column_names[1])
    trained.configure("history", keep_days=1)
    trained.configure("retention", enrolment_days=365)
    # So that the first of these nights issues a list, and starts the campaign.
    trained.configure("schedule", stale_after_hours=24 * 200)
    for days in (130, 100, 60):
        trained.publish(company, days)
    assert kept_dates(trained) == [str(days_ago(days)) for days in (130, 100, 60)]
