"""Checks that a database is this project's, and brings it up to date."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from churn.database import schema, views
from churn.database.connection import Database
from churn.database.locks import database_lock
from churn.errors import ChurnError

MIGRATIONS = Path(__file__).parent / "migrations"


def require_usable(database: Database, project_id: str) -> None:
    """Refuse the database of a newer release, or of another project."""
    if (revision := _revision(database)) not in (None, *_known_revisions()):
        raise ChurnError(
            f"A newer release of churn-scoring wrote {database} (schema {revision}).",
            "Upgrade churn-scoring on this machine.",
        )
    if (owner := database.value(sa.select(schema.project.c.project_id))) not in (None, project_id):
        raise ChurnError(
            f"Another project (project_id {owner}) publishes to {database}.",
            "Point CHURN_DATABASE_URL at a database of this project's own.",
        )


def migrate(database: Database, project_id: str, stale_after_hours: float) -> None:
    """Create or upgrade the tables and the views, in one transaction. Usually it only reads."""
    wanted = {
        "project_id": project_id,
        "stale_after_hours": stale_after_hours,
        "views_digest": views.digest(database),
    }
    is_migrated = _revision(database) == _known_revisions()[-1]
    if is_migrated and database.records(sa.select(schema.project)) == [wanted]:
        return
    database.create_schema()
    with database_lock(database, "migrating"):
        require_usable(database, project_id)
        with database.writing() as connection:
            if not is_migrated:
                _run_alembic(connection)
            stored = connection.execute(sa.select(schema.project)).first()
            if not stored or stored.views_digest != wanted["views_digest"]:
                views.create(connection, database)
            connection.execute((sa.update if stored else sa.insert)(schema.project).values(wanted))


def _revision(database: Database) -> Any:
    return database.value(sa.text(f"SELECT version_num FROM {schema.REVISION_TABLE}"))


def _known_revisions() -> list[str]:
    # From the files' names, which spares every run the import of Alembic.
    return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def _run_alembic(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": schema.REVISION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
