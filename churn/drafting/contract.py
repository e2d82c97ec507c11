"""Decides a contract from a company's own file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase

import pyarrow as pa

from churn.drafting import type_inference
from churn.drafting.label_values import decide_outcomes
from churn.drafting.survey import Survey, survey_source
from churn.errors import ChurnError
from churn.extracts.cells import parse_categories
from churn.extracts.dates import has_unclear_dates
from churn.extracts.hashing import hash_columns, hash_rows
from churn.extracts.headers import ColumnSelection, WantedColumn
from churn.extracts.raw import cell_columns
from churn.extracts.reader import select_columns, type_rows
from churn.extracts.repeats import find_repeats
from churn.extracts.source import Source
from churn.features.feature_set import FeatureSet
from churn.settings.contract import CHURNED, FAULT, SOURCE_ROW, Column, Contract, Format
from churn.settings.gate import GateSettings
from churn.text import match_key, quoted
from churn.validation.leaks import find_leaks

GUESSING_ROWS = 10_000
# Beyond this share of the rows, repeated ids are the shape of the table, and no slip.
MAX_CONFLICTING = 0.1


@dataclass(frozen=True)
class Draft:
    """A contract, and what it was decided from."""

    contract: Contract
    sample: pa.Table
    rows: int
    churned: int
    notes: list[str]


def draft_contract(
    source: Source,
    *,
    id: str | None,
    label: str | None,
    positive: str | Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    as_of: date | None = None,
    format: Format | None = None,
    is_panel: bool = False,
) -> Draft:
    """Read the source once, and decide its format, its types and what to leave out.

    A panel has a row for each customer and date, so its ids may repeat.
    """
    if id is not None and label is not None and match_key(id) == match_key(label):
        raise ChurnError("The id and the label are the same column.", "Name two different ones.")
    format = format or Format()
    roles = [
        WantedColumn(name, kind)
        for name, kind in ((id, "id"), (label, "label"))
        if name is not None
    ]
    selection = ColumnSelection(source.name, roles, drafting=True)
    survey = survey_source(source, format, selection, None if is_panel else id, label)
    notes: list[str] = []
    if layout := source.layout(format, selection):
        format = format.model_copy(update={"delimiter": layout.delimiter})
        if layout.header_row > 1:
            notes.append(
                f"The header is on line {layout.header_row}. The lines above it are skipped."
            )

    names = [name for name in cell_columns(survey.cells) if name not in (id, label)]
    ignored = _match_ignored(names, ignore, selection.source_name)
    format, columns = _guess_columns(survey.cells, names, ignored, format, as_of)
    positives = (positive,) if isinstance(positive, str) else tuple(positive or ())
    negative: tuple[str, ...] = ()
    if label is not None:
        labels = _relabel(survey.labels, format.decimal)
        positives, negative = decide_outcomes(label, labels, positives)
    positive = positives[0] if len(positives) == 1 else positives or None
    contract = Contract(
        id=id, label=label, positive=positive, negative=negative, format=format, columns=columns
    )

    def typed(contract: Contract) -> pa.Table:
        wanted = select_columns(source.name, contract, need_id=False, need_label=False)
        return type_rows(survey.cells, contract, wanted, format.date_order)

    contract = contract.leaving_out(_find_unfit(typed(contract), contract, as_of))
    if not contract.features:
        raise ChurnError(
            f"{selection.source_name} has no column that a model could learn from.",
            "Add columns that describe each customer, such as tenure, plan and usage.",
        )
    sample = typed(contract)
    churned = 0
    if label is not None:
        keys = set(map(match_key, positives))
        churned = sum(n for value, n in labels.items() if match_key(value) in keys)
        if survey.unlabelled:
            notes.append(f"Rows with no label, which training skips: {survey.unlabelled:,}.")
    notes += _check_repeated_ids(survey, sample, contract, source.name)
    notes += _describe_placeholders(sample, contract, as_of)
    notes += _describe_faults(sample, survey.rows)
    return Draft(contract, sample, survey.rows, churned, notes)


def _relabel(counts: Counter[str], decimal: str) -> Counter[str]:
    labels: Counter[str] = Counter()
    values = parse_categories(pa.array(list(counts), pa.string()), {}, decimal).to_pylist()
    for value, count in zip(values, counts.values(), strict=True):
        labels[value] += count
    return labels


def _match_ignored(names: list[str], patterns: Sequence[str], source_name: str) -> set[str]:
    ignored = set()
    for pattern in patterns:
        key = match_key(pattern)
        matches = [name for name in names if match_key(name) == key] or [
            name for name in names if fnmatchcase(match_key(name), key)
        ]
        if not matches:
            # A slip here would leave in a column that was meant to stay out.
            raise ChurnError(
                f"{source_name} has no column {quoted(pattern)} to ignore.",
                "Give the name as the header spells it. The id and the label need no --ignore.",
            )
        ignored.update(matches)
    return ignored


def _guess_columns(
    sample: pa.Table, names: list[str], ignored: set[str], format: Format, as_of: date | None
) -> tuple[Format, dict[str, Column]]:
    cells = {name: _thinned(sample[name].combine_chunks().drop_null()) for name in names}
    texts = {
        name: type_inference.without_blank_words(type_inference.filled_text(column))
        for name, column in cells.items()
        if name not in ignored and column.type in (pa.string(), pa.large_string())
    }
    format = type_inference.guess_marks(texts, format)
    columns = {name: type_inference.guess_type(name, cells[name], format, as_of) for name in names}
    dates = {n: sample[n].combine_chunks() for n in names if columns[n].type == "date"}
    order = format.date_order or type_inference.guess_date_order(list(dates.values()))
    for name in names:
        if name in ignored:
            reason = "ignored on request"
        elif name in dates and as_of is None:
            reason = "a date, and the as-of date of the training data isn't known"
        elif name in dates and not order and has_unclear_dates(dates[name], columns[name]):
            reason = "could be day-first or month-first: set date_order under [format]"
        else:
            continue
        columns[name] = columns[name].model_copy(update={"left_out": reason})
    return Format.model_validate(format.model_dump() | {"date_order": order}), columns


def _thinned(cells: pa.Array) -> pa.Array:
    return cells[:: len(cells) // GUESSING_ROWS + 1]


def _find_unfit(sample: pa.Table, contract: Contract, as_of: date | None) -> dict[str, str]:
    sound = sample.filter(sample[FAULT].is_null())
    rows = (sound if len(sound) > len(sample) / 2 else sample).combine_chunks()
    reasons = {
        name: reason
        for name in contract.features
        if (reason := type_inference.why_useless(name, rows[name].chunk(0)))
    }
    if contract.label is None:
        return reasons
    rows = rows.filter(rows[CHURNED].is_valid())
    leaks = find_leaks(FeatureSet(contract).as_of(as_of).build(rows), rows[CHURNED].to_numpy())
    return leaks | reasons


def _check_repeated_ids(
    survey: Survey, sample: pa.Table, contract: Contract, source_name: str
) -> list[str]:
    """Refuse a table that has several rows for a customer, and note a few such rows."""
    if not survey.sharing_an_id:
        return []
    rows = sample.filter(sample[FAULT].is_null())
    hashes = pa.chunked_array([hash_rows(hash_columns(rows))])
    repeats = find_repeats(rows[contract.id].combine_chunks(), hashes)
    # Exact copies count once, and do no harm. The sample shows how many are not copies.
    share = len(repeats.conflicting) / max(repeats.sharing_an_id, 1)
    conflicting = round(share * survey.sharing_an_id)
    problem = (
        f"{quoted(str(contract.id))} repeats in {source_name}: {survey.sharing_an_id:,} of "
        f"{survey.rows:,} rows share their id with another. "
    ) + (
        f"{conflicting:,} of them disagree, and can't be used."
        if conflicting
        else "They agree in the columns that are used, so each customer counts once."
    )
    fix = (
        "Give one row for each customer, or name the column that identifies one with --id. If the "
        "rows are past extracts, name their date with --date-column, and add --events."
    )
    if conflicting > MAX_CONFLICTING * survey.rows:
        raise ChurnError(problem, fix)
    if conflicting > GateSettings().max_bad_rows * survey.rows:
        return [f"{problem} Training will refuse so many. {fix}"]
    return [f"{problem} {fix}" if survey.sharing_an_id > survey.rows / 2 else problem]


def _describe_placeholders(sample: pa.Table, contract: Contract, as_of: date | None) -> list[str]:
    columns = FeatureSet(contract).with_placeholders(sample, as_of).contract.features
    return [
        f"In {name}, {day} stands for no date."
        for name, column in columns.items()
        for day in column.placeholders
    ]


def _describe_faults(sample: pa.Table, rows: int) -> list[str]:
    bad = sample.filter(sample[FAULT].is_valid())
    lines: dict[str, list[int]] = {}
    for reason, line in zip(bad[FAULT].to_pylist(), bad[SOURCE_ROW].to_pylist(), strict=True):
        lines.setdefault(reason, []).append(line)
    scope = "" if len(sample) == rows else f" of the {len(sample):,} sampled"
    return [
        f"Line {found[0]}{f' and {len(found) - 1:,} more{scope}' if len(found) > 1 else ''} "
        f"can't be used: {reason}."
        for reason, found in list(lines.items())[:10]
    ]
