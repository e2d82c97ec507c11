"""The one reader: any source in, typed batches out, with every row accounted for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.cells import (
    CATEGORY,
    Parsed,
    category_key,
    in_one_piece,
    parse_categories,
    parse_ids,
)
from churn.extracts.dates import (
    EITHER_ORDER,
    count_orders,
    has_unclear_dates,
    parse_dates,
    proven_order,
)
from churn.extracts.headers import ColumnSelection, WantedColumn
from churn.extracts.numbers import parse_numbers
from churn.extracts.raw import read_raw
from churn.extracts.source import Source
from churn.settings.contract import CHURNED, FAULT, SOURCE_ROW, Column, Contract, DateOrder
from churn.text import match_key, quoted

UNLISTED = Column(type="category", left_out="not in the contract")


def read_batches(
    source: Source,
    contract: Contract,
    *,
    need_id: bool,
    need_label: bool,
    extra: Collection[str] = (),
    optional: Collection[str] = (),
) -> Iterator[pa.Table]:
    """Yield the id, the features, `extra` and the label, with CHURNED, SOURCE_ROW and FAULT.

    The `optional` columns come too, where the source has them.
    """
    selection = select_columns(source.name, contract, need_id, need_label, extra, optional)
    order, searched = contract.format.date_order, False
    for raw in read_raw(source, contract.format, selection):
        if order is None and not searched and _has_unclear_dates(raw, contract, selection):
            order, searched = _search_date_order(source, contract, selection), True
        yield type_rows(raw, contract, selection, order)


def read_table(
    source: Source,
    contract: Contract,
    *,
    need_id: bool,
    need_label: bool,
    extra: Collection[str] = (),
) -> pa.Table:
    """Return all the batches as one table, which is the same however the source was cut up."""
    batches = read_batches(source, contract, need_id=need_id, need_label=need_label, extra=extra)
    table = pa.concat_tables(batches)
    return pa.table(
        {
            name: parse_categories(cells.combine_chunks(), {}, ".")
            if cells.type == CATEGORY
            else cells
            for name, cells in zip(table.column_names, table.columns, strict=True)
        }
    )


def select_columns(
    source_name: str,
    contract: Contract,
    need_id: bool,
    need_label: bool,
    extra: Iterable[str] = (),
    optional: Iterable[str] = (),
) -> ColumnSelection:
    """Return what to look for in the source."""
    for needed, name, role in ((need_id, contract.id, "id"), (need_label, contract.label, "label")):
        if needed and name is None:
            raise ChurnError(
                f"This needs each customer's {role}, and the project names no {role} column.",
                f'Add {role} = "COLUMN" under [customers] in churn.toml.',
            )
    extra = list(extra)
    wanted = {}
    if (name := contract.id) is not None:
        wanted[name] = WantedColumn(name, "id", contract.id_aliases, need_id or name in extra)
    required = dict.fromkeys([*contract.features, *extra])
    for name in (*required, *optional):
        if name not in (contract.id, contract.label, SOURCE_ROW, FAULT, CHURNED):
            column = contract.columns.get(name, UNLISTED)
            wanted[name] = WantedColumn(name, column.type, column.aliases, name in required)
    if (name := contract.label) is not None:
        wanted[name] = WantedColumn(
            name, "label", contract.label_aliases, need_label or name in extra
        )
    return ColumnSelection(source_name, list(wanted.values()), known=list(contract.columns))


def type_rows(
    raw: pa.Table, contract: Contract, selection: ColumnSelection, order: DateOrder | None
) -> pa.Table:
    """Type one table of cells. A row with several faults is given the first."""
    present = set(raw.column_names)
    columns = {}
    reasons: dict[str, int] = {}
    codes = np.full(len(raw), -1, np.int32)

    def add_fault(reason: str, bad: pa.Array) -> None:
        if bad.true_count:
            rows = bad.fill_null(False).to_numpy(zero_copy_only=False) & (codes < 0)
            if rows.any():
                codes[rows] = reasons.setdefault(reason, len(reasons))

    if FAULT in present:
        earlier = raw[FAULT].combine_chunks().cast(pa.string())
        for reason in earlier.unique().drop_null().to_pylist():
            add_fault(reason, pc.equal(earlier, reason))
    for wanted in selection.wanted:
        if (name := wanted.name) not in present:
            continue
        column = contract.columns.get(name, UNLISTED)
        parsed = _parse(in_one_piece(raw[name]), wanted.kind, column, contract, order)
        if wanted.kind == "label":
            columns[name] = parsed.values
            parsed = _parse_outcomes(parsed.values, contract)
        columns[CHURNED if wanted.kind == "label" else name] = parsed.values
        if column.is_feature or wanted.kind in ("id", "label"):
            if EITHER_ORDER in parsed.faults:
                row = raw[SOURCE_ROW].filter(parsed.faults[EITHER_ORDER])[0]
                raise ChurnError(
                    f"{quoted(name)} on line {row} of {selection.source_name} {EITHER_ORDER}.",
                    'Set date_order = "day-first" or "month-first" under [format] in churn.toml.',
                )
            for problem, bad in parsed.faults.items():
                if bad.true_count:
                    add_fault(f"{quoted(name)} {problem}", bad)
    faults = pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0), pa.array(list(reasons), pa.string()), safe=False
    )
    return pa.table({**columns, SOURCE_ROW: raw[SOURCE_ROW], FAULT: faults})


def _parse(
    cells: pa.Array, kind: str, column: Column, contract: Contract, order: DateOrder | None
) -> Parsed:
    if kind == "id":
        return parse_ids(cells)
    if kind == "number":
        return parse_numbers(cells, contract.format, column.map)
    if kind == "date":
        return parse_dates(cells, column, order)
    return Parsed(parse_categories(cells, column.map, contract.format.decimal))


def _parse_outcomes(labels: pa.Array, contract: Contract) -> Parsed:
    meanings = dict.fromkeys(map(category_key, contract.negative), False)
    if not contract.positives:
        raise ChurnError(
            "The project doesn't say which value of the label means that a customer left.",
            'Add positive = "VALUE" under [customers] in churn.toml.',
        )
    meanings |= dict.fromkeys(map(category_key, contract.positives), True)
    # With no negative values listed, whatever isn't positive stayed.
    other = None if contract.negative else False
    outcomes = [meanings.get(match_key(label), other) for label in labels.dictionary.to_pylist()]
    churned = pa.array(outcomes, pa.bool_()).take(labels.indices)
    unknown = pc.and_(labels.indices.is_valid(), churned.is_null())
    return Parsed(churned, {"is neither the positive value nor a negative one": unknown})


def _has_unclear_dates(raw: pa.Table, contract: Contract, selection: ColumnSelection) -> bool:
    names = [column.name for column in selection.wanted if column.kind == "date"]
    present = [name for name in names if name in raw.column_names]
    return any(
        has_unclear_dates(in_one_piece(raw[name]), contract.columns[name]) for name in present
    )


def _search_date_order(
    source: Source, contract: Contract, selection: ColumnSelection
) -> DateOrder | None:
    """Read the dates of the whole source, so that the order of its rows can't change the answer."""
    dates = [column for column in selection.wanted if column.kind == "date"]
    counts: Counter[DateOrder] = Counter()
    for raw in read_raw(source, contract.format, replace(selection, wanted=dates)):
        for column in dates:
            if (
                column.name in raw.column_names
                and not contract.columns[column.name].has_own_spelling
            ):
                counts += count_orders(in_one_piece(raw[column.name]))
    return proven_order(counts)
