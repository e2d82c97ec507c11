"""The extract's columns that users carry into the views. The tables hold them under numbers."""

from dataclasses import dataclass

import sqlalchemy as sa

from churn.database import schema


@dataclass(frozen=True)
class Carried:
    slot: int
    name: str
    # A type that SQLite and PostgreSQL both know: text, double precision or date.
    kind: str

    @property
    def stored_as(self) -> str:
        return f"carried_{self.slot:d}"

    @property
    def quoted(self) -> str:
        return '"' + self.name.replace('"', '""') + '"'


def carried_columns(connection: sa.Connection) -> list[Carried]:
    query = sa.select(schema.carried).order_by(schema.carried.c.slot)
    return [Carried(*row) for row in connection.execute(query)]
