"""What `churn init` decides when it starts from past extracts and churn events."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from churn.drafting.contract import Draft, draft_contract
from churn.drafting.survey import SAMPLE_ROWS, RowSampler
from churn.drafting.type_inference import why_useless
from churn.features.feature_set import FeatureSet
from churn.outcomes.cohorts import label_cohort
from churn.outcomes.history import History
from churn.outcomes.reconciliation import (
    describe_unmatched,
    find_disagreement,
    require_matching_ids,
)
from churn.outcomes.subscriptions import is_running
from churn.settings.contract import FAULT, Contract, Format
from churn.snapshots.importing import PastExtracts
from churn.text import match_key
from churn.validation.leaks import find_leaks

MAX_MONTHS = 24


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
        past.source, id=id, label=None, ignore=ignore, as_of=today, format=format, is_panel=True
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


def check_events(history: History) -> list[str]:
    """Refuse events with other ids than the extracts', and say if training will refuse them."""
    disagreement = find_disagreement(history)
    if disagreement and disagreement.suggests_other_ids:
        raise disagreement.refusal()
    if mature := history.mature_dates:
        require_matching_ids(history, mature[-1])
    if disagreement is None:
        return describe_unmatched(history)
    # The project is still written, since the remedy may be one of its settings.
    return [f"Training will refuse these events. {disagreement.refusal()}"]


def describe_churn_by_month(history: History, contract: Contract) -> list[str]:
    """Give the churn rate on each recent month's first mature date, to hold against one's own."""
    firsts = {(day.year, day.month): day for day in reversed(history.mature_dates)}
    ids_only, lines = contract.model_copy(update={"columns": {}}), []
    for day in sorted(firsts.values())[-MAX_MONTHS:]:
        churned = label_cohort(history, ids_only, day, SAMPLE_ROWS).churned
        sampled = " sampled" if history.population.size(day) > SAMPLE_ROWS else ""
        lines.append(
            f"  {day}: {churned.sum() / max(len(churned), 1):.1%}, "
            f"{churned.sum():,} of {len(churned):,}{sampled} customers"
        )
    heading = f"Churn by month, as the share who left within {history.settings.horizon_days} days:"
    return [heading, *lines] if lines else []


def describe_leavers_by_month(history: History, table_rows: int) -> list[str]:
    """Give each recent month's churn from the events alone, for a project with no snapshots."""
    left_on = history.past_departures["left_on"]
    months = pc.floor_temporal(left_on, unit="month").value_counts().to_pylist()
    rows, lines = history.events.rows, []
    for first, leavers in sorted((m["values"], m["counts"]) for m in months)[-MAX_MONTHS:]:
        customers, whom = table_rows, "rows of the table"
        if history.settings.start:
            running = rows["id"].filter(is_running(rows, first))
            customers, whom = pc.count_distinct(running).as_py(), "customers on its first day"
        rate = f"{leavers / customers:.1%}, " if customers else ""
        lines.append(f"  {first:%Y-%m}: {rate}{leavers:,} against {customers:,} {whom}")
    return ["Churn by month:", *lines] if lines else []


def leave_out_leaks(contract: Contract, history: History) -> Contract:
    """Leave out the columns that give the answer away on the newest mature date, if any."""
    if not (mature := history.mature_dates):
        return contract
    cohort = label_cohort(history, contract, mature[-1], SAMPLE_ROWS)
    examples = cohort.examples(FeatureSet(contract), history.snapshots)
    return contract.leaving_out(find_leaks(examples.features, examples.churned))
