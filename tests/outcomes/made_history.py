"""Snapshots and events for the tests, made through the real reader."""

from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from churn.demo.company import EVENT_DATE, ID
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_batches
from churn.outcomes.events import SCHEMA, Events
from churn.outcomes.history import History
from churn.settings.contract import Column, Contract
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.files import write_snapshot

START = date(2025, 1, 1)
SMALL = Contract(id="id", columns={"fee": Column(type="number")})
TELECOM = Contract(
    id=ID,
    columns={name: Column(type="number") for name in ("tenure", "MonthlyCharges", "TotalCharges")}
    | {name: Column(type="category") for name in ("Contract", "InternetService", "PaymentMethod")},
)


def day(number):
    return START + timedelta(number)


def settings(**changes):
    return OutcomeSettings(id=ID, date=EVENT_DATE, **changes)


def snapshot(path, table, contract=SMALL, extra=()):
    source = path.with_name(f"source-{path.name}")
    pq.write_table(pa.table(table), source)
    batches = read_batches(
        FileSource(source), contract, need_id=True, need_label=False, extra=extra
    )
    write_snapshot(path, batches, contract.id)
    source.unlink()
    return path


def listings(folder, ids_by_day):
    return {
        day(n): snapshot(folder / f"{n}.parquet", {"id": list(ids), "fee": [1.0] * len(ids)})
        for n, ids in ids_by_day.items()
    }


def events(*rows):
    """Each row is an id and the day of leaving, and perhaps the day of starting."""
    dated = [(id, *(None if n is None else day(n) for n in days)) for id, *days in rows]
    named = [dict(zip(SCHEMA.names, row, strict=False)) for row in dated]
    return Events(pa.Table.from_pylist(named, SCHEMA))


def company_snapshots(company, folder, days):
    return {
        day(n): snapshot(folder / f"{n}.parquet", company.extract(day(n)), TELECOM) for n in days
    }


def company_history(company, snapshots, today, events_of=None, **changes):
    known = company.events(day(today if events_of is None else events_of))
    rows = pa.table([*known.columns, pa.nulls(len(known), pa.date32())], SCHEMA)
    return History(snapshots, Events(rows), settings(**changes), day(today))
