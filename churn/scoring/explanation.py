"""Works one customer's published score out again, from the run's snapshot and model."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from churn.database import overview, registry, runs
from churn.errors import ChurnError
from churn.extracts.headers import ColumnSelection
from churn.extracts.reader import select_columns, type_rows
from churn.ingestion.project_history import snapshots_of
from churn.model.champion import Champion
from churn.model.versions import load_version
from churn.project import Project
from churn.settings.contract import FAULT, SOURCE_ROW, Contract
from churn.snapshots.files import read_snapshot, unreadable_snapshot
from churn.text import match_key, quoted, quoted_list

TOLERANCE = 1e-5
# Less than a one-percent change in the odds.
NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Explanation:
    history: list[tuple[date, float, int, str]]
    headline: str
    contributions: list[tuple[str, object, float, str]]
    warnings: list[str]


def explain_customer(
    project: Project, customer_id: str, as_of: date | None, what_if: Mapping[str, str]
) -> Explanation:
    """Explain the published score or, with other values for some columns, what it would be."""
    database = project.database
    history = overview.score_history(database, customer_id)
    published = {row[0]: row for row in history if as_of in (None, row[0])}
    why_not = overview.why_unscored(database, customer_id)
    if not published:
        raise ChurnError(
            f"{customer_id} has no published score{f' as of {as_of}' if as_of else ''}"
            + (f": in the live extract, {why_not}." if why_not else "."),
            "Give the id exactly as churn_scores spells it, leading zeros included.",
        )
    day, probability, rank, version = published[max(published)]
    checksums = {model.version: model.checksum for model in registry.registered_models(database)}
    loaded = load_version(project.models, version, checksums[version])
    champion, snapshots = Champion.of(loaded, project.settings.contract), snapshots_of(project)
    model, contract = champion.model, champion.features.contract
    row = _find_row(snapshots[day], contract, customer_id)
    that_day = champion.features.as_of(day, snapshots, only=row[contract.id])
    features = that_day.build(row)
    warnings = [f"In the live extract, {why_not}."] if why_not else []
    if probability == 1:
        warnings.append("The customer had given notice, so the model's own figure wasn't used.")
    elif abs((again := float(model.predict(features)[0])) - probability) > TOLERANCE:
        warnings.append(f"The kept data now gives {again:.4f}: a snapshot has been replaced since.")
    scored = runs.shown_runs(runs.published_runs(database))[day].rows_scored
    headline = (
        f"As of {day}, model {version} gave {customer_id} a probability of {probability:.1%}: "
        f"rank {rank:,} of {scored:,}."
    )
    if what_if:
        features = that_day.build(_with_values(row, contract, what_if))
        changed = " and ".join(f"{name} = {value or 'blank'}" for name, value in what_if.items())
        headline += (
            f"\nWith {changed} it would give {model.predict(features)[0]:.1%}. That is how the "
            "model responds, and no proof that the customer would."
        )
        warnings += [
            f"{quoted(name)} has a value that the training data didn't reach."
            for name, stats in champion.reference.measure(features).items()
            if stats.unseen
        ]
    parts = zip(model.feature_names, model.contributions(features)[0].tolist(), strict=True)
    captions = champion.features.captions
    contributions = [
        (captions[name], _shown(features[name][0].as_py()), part, _effect(part))
        for name, part in sorted(parts, key=lambda pair: -pair[1])
    ]
    return Explanation(history, f"{headline} Against an average customer:", contributions, warnings)


def _find_row(snapshot: Path, contract: Contract, customer_id: str) -> pa.Table:
    for rows in read_snapshot(snapshot, contract, contract.features):
        if len(row := rows.filter(pc.equal(rows[contract.id], customer_id))):
            return row.slice(0, 1)
    raise unreadable_snapshot(snapshot)


def _with_values(row: pa.Table, contract: Contract, values: Mapping[str, str]) -> pa.Table:
    """Replace some cells by text, which is read as an extract's would be."""
    wanted = select_columns("--set", Contract(columns=contract.features), False, False).wanted
    for given, text in values.items():
        if not (named := [column for column in wanted if match_key(given) in column.keys]):
            raise ChurnError(
                f"The model that gave this score doesn't use a column {quoted(given)}.",
                f"Set one of {quoted_list(list(contract.features), 30)}.",
            )
        name, selection = named[0].name, ColumnSelection("--set", named[:1])
        cell = pa.table({name: [text], SOURCE_ROW: [1]})
        typed = type_rows(cell, contract, selection, contract.format.date_order)
        if fault := typed[FAULT][0].as_py():
            raise ChurnError(f"In --set, {fault}.", "Write the value as the extract would.")
        row = row.set_column(row.column_names.index(name), name, typed[name])
    return row


def _shown(value: object) -> object:
    return "(blank)" if value is None else f"{value:.10g}" if isinstance(value, float) else value


def _effect(part: float) -> str:
    return "" if abs(part) < NEGLIGIBLE else "raises the risk" if part > 0 else "lowers the risk"
