"""Opens a database from its URL, without changing it."""

from pathlib import Path

import sqlalchemy as sa

from churn.database.connection import Database
from churn.database.postgres import PostgresBackend
from churn.database.sqlite import SqliteBackend
from churn.errors import ChurnError

URL_EXAMPLE = "postgresql://user:password@host:5432/name or sqlite:///churn.db"


def open_database(text: str, folder: Path, schema_name: str | None = None) -> Database:
    """Return the backend for a SQLAlchemy URL. A relative SQLite path starts at `folder`."""
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise ChurnError("CHURN_DATABASE_URL is not a URL.", f"Write {URL_EXAMPLE}.") from None
    if "@" in (url.host or ""):
        raise ChurnError('The password in CHURN_DATABASE_URL holds an "@".', "Write it as %40.")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return PostgresBackend(url, schema_name)
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return SqliteBackend(folder / str(url.database))
    raise ChurnError(
        "CHURN_DATABASE_URL names neither PostgreSQL nor a SQLite file.", f"Write {URL_EXAMPLE}."
    )
