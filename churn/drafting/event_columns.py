"""Finds the columns of the churn events, and whether they are a table of subscriptions."""

import re
from collections import Counter
from datetime import date as Date

import pyarrow as pa
import pyarrow.compute as pc

from churn.drafting.contract import GUESSING_ROWS
from churn.drafting.type_inference import DATE, guess_type
from churn.errors import ChurnError
from churn.extracts.dates import count_orders, has_unclear_dates, proven_order
from churn.extracts.headers import ColumnSelection
from churn.extracts.raw import cell_columns, read_raw
from churn.extracts.source import Source
from churn.outcomes.events import read_events
from churn.settings.contract import DateOrder, Format
from churn.settings.outcomes import OutcomeSettings
from churn.text import match_key, quoted, quoted_list, words_of

# The likeliest names of a start come first.
START_NAMES = [
    re.compile(r"start|begin|\bfrom\b|effective|activat|inception|d[eé]but|in[ií]cio"),
    re.compile(r"creat|\bopen|issue|sign ?up|signed|join|subscribed|since"),
]
NOT_A_START = re.compile(
    r"updat|modif|load|sync|export|cancel|notice|notif|request|\bend|expir|birth|trial|\blast|next"
)


def draft_outcomes(
    source: Source,
    *,
    customer_id: str,
    id: str | None = None,
    date: str | None = None,
    start: str | None = None,
    format: Format | None = None,
) -> OutcomeSettings:
    """Find the events' columns and date order. Where there is a choice, ask."""
    format, source_name = format or Format(), source.name
    names, orders, unclear = _survey_dates(source, format)
    others = [name for name in names if name not in orders]
    same = [name for name in names if words_of(name) == words_of(customer_id)]
    id = _choose(id, names, same or others, "customer's id", "--event-id", source_name)
    start = start and _choose(start, names, [], "start date", "--event-start", source_name)
    dates = [name for name in orders if name not in (id, start)]
    date = _choose(date, names, dates, "date of leaving", "--event-date", source_name)
    starts = [name for name in dates if name != date and not NOT_A_START.search(words_of(name))]
    order = format.date_order or proven_order(sum(orders.values(), Counter[DateOrder]()))
    if order is None and unclear & {date, start}:
        raise ChurnError(
            f"The dates in {source_name} could be day-first or month-first.",
            "Say which with --date-order, or write them as YYYY-MM-DD.",
        )
    format = format.model_copy(update={"date_order": order})
    settings = OutcomeSettings(id=id, date=date, start=start, format=format)
    if start is None:
        return settings.model_copy(update={"start": _find_start(source, settings, starts)})
    return settings


def _survey_dates(
    source: Source, format: Format
) -> tuple[list[str], dict[str, Counter[DateOrder]], set[str]]:
    """Return all the columns, what the dates show of their order, and those that need one."""
    names: list[str] = []
    orders: dict[str, Counter[DateOrder]] = {}
    unclear: set[str] = set()
    decided: set[str] = set()
    for table in read_raw(source, format, ColumnSelection(source.name, [], drafting=True)):
        names = cell_columns(table)
        for name in names:
            cells = table[name].combine_chunks().drop_null()
            if name not in decided and len(cells):
                decided.add(name)
                if guess_type(name, cells[:GUESSING_ROWS], format).type == "date":
                    orders[name] = Counter()
            if name in orders:
                orders[name] += count_orders(cells)
                unclear.update([name] if has_unclear_dates(cells, DATE) else [])
    return names, orders, unclear


def _choose(
    given: str | None, names: list[str], likely: list[str], role: str, option: str, source: str
) -> str:
    choices = (
        likely if given is None else [name for name in names if match_key(name) == match_key(given)]
    )
    if len(choices) == 1:
        return choices[0]
    problem = (
        f"It isn't clear which column of {source} holds the {role}."
        if given is None
        else f"{source} has no column {quoted(given)}."
    )
    raise ChurnError(problem, f"Give {option} with one of: {quoted_list(choices or names, 10)}.")


def _find_start(source: Source, settings: OutcomeSettings, names: list[str]) -> str | None:
    """Return the column of each subscription's start, or None for a plain list of leavers."""
    rows = read_events(source, settings).rows
    is_running = _runs_on(rows)
    ended = rows["id"].filter(pc.invert(is_running))
    carrying_on = pc.sum(pc.is_in(ended, rows["id"].filter(is_running))).as_py() or 0
    ids_repeat = pc.count_distinct(rows["id"]).as_py() < len(rows)
    found = {name: read for name in names if (read := _read_with_start(source, settings, name))}
    if not ids_repeat and not any(pc.any(_runs_on(read)).as_py() for read in found.values()):
        return None
    # The day that a customer first joined is the same on all their rows, and hides every gap.
    varying = {name: read for name, read in found.items() if _varies_by_row(read)}
    found = varying or (found if carrying_on or not ids_repeat else {})
    for pattern in START_NAMES:
        if named := [name for name in found if pattern.search(words_of(name))]:
            # A subscription starts before its current billing period does.
            return min(named, key=lambda name: _mean_start(found[name]))
    if len(found) == 1 or (found and not ids_repeat):
        return next(iter(found))
    if not found and carrying_on <= 0.02 * len(ended):
        return None
    raise ChurnError(
        f"Customers have several rows in {source.name}, and it isn't clear when each began. "
        "A renewal or a change of plan would count as leaving.",
        f"Give --event-start with one of: {quoted_list(list(found or names), 10)}."
        if names
        else "Export each subscription's start too, and name it with --event-start. Or export "
        "only the days on which customers left.",
    )


def _read_with_start(source: Source, settings: OutcomeSettings, name: str) -> pa.Table | None:
    """Return the rows, if nearly all have this date, and not after their end."""
    try:
        rows = read_events(source, settings.model_copy(update={"start": name})).rows
    except ChurnError:
        return None
    backwards = pc.mean(pc.less(rows["left_on"], rows["started_on"])).as_py() or 0
    return rows if rows["started_on"].null_count <= 0.05 * len(rows) and backwards <= 0.05 else None


def _runs_on(rows: pa.Table) -> pa.ChunkedArray:
    return pc.fill_null(pc.greater(rows["left_on"], pa.scalar(Date.today())), True)


def _varies_by_row(rows: pa.Table) -> bool:
    pairs = rows.group_by(["id", "started_on"]).aggregate([])
    return bool(len(pairs) > pc.count_distinct(rows["id"]).as_py())


def _mean_start(rows: pa.Table) -> float:
    return float(pc.mean(rows["started_on"].cast(pa.int32())).as_py())
