"""Brings a database up to date, and checks that it belongs to this project."""

from pathlib import Path

import sqlalchemy as sa

from churn.database import schema, views
from churn.database.connection import Database
from churn.database.locks import exclusive
from churn.errors import ChurnError
from churn.progress import say

MIGRATIONS = Path(__file__).parent / "migrations"
# Our own name for Alembic's table: the company's applications may use the default one.
REVISION_TABLE = "_churn_revision"


def prepare(database: Database, project_id: str, stale_after_hours: float) -> None:
    """Migrate, claim an empty database, and keep the views in step. Usually it only reads."""
    wanted = {
        "project_id": project_id,
        "stale_after_hours": stale_after_hours,
        "views_digest": views.digest(database),
    }
    with database.reading() as connection:
        if (
            _is_migrated(connection, database)
            and _owner(connection, database, project_id) == wanted
        ):
            return
    with exclusive(database, "migrating", say), database.writing() as connection:
        if not _is_migrated(connection, database):
            _migrate(connection)
        stored = _owner(connection, database, project_id)
        if stored.get("views_digest") != wanted["views_digest"]:
            views.create(connection, database)
        connection.execute((sa.update if stored else sa.insert)(schema.project).values(wanted))


def in_schema(database: Database, name: str, folder: Path) -> Database:
    """Return the same PostgreSQL database with every table in this schema, which it creates."""
    if database.is_sqlite:
        return database
    options = [*database.url.normalized_query.get("options", ()), f'-csearch_path="{name}"']
    url = database.url.update_query_dict({"options": " ".join(options)})
    inside = Database(url.render_as_string(hide_password=False), folder)
    with inside.writing() as connection:
        # Asking first, since even IF NOT EXISTS needs the right to create schemas.
        if not sa.inspect(connection).has_schema(name):
            connection.execute(sa.schema.CreateSchema(name, if_not_exists=True))
    return inside


def is_ours(database: Database) -> bool:
    with database.reading() as connection:
        return sa.inspect(connection).has_table(REVISION_TABLE)


def _owner(connection: sa.Connection, database: Database, project_id: str) -> dict[str, object]:
    stored = dict(connection.execute(sa.select(schema.project)).mappings().first() or {})
    if stored and stored["project_id"] != project_id:
        raise ChurnError(
            f"Another project (project_id {stored['project_id']}) publishes to {database}.",
            "Point CHURN_DATABASE_URL at a database of this project's own.",
        )
    return stored


def _is_migrated(connection: sa.Connection, database: Database) -> bool:
    """Compare file names, which spares every run the import of Alembic."""
    if not sa.inspect(connection).has_table(REVISION_TABLE):
        return False
    stored = connection.scalar(sa.text(f"SELECT version_num FROM {REVISION_TABLE}"))
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    if stored not in known:
        raise ChurnError(
            f"A newer release of churn-scoring wrote {database} (schema {stored}).",
            "Upgrade churn-scoring on this machine.",
        )
    return bool(stored == known[-1])


def _migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": REVISION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
