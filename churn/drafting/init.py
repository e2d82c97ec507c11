"""Starts a project from a labelled table, or from past extracts and churn events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from churn.drafting.contract import Draft, draft_contract
from churn.drafting.event_columns import draft_outcomes
from churn.drafting.history import (
    check_events,
    describe_churn_by_month,
    describe_leavers_by_month,
    draft_from_history,
    leave_out_leaks,
)
from churn.drafting.project_files import refuse_to_overwrite, source_setting, write_project
from churn.errors import ChurnError
from churn.ingestion.arrivals import open_source
from churn.outcomes.events import read_events
from churn.outcomes.history import History
from churn.outcomes.maturity import describe_left_out
from churn.outcomes.month_ends import date_months, describe_months
from churn.outcomes.subscriptions import find_departures
from churn.settings.contract import Contract, Format
from churn.settings.outcomes import OutcomeSettings
from churn.settings.retention import RetentionSettings
from churn.settings.tables import SqlSettings
from churn.snapshots.importing import (
    PastExtracts,
    import_history,
    imported_snapshots,
    move_snapshots,
)

Tables = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class EventHints:
    """Where the churn events are, and whatever the user has said about them."""

    source: Path | SqlSettings
    id: str | None = None
    date: str | None = None
    start: str | None = None
    horizon_days: int = 30


@dataclass(frozen=True)
class InitOptions:
    source: Path | SqlSettings
    id: str | None
    label: str | None = None
    positive: str | Sequence[str] | None = None
    ignore: Sequence[str] = ()
    as_of: date | None = None
    format: Format = field(default_factory=Format)
    events: EventHints | None = None
    date_column: str | None = None


def start_project(folder: Path, options: InitOptions, more: Tables | None = None) -> list[str]:
    """Write the project, and return what was decided. `more` is added to churn.toml."""
    refuse_to_overwrite(folder)
    outcomes = _draft_outcomes(options)
    source = source_setting(options.source, folder)
    if outcomes is None or options.label is not None:
        draft = _draft_from_table(options)
        contract, decided = draft.contract, describe_label(draft)
        if outcomes and options.events:
            events = read_events(open_source(Path(), options.events.source), outcomes)
            history = History({}, events, outcomes, date.today())
            decided += describe_leavers_by_month(history, draft.rows)
        dated = {"training_as_of": options.as_of} if options.as_of else {}
        tables: Tables = {"sources": {"scoring": source, "training": source, **dated}}
    else:
        draft, contract, decided = _start_from_history(folder, options, outcomes)
        tables = {"sources": {} if options.date_column else {"scoring": source}}
    if outcomes and options.events:
        tables["sources"]["events"] = source_setting(options.events.source, folder)
        shown = outcomes.model_dump(include={"id", "date", "horizon_days", "label_lag_days"})
        shown |= outcomes.model_dump(include={"start", "grace_days"}) if outcomes.start else {}
        tables["outcomes"] = shown | outcomes.model_dump(exclude_defaults=True)
        decided.append(_describe_events(outcomes))
    retention = RetentionSettings()
    tables["retention"] = retention.model_dump(include={"capacity", "cool_down_days"})
    if outcomes:
        experiment = {"campaign", "control_share", "enrolment_days"}
        tables["retention"] |= retention.model_dump(include=experiment)
        decided.append(
            f"A control group: {retention.control_share:.0%} of the customers selected for a call "
            "are held back, to measure whether calling works. See [retention] in churn.toml."
        )
    for name, table in (more or {}).items():
        tables[name] = tables.get(name, {}) | table
    write_project(folder, contract, draft.sample, tables)
    return [*decided, *describe_columns(contract), *draft.notes]


def _draft_from_table(options: InitOptions) -> Draft:
    return draft_contract(
        open_source(Path(), options.source),
        id=options.id,
        label=options.label,
        positive=options.positive,
        ignore=options.ignore,
        as_of=options.as_of,
        format=options.format,
    )


def _draft_outcomes(options: InitOptions) -> OutcomeSettings | None:
    if (hints := options.events) is None:
        return None
    if options.id is None:
        raise ChurnError("Churn events are matched to customers by their id.", "Add --id COLUMN.")
    drafted = draft_outcomes(
        open_source(Path(), hints.source),
        customer_id=options.id,
        id=hints.id,
        date=hints.date,
        start=hints.start,
        format=Format(encoding=options.format.encoding, date_order=options.format.date_order),
    )
    return drafted.model_copy(update={"horizon_days": hints.horizon_days})


def _start_from_history(
    folder: Path, options: InitOptions, outcomes: OutcomeSettings
) -> tuple[Draft, Contract, list[str]]:
    assert options.id is not None and options.events is not None
    past, today = (
        PastExtracts(open_source(Path(), options.source), options.date_column),
        date.today(),
    )
    draft = draft_from_history(
        past, id=options.id, today=today, ignore=options.ignore, format=options.format
    )
    folder.mkdir(parents=True, exist_ok=True)
    # Nothing is left behind if the events turn out not to match.
    with TemporaryDirectory(dir=folder) as scratch:
        imported = Path(scratch) / "snapshots"
        events = read_events(open_source(Path(), options.events.source), outcomes, today)
        departures = find_departures(events.rows, outcomes.grace_days)
        redate = partial(date_months, departures=departures, today=today)
        days = import_history(past, draft.contract, imported, today, redate=redate)
        history = History(imported_snapshots(imported), events, outcomes, today)
        objections = check_events(history)
        contract = leave_out_leaks(draft.contract, history)
        decided = [
            f"Imported {len(days):,} snapshots, {min(days)} to {max(days)}. "
            f"The outcomes of {len(history.mature_dates):,} are known.",
            *(describe_months(days) if options.date_column else ()),
            *describe_churn_by_month(history, contract),
            *describe_left_out({day: history.maturity.why_immature(day) for day in days}),
            *(f"In the events, {day} stands for no end." for day in events.placeholders[:3]),
            *history.notes,
            *objections,
        ]
        move_snapshots(list(history.snapshots.values()), folder / "snapshots")
    if options.date_column:
        decided.append('Name the nightly extract with scoring = "PATH" under [sources].')
    return draft, contract, decided


def _describe_events(outcomes: OutcomeSettings) -> str:
    meaning = (
        f"Subscriptions: {outcomes.id} is a customer from {outcomes.start} to {outcomes.date}, and "
        f"has left when no other is running or begins within {outcomes.grace_days} days."
        if outcomes.start
        else f"Churn events: {outcomes.id} left on {outcomes.date}."
    )
    return f"{meaning} The question is who leaves within {outcomes.horizon_days} days."


def describe_label(draft: Draft) -> list[str]:
    contract = draft.contract
    left, stayed = " or ".join(contract.positives), " or ".join(contract.negative)
    return [
        f"Read {draft.rows:,} rows. {draft.churned:,} customers left "
        f"({draft.churned / draft.rows:.1%}): those whose {contract.label} is {left}.",
        f"Counted as staying: those whose {contract.label} is {stayed}.",
    ]


def describe_columns(contract: Contract) -> list[str]:
    no_id = "none. This can train and evaluate; to score, set id under [customers] in churn.toml"
    lines = [f"Id: {contract.id or no_id}."]
    for kind, plural in (("number", "Numbers"), ("category", "Categories"), ("date", "Dates")):
        if names := [name for name, column in contract.features.items() if column.type == kind]:
            lines.append(f"{plural}: {', '.join(names)}.")
    left_out = {name: c.left_out for name, c in contract.columns.items() if not c.is_feature}
    lines += [f"Left out {name}: {why}." for name, why in left_out.items()]
    if left_out:
        lines.append("To use one after all, add keep = true under its name in churn.toml.")
    return lines
