import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from churn.database import schema
from churn.database.migrating import migrate
from churn.database.opening import open_database
from churn.database.postgres import OLDER, RECENT


def test_the_migrations_make_the_tables_that_the_schema_declares(database_url, tmp_path):
    database = open_database(database_url or "sqlite:///churn.db", tmp_path)
    migrate(database, "a project", stale_after_hours=36)
    options = {
        "version_table": schema.REVISION_TABLE,
        "compare_server_default": True,
        # PostgreSQL's backend makes these parents of the scores' tables, along with the views.
        "include_name": lambda name, *_: name not in (RECENT, OLDER),
    }
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts=options)
        differences = [
            each
            for group in compare_metadata(context, schema.metadata)
            for each in (group if isinstance(group, list) else [group])
        ]
        # The comments come from descriptions.toml, along with the views.
        assert [each for each in differences if not each[0].endswith("_comment")] == []
        # Alembic doesn't compare these.
        found = sa.inspect(connection)
        for name, table in schema.metadata.tables.items():
            key = found.get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys(), name
