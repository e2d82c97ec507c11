import psycopg
import pytest
import sqlalchemy as sa

from workspace import Workspace, days_ago


def live_date(workspace):
    return str(workspace.value("SELECT as_of_date FROM churn_status"))


def test_every_customer_gets_one_ranked_score_with_reasons(on_each_database, company):
    project = on_each_database
    assert project.sql("SELECT rows_scored, is_stale FROM churn_status") == [(0, True)]
    project.churn("score", project.write(company.extract(days_ago(0))))

    rows = project.sql("SELECT * FROM churn_scores ORDER BY risk_rank")
    assert sorted(row.customer_id for row in rows) == sorted(
        company.extract(days_ago(0))["customerID"].to_pylist()
    )
    assert [row.risk_rank for row in rows] == list(range(1, len(rows) + 1))
    assert rows == sorted(rows, key=lambda row: (-row.churn_probability, row.customer_id))
    assert all(0 < row.churn_probability < 1 for row in rows)
    assert all(row.reason_1 and row.reason_2 and row.reason_3 for row in rows[:50])
    bands = [row.risk_band for row in rows]
    assert bands == sorted(bands, key=["high", "medium", "low"].index)
    assert bands.count("high") == pytest.approx(len(rows) / 10, abs=1)
    status = project.sql(
        "SELECT rows_scored, model_version, is_stale, last_failure FROM churn_status"
    )
    assert status == [(len(rows), "v1", False, None)]


def test_a_date_run_again_supersedes_and_an_older_date_never_displaces(on_each_database, company):
    project = on_each_database
    project.publish(company, 5, as_of=days_ago(3))
    first = project.scores()
    project.publish(company, 3)
    second = project.scores()
    assert second != first

    assert "stay live" in project.publish(company, 9)
    assert project.scores() == second
    history = project.sql(
        "SELECT as_of_date, count(*) FROM churn_score_history GROUP BY 1 ORDER BY 1"
    )
    assert [(str(day), count) for day, count in history] == [
        (str(days_ago(9)), len(company.extract(days_ago(9)))),
        (str(days_ago(3)), len(second)),
    ]
    assert project.value("SELECT is_stale FROM churn_status")
    assert "future" in project.refused("score", "tonight.csv", "--as-of", days_ago(-2))


def test_history_and_users_views_survive_a_week_of_runs(on_each_database, company):
    project = on_each_database
    project.sql("CREATE VIEW mine AS SELECT * FROM churn_scores WHERE risk_rank <= 5")
    if project.url:
        project.sql("GRANT SELECT ON churn_scores TO pg_monitor")
    for days in range(5, 0, -1):
        project.publish(company, days)

    assert {str(day) for (day,) in project.sql("SELECT as_of_date FROM mine")} == {str(days_ago(1))}
    assert project.value("SELECT count(DISTINCT as_of_date) FROM churn_score_history") == 5
    if project.url:
        assert project.value("SELECT has_table_privilege('pg_monitor', 'churn_scores', 'SELECT')")


@pytest.mark.parametrize(
    ("query", "index"),
    [
        ("SELECT * FROM churn_scores WHERE customer_id = 'x'", "by_customer|PRIMARY KEY"),
        ("SELECT * FROM churn_scores ORDER BY risk_rank LIMIT 10", "by_rank"),
    ],
)
def test_lookups_use_indexes(on_each_database, company, query, index):
    project = on_each_database
    project.publish(company, 0)
    explain = "EXPLAIN" if project.url else "EXPLAIN QUERY PLAN"
    steps = [row[-1] for row in project.sql(f"{explain} {query}") if "_churn_rows_" in row[-1]]
    assert any(word in step for step in steps for word in index.split("|"))
    assert not any(
        "Seq Scan" in step or step.strip().endswith(tuple("0123456789")) for step in steps
    )


def test_a_prepared_statement_in_an_open_transaction_never_sees_an_empty_night(
    trained, postgres, company
):
    trained.url = postgres.new_database()
    trained.churn("promote", "v1")
    trained.publish(company, 2)
    query = "SELECT count(*), min(as_of_date), max(as_of_date) FROM churn_scores"
    with psycopg.connect(trained.url, prepare_threshold=0) as reader:
        for _ in range(8):
            reader.execute(query).fetchone()
        trained.publish(company, 1)
        count, first, last = reader.execute(query).fetchone()
    assert (count, last) == (len(company.extract(first)), first)


def test_a_long_query_keeps_its_night_and_holds_nobody_up(on_each_database, company):
    project = on_each_database
    project.publish(company, 5)
    query = sa.text("SELECT count(*), max(as_of_date) FROM churn_scores")
    with project.engine().connect() as analyst:
        begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if project.url else "BEGIN"
        analyst.exec_driver_sql(begin)
        before = analyst.execute(query).one()
        analyst.execute(sa.text("SELECT count(*) FROM churn_score_history"))
        name = project.write(company.extract(days_ago(1)))
        scoring = project.fork("score", name, "--as-of", days_ago(1))
        assert "Published" in scoring.output(timeout=120)
        assert live_date(project) == str(days_ago(1))
        assert analyst.execute(query).one() == before


def test_a_database_refuses_another_project(trained, postgres, empty):
    trained.url = postgres.new_database()
    trained.churn("models")
    empty.churn("init", trained.folder / "labelled.csv", "--id", "customerID", "--label", "Churn")
    assert "Another project" in Workspace(empty.folder, trained.url).refused("train")
