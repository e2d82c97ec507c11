"""When customers left, given when each of their subscriptions began and ended."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.day_numbers import NEVER, dates_of, day_number, day_numbers
from churn.extracts.id_index import Mask

# back_on is the day that the customer's next subscription began, if one has.
DEPARTURES = pa.schema(
    {"id": pa.string(), "left_on": pa.date32(), "started_on": pa.date32(), "back_on": pa.date32()}
)

# Shares of the customers with an end ahead of them.
ALWAYS_TERMS, NEVER_TERMS = 0.5, 0.1
USUAL_PERIOD_DAYS = 180


def find_departures(rows: pa.Table, grace_days: int) -> pa.Table:
    """Return each day on which a customer's last running subscription ended.

    One that begins within `grace_days` of an end carries on from it. A row with no start is a
    plain churn event.
    """
    ended = rows.filter(pc.field("left_on").is_valid())
    if rows["started_on"].null_count == len(rows):
        ended = _without_running_customers(ended, rows)
        return ended.append_column("back_on", pa.nulls(len(ended), pa.date32()))
    # Most customers have never had an end, and need no sorting.
    dated = pc.or_(rows["left_on"].is_valid(), rows["started_on"].is_valid())
    rows = rows.filter(pc.and_(dated, pc.is_in(rows["id"], ended["id"])))
    if not len(rows):
        return DEPARTURES.empty_table()
    ids = rows["id"].combine_chunks().dictionary_encode()
    customers = ids.indices.to_numpy().astype(np.int64)
    ends = day_numbers(rows["left_on"])
    starts = np.minimum(day_numbers(rows["started_on"]), ends)
    order = np.lexsort((starts, customers))
    customers, starts, ends = customers[order], starts[order], ends[order]

    # Each customer gets a stretch of the number line, so that one running maximum serves all.
    offsets = customers * 4 * NEVER
    covered = np.maximum.accumulate(ends + offsets) - offsets
    same_customer = np.append(customers[1:] == customers[:-1], False)
    next_start = np.where(same_customer, np.roll(starts, -1), NEVER)
    last = np.flatnonzero(~same_customer | (next_start > covered + grace_days))
    first = np.append(0, last[:-1] + 1)
    days = (covered[last], starts[first], next_start[last])
    spells = pa.table([ids.dictionary.take(customers[last]), *map(dates_of, days)], DEPARTURES)
    return spells.filter(pc.field("left_on").is_valid())


def _without_running_customers(ended: pa.Table, rows: pa.Table) -> pa.Table:
    """Drop the ends of customers who also have a row with no end: that one is still running."""
    running = pc.is_in(ended["id"], rows["id"].filter(rows["left_on"].is_null()))
    # Where every leaver has such rows, the table is a log, and they are about something else.
    is_log = len(ended) and pc.mean(running).as_py() > 0.99
    return ended if is_log else ended.filter(pc.invert(running))


def is_running(rows: pa.Table, day: date) -> Mask:
    """Mark the subscriptions that had begun by that day, and not ended before it."""
    number = day_number(day)
    return (day_numbers(rows["started_on"]) <= number) & (day_numbers(rows["left_on"]) >= number)


def are_term_ends(departures: pa.Table, customers: int, today: date) -> bool:
    """Say whether the ends ahead only close the current terms, which are usually renewed.

    Notices are few, and fall due about as fast as customers have been leaving. `customers` is 0
    if their number isn't known.
    """
    ahead = day_numbers(departures["left_on"]) - day_number(today)
    share = np.count_nonzero(ahead >= 0) / customers if customers else ALWAYS_TERMS
    if not NEVER_TERMS < share <= ALWAYS_TERMS:
        return bool(share > ALWAYS_TERMS)
    past = ahead[(ahead < 0) & (ahead >= -USUAL_PERIOD_DAYS)]
    daily = len(past) / max(-past.min(initial=0), 30)
    return any(
        np.count_nonzero((ahead >= 0) & (ahead < days)) > 2.5 * daily * days + 20
        for days in (30, 90, 365)
    )
