"""The model versions that exist, what was decided about each, and which one is the champion."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from churn.database import schema
from churn.database.connection import Database
from churn.database.locks import lost_lock
from churn.database.runs import finish_run, record_action

BY_TRAINING = "the weekly training"


@dataclass(frozen=True)
class RegisteredModel:
    version: str
    checksum: str
    fingerprint: str | None
    promoted: bool
    reason: str
    evidence: dict[str, Any]
    registered_at: datetime = field(default_factory=schema.now)


def register(database: Database, model: RegisteredModel, run_id: int | None = None) -> None:
    """Record a version and, in the same transaction, its promotion and the end of its run."""
    with database.writing() as connection:
        connection.execute(sa.insert(schema.models).values(asdict(model)))
        if model.promoted:
            _set_champion(connection, model.version, BY_TRAINING, model.reason)
        if run_id and not finish_run(connection, run_id, "trained", model_version=model.version):
            raise lost_lock()


def promote(database: Database, version: str, by: str, because: str) -> None:
    with database.writing() as connection:
        _set_champion(connection, version, by, because)


def registered_models(database: Database) -> list[RegisteredModel]:
    """Return every version, the oldest first."""
    query = sa.select(schema.models).order_by(schema.models.c.registered_at)
    return [RegisteredModel(**row) for row in database.records(query)]


def champion(database: Database) -> RegisteredModel | None:
    return _newest_champion(database)


def rolled_back_versions(database: Database) -> set[str]:
    query = sa.select(schema.champions.c.version).where(schema.champions.c.rolled_back)
    return set(database.values(query))


def roll_back(connection: sa.Connection, version: str) -> None:
    connection.execute(
        sa.update(schema.champions).filter_by(version=version).values(rolled_back=True)
    )


def champion_before(database: Database, version: str) -> RegisteredModel | None:
    """Return the model that would be the champion if this version were rolled back."""
    return _newest_champion(database, schema.champions.c.version != version)


def actions(database: Database) -> list[dict[str, Any]]:
    """Return what people decided, the oldest first."""
    query = sa.select(schema.actions).order_by(schema.actions.c.action_id)
    return database.records(query)


def _newest_champion(database: Database, *also: sa.ColumnElement[bool]) -> RegisteredModel | None:
    champions = schema.champions
    query = sa.select(schema.models).join(champions).where(~champions.c.rolled_back, *also)
    rows = database.records(query.order_by(champions.c.place.desc()).limit(1))
    return RegisteredModel(**rows[0]) if rows else None


def _set_champion(connection: sa.Connection, version: str, by: str, because: str) -> None:
    connection.execute(sa.insert(schema.champions).values(version=version, rolled_back=False))
    record_action(connection, "promote", version, by, because)
