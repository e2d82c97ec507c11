"""Makes a SQLAlchemy engine from a URL, for the scores database and for SQL sources."""

from typing import Any

import sqlalchemy as sa

# Without the keepalives, a connection to a machine that has vanished waits for hours.
KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 6}
CONNECT_SECONDS = 8


def create_engine(url: sa.URL, **options: Any) -> sa.Engine:
    """Return an engine that keeps no connection open, and no bound value in its errors."""
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        url = url.set(drivername="postgresql+psycopg")
        defaults = {"connect_timeout": CONNECT_SECONDS, **KEEPALIVES}
        options |= {name: url.query.get(name, value) for name, value in defaults.items()}
    return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True, connect_args=options)
