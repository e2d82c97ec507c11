"""Each run's scores go into a fresh table, so a night's cost doesn't grow with history."""

from churn.database.connection import Database
from churn.database.scores.base import ScoreTables
from churn.database.scores.postgres import PostgresTables
from churn.database.scores.sqlite import SqliteTables


def score_tables(database: Database) -> ScoreTables:
    return SqliteTables(database) if database.is_sqlite else PostgresTables(database)
