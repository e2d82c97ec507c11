"""What `churn init` decides when it starts from past extracts and churn events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from churn.drafting.contract import GUESSING_ROWS, Draft, draft_contract
from churn.drafting.survey import SAMPLE_ROWS, RowSampler
from churn.drafting.type_inference import DATE, guess_type, why_useless
from churn.errors import ChurnError
from churn.extracts.dates import count_orders, has_unclear_dates, proven_order
from churn.extracts.headers import ColumnSelection
from churn.extracts.raw import cell_columns, read_raw
from churn.extracts.source import Source
from churn.features.feature_set import FeatureSet
from churn.outcomes.cohorts import label_cohort, require_matching_ids
from churn.outcomes.events import read_events
from churn.outcomes.history import History
from churn.settings.contract import FAULT, Contract, DateOrder, Format
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.importing import PastExtracts
from churn.text import match_key, quoted
from churn.validation.leaks import find_leaks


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
    names: list[str] = []
    orders: dict[str, Counter[DateOrder]] = {}
    unclear: set[str] = set()
    decided: set[str] = set()
    for table in read_raw(source, format, ColumnSelection(source_name, [], drafting=True)):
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

    others = [name for name in names if name not in orders]
    same = [name for name in names if match_key(name) == match_key(customer_id)]
    id = _choose(id, names, same or others, "customer's id", "--event-id", source_name)
    dates = [name for name in orders if name != id]
    start = start and _choose(start, names, [], "start date", "--event-start", source_name)
    dates = [name for name in dates if name != start]
    date = _choose(date, names, dates, "date of leaving", "--event-date", source_name)
    order = format.date_order or proven_order(sum(orders.values(), Counter[DateOrder]()))
    if order is None and unclear & {date, start}:
        raise ChurnError(
            f"The dates in {source_name} could be day-first or month-first.",
            "Say which with --date-order, or write them as YYYY-MM-DD.",
        )
    format = format.model_copy(update={"date_order": order})
    settings = OutcomeSettings(id=id, date=date, start=start, format=format)
    rest = [name for name in dates if name != date]
    if start is None and len(rest) == 1:
        subscriptions = settings.model_copy(update={"start": rest[0]})
        if _holds_subscriptions(source, subscriptions):
            return subscriptions
    return settings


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
    listed = ", ".join(map(quoted, (choices or names)[:10]))
    raise ChurnError(problem, f"Give {option} with one of: {listed}.")


def _holds_subscriptions(source: Source, settings: OutcomeSettings) -> bool:
    """Say whether every row has a start, none ends before it, and some have not ended."""
    try:
        rows = read_events(source, settings).rows
    except ChurnError:
        return False
    backwards = pc.any(pc.less(rows["left_on"], rows["started_on"])).as_py()
    return bool(rows["left_on"].null_count and not rows["started_on"].null_count and not backwards)


def draft_from_history(
    past: PastExtracts,
    *,
    id: str,
    today: date,
    ignore: Sequence[str] = (),
    format: Format | None = None,
) -> Draft:
    """Draft the contract, with a sample of the newest extract for the suites to be drafted from."""
    if past.date_column is None:
        newest, source = max(past.deliveries().items())
        return draft_contract(source, id=id, label=None, ignore=ignore, as_of=newest, format=format)

    draft = draft_contract(
        past.source, id=id, label=None, ignore=ignore, as_of=today, format=format
    )
    wanted = match_key(past.date_column)
    columns = {name: c for name, c in draft.contract.columns.items() if match_key(name) != wanted}
    contract = draft.contract.model_copy(update={"columns": columns})
    sample, rows = _newest_rows(past, contract)
    # Over many dates each name comes back again and again, and so passes for a category.
    sound = sample.filter(sample[FAULT].is_null()).combine_chunks()
    useless = {
        name: why_useless(name, sound[name].chunk(0))
        for name in (contract.features if len(sound) else ())
    }
    contract = contract.leaving_out({name: why for name, why in useless.items() if why})
    return replace(draft, contract=contract, sample=sample, rows=rows)


def _newest_rows(past: PastExtracts, contract: Contract) -> tuple[pa.Table, int]:
    """Return a sample of the newest date's rows, and how many it has."""
    name, newest, sampler = str(past.date_column), date.min, RowSampler()
    for rows in past.dated_batches(contract):
        if len(rows) and (latest := pc.max(rows[name]).as_py()) > newest:
            newest, sampler = latest, RowSampler()
        sampler.add(rows.filter(pc.equal(rows[name], newest)).drop_columns(name))
    return sampler.sample(), sampler.rows_seen


def leave_out_leaks(contract: Contract, history: History) -> Contract:
    """Leave out the columns that give the answer away on the newest mature date, if any."""
    if not (mature := history.mature_dates):
        return contract
    require_matching_ids(history, mature[-1])
    cohort = label_cohort(history, contract, mature[-1], SAMPLE_ROWS)
    examples = cohort.examples(FeatureSet(contract), history.snapshots)
    return contract.leaving_out(find_leaks(examples.features, examples.churned))
