"""What each public view, table and column means."""

import tomllib
from pathlib import Path

import sqlalchemy as sa

_FILE = Path(__file__).with_suffix(".toml")
_CARRIED = "Carried along from the extract. NULL once it is no longer under carry in churn.toml."


def source() -> str:
    return _FILE.read_text("utf-8")


def describe(connection: sa.Connection) -> dict[str, tuple[str, dict[str, str]]]:
    """Return the meaning of each relation, and of the columns that it has now."""
    relations = tomllib.loads(source())
    anywhere = relations.pop("any")
    described = {}
    for name, own in relations.items():
        columns = connection.exec_driver_sql(f"SELECT * FROM {name} LIMIT 0").keys()
        described[name] = own["_"], {c: (anywhere | own).get(c, _CARRIED) for c in columns}
    return described


def write_comments(connection: sa.Connection) -> None:
    """Store the meanings as PostgreSQL comments, which BI tools show beside the names."""
    from psycopg.sql import SQL, Identifier

    views = sa.inspect(connection).get_view_names()
    statements = []
    for name, (meaning, columns) in describe(connection).items():
        kind = SQL("VIEW" if name in views else "TABLE")
        statements.append(SQL("COMMENT ON {} {} IS {}").format(kind, Identifier(name), meaning))
        statements += [
            SQL("COMMENT ON COLUMN {} IS {}").format(Identifier(name, column), text)
            for column, text in columns.items()
        ]
    script = SQL(";").join(statements).as_string()
    connection.exec_driver_sql(script, execution_options={"no_parameters": True})
