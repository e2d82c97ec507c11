import psycopg
import pytest
import sqlalchemy as sa

from churn.database.call_lists import needed_from, undo_call_list
from churn.database.opening import open_database
from churn.settings.retention import OWN_COLUMNS
from retention.calling_project import contact, listed, opt_out, with_events
from workspace import days_ago

BY_VALUE = "SELECT customer_id FROM churn_scores ORDER BY value_at_risk DESC, risk_rank"


def enrolled(project, where="true"):
    rows = project.sql(f"SELECT customer_id FROM _churn_enrolments WHERE {where}")
    return {id for (id,) in rows}


def test_the_list_fills_capacity_by_value_at_risk_and_honours_the_team_at_once(
    on_each_database, company
):
    project = on_each_database
    project.configure("retention", capacity=20, value="MonthlyCharges")
    project.publish(company, 1)
    first, yesterday = listed(project), project.scores()
    assert first == [id for (id,) in project.sql(BY_VALUE)][:20]
    assert project.sql("SELECT * FROM churn_campaign_effect") == []
    assert set(project.sql("SELECT previous_probability, model_changed FROM churn_scores")) == {
        (None, None)
    }

    opt_out(project, first[0])
    contact(project, *first[1:4])
    long_ago = f"INSERT INTO churn_contacts VALUES ('{first[4]}', '{days_ago(31)}', '', '', '')"
    project.sql(long_ago)
    assert listed(project) == first[4:]

    said = project.publish(company, 0)
    assert "1 opted out, 3 contacted within the cool-down, 0 in the control group" in said
    assert listed(project) == [id for (id,) in project.sql(BY_VALUE) if id not in first[:4]][:20]
    fees = company.extract(days_ago(0)).to_pandas().set_index("customerID")["MonthlyCharges"]
    rows = project.sql("SELECT * FROM churn_scores ORDER BY risk_rank")
    for row in rows:
        assert row.value_at_risk == pytest.approx(row.churn_probability * fees[row.customer_id])
        assert row.previous_probability == yesterday.get(row.customer_id)
        assert (str(row.previous_as_of_date), row.model_changed) == (str(days_ago(1)), False)
        if row.customer_id in yesterday:
            assert row.probability_change == row.churn_probability - yesterday[row.customer_id]
    assert rows[0].risk_percentile == 100
    assert rows[-1].risk_percentile == pytest.approx(100 / len(rows))
    columns = {*rows[0]._fields, *project.sql("SELECT * FROM churn_call_list")[0]._fields}
    assert columns == OWN_COLUMNS

    project.sql("UPDATE _churn_project SET stale_after_hours = 0.00001")
    assert listed(project) == []


def test_controls_keep_their_scores_and_no_rerun_or_old_date_enrols_anybody_twice(
    on_each_database, company
):
    project = on_each_database
    with_events(project, company)
    assert "already stale" in project.publish(company, 5)
    assert enrolled(project) == set()

    said = project.publish(company, 0)
    run_id = project.value("SELECT run_id FROM churn_status")
    first, controls = listed(project), enrolled(project, "is_control")
    assert len(first) == 100
    assert f" {len(controls)} in the control group" in said
    assert controls and not controls & set(first)
    walked = project.sql(
        "SELECT customer_id FROM churn_scores WHERE risk_rank <= :n", n=100 + len(controls)
    )
    assert enrolled(project) == {id for (id,) in walked}

    contact(project, *first[:30])
    project.configure("retention", capacity=90)
    project.publish(company, 0)
    assert listed(project) == first[30:90]
    project.publish(company, 1)
    assert enrolled(project) == {*first, *controls}
    effect = project.sql(
        "SELECT status, treated_customers, treated_contacted, control_customers, difference"
        " FROM churn_campaign_effect"
    )
    assert effect == [("too early", 100, 30, len(controls), None)]

    database = open_database(project.url or "sqlite:///churn.db", project.folder)
    assert needed_from(database) == days_ago(0)
    with database.writing() as connection:
        assert undo_call_list(connection, run_id - 1) is None
        undone = undo_call_list(connection, run_id)
    assert (undone.as_of_date, undone.listed, undone.contacted) == (days_ago(0), 100, 30)
    assert enrolled(project) == {*first, *controls}
    project.sql("DELETE FROM churn_contacts")
    with database.writing() as connection:
        undo_call_list(connection, run_id)
    assert enrolled(project) == set()


