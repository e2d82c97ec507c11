"""Reads the company's churn events, or its table of subscriptions."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.day_numbers import day_numbers
from churn.extracts.placeholders import find_placeholders, is_unreal, many_rows
from churn.extracts.reader import read_table
from churn.extracts.source import EmptySourceError, Source
from churn.settings.contract import EXCEL, FAULT, SOURCE_ROW, Column, Contract
from churn.settings.outcomes import OutcomeSettings

# A row with no left_on is a subscription that is still running.
SCHEMA = pa.schema({"id": pa.string(), "left_on": pa.date32(), "started_on": pa.date32()})

MAX_UNREADABLE = 0.01


@dataclass(frozen=True)
class Events:
    rows: pa.Table
    # What the run's summary should say about them. It holds no customer's values.
    notes: tuple[str, ...] = ()
    # The dates that the source writes for "no end".
    placeholders: tuple[date, ...] = ()

    @property
    def ended(self) -> pa.Table:
        return self.rows.filter(pc.field("left_on").is_valid())


def read_events(source: Source, settings: OutcomeSettings, today: date | None = None) -> Events:
    """Return the source's distinct rows, with placeholder ends made blank."""
    # Someone who left in July was still a customer on its first day.
    columns = {settings.date: Column(type="date", date_format=EXCEL, month_day="last")}
    if settings.start:
        columns[settings.start] = Column(type="date", date_format=EXCEL)
    contract = Contract(id=settings.id, format=settings.format, columns=columns)
    try:
        table = read_table(source, contract, need_id=True, need_label=False)
    except EmptySourceError as error:
        # Unlike an extract, a list of leavers may be empty. Maturity won't take it at its word.
        return Events(SCHEMA.empty_table(), (error.problem,))
    good = table.filter(table[FAULT].is_null())
    started = good[settings.start] if settings.start else pa.nulls(len(good), pa.date32())
    rows = pa.table([good[settings.id], good[settings.date], started], SCHEMA)
    placeholders = placeholder_ends(rows, today or date.today())
    is_open = pc.is_in(rows["left_on"], pa.array(placeholders, pa.date32()))
    rows = rows.set_column(1, "left_on", pc.if_else(is_open, None, rows["left_on"]))
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])
    notes = _report_unreadable(table, len(rows) - rows["left_on"].null_count)
    return Events(rows, notes, placeholders)


def placeholder_ends(rows: pa.Table, today: date) -> tuple[date, ...]:
    """Return the ends that stand for none: far ones, and common ones that precede their starts."""
    backwards = pc.greater(pc.days_between(rows["left_on"], rows["started_on"]), 31)
    ends = pa.table({"day": rows["left_on"], "backwards": backwards}).drop_null()
    days = ends.group_by("day").aggregate([("backwards", "mean"), ("backwards", "count")])
    # Running subscriptions are many. Any real day may have a few cancelled before they began.
    common = pc.field("backwards_count") >= max(many_rows(len(ends)), 0.1 * len(ends))
    early = days.filter(common & (pc.field("backwards_mean") > 0.25))["day"].to_pylist()
    distinct = rows["left_on"].drop_null().unique()
    unreal = distinct.filter(is_unreal(day_numbers(distinct), today)).to_pylist()
    return tuple(sorted({*find_placeholders(rows["left_on"], today), *unreal, *early}))


def _report_unreadable(table: pa.Table, ends: int) -> tuple[str, ...]:
    lines = table[SOURCE_ROW].filter(table[FAULT].is_valid())
    if not len(lines):
        return ()
    problem = (
        f"{len(lines):,} of the churn events have no id or an unreadable date, "
        f"the first on line {lines[0].as_py()}."
    )
    if len(lines) > MAX_UNREADABLE * ends:
        raise ChurnError(
            f"{problem} Those customers would be counted as having stayed.",
            "Give every row an id, and a date such as 2026-03-01 or a blank. For dates like "
            "01/03/2026, set date_order under [outcomes.format] in churn.toml (--date-order for "
            "init).",
        )
    return (f"{problem} They are left out.",)
