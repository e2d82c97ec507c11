"""Takes the value column and the carried columns from the extract to the database."""

from collections.abc import Mapping

import pyarrow as pa

from churn.database import views
from churn.database.connection import Database
from churn.errors import ChurnError
from churn.retention.selection import VALUE
from churn.settings.retention import RetentionSettings
from churn.text import quoted

# Keeps a user's column apart from ours among a row's results.
CARRIED = "carried:"

_KINDS = {pa.float64(): "double precision", pa.date32(): "date"}
_TYPES = {kind: type for type, kind in _KINDS.items()} | {"text": pa.string()}


def columns_to_carry(settings: RetentionSettings) -> dict[str, str]:
    """Return the extract's column for each name among a row's results."""
    value = {VALUE: settings.value} if settings.value else {}
    return value | {CARRIED + name: name for name in settings.carry}


def carry_along(rows: pa.Table, columns: Mapping[str, str]) -> dict[str, pa.ChunkedArray]:
    """Return the columns to carry. Categories become text, since dictionaries differ by batch."""
    if VALUE in columns and rows[columns[VALUE]].type != pa.float64():
        raise ChurnError(
            f"The champion reads {quoted(columns[VALUE])} as a category, so it can't be the value.",
            "Run churn train first, or take value out of [retention] in churn.toml.",
        )
    return {
        ours: rows[theirs] if rows[theirs].type in _KINDS else rows[theirs].cast(pa.string())
        for ours, theirs in columns.items()
    }


def into_slots(
    database: Database, scores: pa.RecordBatchReader
) -> tuple[pa.RecordBatchReader, list[str]]:
    """Give the carried columns the names and types under which the database holds them."""
    kinds = {
        field.name.removeprefix(CARRIED): _KINDS.get(field.type, "text")
        for field in scores.schema
        if field.name.startswith(CARRIED)
    }
    slots, notes = views.carry(database, kinds), []
    stored = {field.name: field for field in scores.schema if not field.name.startswith(CARRIED)}
    for name, kind in kinds.items():
        if name not in slots:
            notes.append(
                f"A long query kept {quoted(name)} from being added to the views. "
                "The next night will try again."
            )
        elif slots[name].kind in (kind, "text"):
            stored[CARRIED + name] = pa.field(slots[name].stored_as, _TYPES[slots[name].kind])
        else:
            raise ChurnError(
                f"{quoted(name)} is a column of {slots[name].kind} in the views, and can't "
                f"become {kind}.",
                "Restore its type in churn.toml, or take it out of carry under [retention].",
            )
    schema = pa.schema(stored.values())
    batches = (b.select(list(stored)).rename_columns(schema.names).cast(schema) for b in scores)
    return pa.RecordBatchReader.from_batches(schema, batches), notes