def test_carried_columns_come_and_go_without_breaking_views_or_grants(on_each_database, company):
    project, odd = on_each_database, 'Account "Manager" 100%s :x {y}\'; --'
    rows = company.extract(days_ago(0)).to_pandas()
    rows[odd] = ["Zoë", "007", None, "=1+1"] * (len(rows) // 4) + ["Zoë"] * (len(rows) % 4)
    rows["since"] = "2020-02-29"
    name = project.write(rows)
    project.sql("CREATE VIEW mine AS SELECT * FROM churn_scores")
    if project.url:
        project.sql("GRANT SELECT ON churn_scores TO pg_monitor")
    project.configure("columns", **{odd: {"type": "category", "left_out": "only shown"}})
    project.configure("columns", since={"type": "date", "left_out": "only shown"})
    project.configure("retention", carry=[odd, "tenure", "since"], value="MonthlyCharges")
    project.score(name)

    shown = {row.customer_id: row._mapping for row in project.sql("SELECT * FROM churn_scores")}
    given = rows.astype(object).where(rows.notna(), None).set_index("customerID")
    for id, row in shown.items():
        assert (row[odd], row["tenure"]) == (given.at[id, odd], given.at[id, "tenure"])
        assert str(row["since"]) == "2020-02-29"
    assert odd in project.sql("SELECT * FROM churn_call_list")[0]._fields
    segments = project.sql("SELECT * FROM churn_segments WHERE segment_by = :name", name=odd)
    assert {segment.segment for segment in segments} == {"Zoë", "007", None, "=1+1"}
    for segment in segments:
        members = [row for row in shown.values() if row[odd] == segment.segment]
        sums = [sum(row[c] for row in members) for c in ("churn_probability", "value_at_risk")]
        assert segment[2:] == pytest.approx((len(members), *sums))

    project.configure("retention", carry=["Contract"])
    project.score(name)
    row = project.sql("SELECT * FROM churn_scores")[0]._mapping
    assert (row[odd], row["Contract"]) == (None, given.at[row["customer_id"], "Contract"])
    groupings = project.sql("SELECT DISTINCT segment_by FROM churn_segments")
    assert sorted(groupings) == [("Contract",), ("risk_band",)]
    assert project.value("SELECT count(*) FROM mine") == len(shown)
    if project.url:
        assert project.value("SELECT has_table_privilege('pg_monitor', 'churn_scores', 'SELECT')")


def test_a_long_query_delays_a_new_column_and_not_the_scores(trained, postgres, company):
    trained.url = postgres.new_database()
    trained.churn("promote", "v1")
    trained.configure("retention", carry=["Contract"])
    with psycopg.connect(trained.url) as analyst:
        analyst.execute("SELECT count(*) FROM churn_scores")
        assert "The next night will try again" in trained.publish(company, 1)
    trained.publish(company, 0)
    assert trained.value('SELECT count("Contract") FROM churn_scores') == len(trained.scores())


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"carry": ["Risk_Band"]}, "already have a column"),
        ({"carry": ["tenure", "TENURE"]}, "already have a column"),
        ({"carry": ["é" * 32]}, "too long"),
        ({"carry": ["region"]}, "not under [columns]"),
        ({"value": "Contract"}, 'is no "number"'),
        ({"control_share": 10}, "retention.control_share"),
    ],
)
def test_mistaken_settings_are_refused_by_name(trained, settings, complaint):
    trained.configure("retention", **settings)
    assert complaint in trained.refused("export")


def test_sqlite_refuses_a_contact_date_that_it_would_compare_wrongly(trained):
    with pytest.raises(sa.exc.IntegrityError, match="YYYY-MM-DD"):
        trained.sql("INSERT INTO churn_contacts (customer_id, contacted_at) VALUES ('a', '3/2/26')")


def test_the_control_share_is_drafted_only_beside_churn_events(empty, trained_folder, company):
    assert "control_share =" not in (trained_folder / "churn.toml").read_text()
    events = empty.write(company.events(days_ago(0)), "events.csv")
    labelled = trained_folder / "labelled.csv"
    said = empty.churn(
        "init", labelled, "--id", "customerID", "--label", "Churn", "--events", events
    )
    assert "A control group: 10%" in said
    assert "\ncontrol_share = 0.1\n" in (empty.folder / "churn.toml").read_text()
