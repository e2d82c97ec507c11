"""Runs the SQL that docs/sql.md gives to analysts."""

import re
from pathlib import Path

import pytest
import sqlalchemy as sa

from retention.calling_project import with_events
from workspace import days_ago

PAGE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text("utf-8")
BLOCKS = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
EXAMPLE_ID = "0042-ABCDE"


def blocks(verb):
    return [block for block in BLOCKS if block.startswith(verb)]


def documented():
    sections = (part.partition("\n") for part in PAGE.split("\n### ")[1:])
    row = re.compile(r"^\| `(\w+)` \| (.+) \|$", re.MULTILINE)
    return {name: dict(row.findall(text)) for name, _, text in sections}


def test_an_analyst_can_do_all_that_the_page_says_and_no_more(on_each_database, company):
    project = on_each_database
    with_events(project, company)
    project.configure("retention", value="MonthlyCharges", capacity=600)
    project.configure("schedule", stale_after_hours=24 * 100)
    if project.url:
        project.configure("database", schema="churn")
        project.churn("promote", "v1")
    project.publish(company, 50)
    rows = company.extract(days_ago(0)).to_pandas()
    rows.loc[0, "customerID"] = None
    project.score(project.write(rows))

    with project.engine().connect() as connection:
        if project.url:
            connection.exec_driver_sql(*blocks("CREATE ROLE"))
            connection.exec_driver_sql("SET ROLE churn_analyst")
        run = connection.exec_driver_sql
        first = run(
            "SELECT customer_id FROM churn_call_list JOIN churn_scores USING (customer_id)"
            " WHERE previous_probability > 0 ORDER BY priority"
        ).scalar()
        assert len(blocks("SELECT")) == 10
        for statement in blocks("INSERT") + blocks("SELECT"):
            result = run(statement.replace(EXAMPLE_ID, first))
            assert result.all() if result.returns_rows else result.rowcount == 1, statement
        assert first not in run("SELECT customer_id FROM churn_call_list").scalars().all()

        inspector, schema = sa.inspect(connection), "churn" if project.url else None
        names = inspector.get_view_names(schema) + inspector.get_table_names(schema)
        assert {name for name in names if not name.startswith("_")} == set(documented())
        for name, meanings in documented().items():
            assert list(run(f"SELECT * FROM {name}").keys()) == list(meanings)
            if project.url:
                columns = inspector.get_columns(name, schema)
                assert {column["name"]: column["comment"] for column in columns} == meanings
        if project.url:
            for forbidden in (
                "SELECT * FROM _churn_enrolments",
                "SELECT * FROM _churn_recent_rows",
                "DELETE FROM churn_opt_outs",
                "UPDATE churn_contacts SET note = ''",
            ):
                with (
                    pytest.raises(sa.exc.ProgrammingError, match="permission denied"),
                    connection.begin_nested(),
                ):
                    run(forbidden)
