"""A small extract, and ways to write and read it."""

import csv
import io
from pathlib import Path

from churn.extracts.reader import read_table
from churn.extracts.sql_source import SqlSource
from churn.ingestion.arrivals import open_source
from churn.settings.contract import FAULT, SOURCE_ROW, Column, Contract, Format
from churn.settings.tables import SqlSettings

HEADER = ["id", "country", "plan", "fee", "joined", "left"]
ROWS = [
    ["007", "NA", "Basic", "29.85", "2024-01-02", "Yes"],
    ["aB-1", "Côte d’Ivoire", "Gold, plus", "1889.5", "2023-12-25", "No"],
    ["12345678901234567890", "DE", "Basic", "", "", "No"],
    ["40", "DE", "", "-12", "2020-02-29", ""],
]
CONTRACT = Contract(
    id="id",
    label="left",
    positive="Yes",
    negative=("No",),
    columns={
        "country": Column(type="category"),
        "plan": Column(type="category"),
        "fee": Column(type="number"),
        "joined": Column(type="date"),
    },
)


def as_csv(rows=(HEADER, *ROWS), lineterminator="\n", **options):
    text = io.StringIO()
    csv.writer(text, lineterminator=lineterminator, **options).writerows(rows)
    return text.getvalue()


def save(folder, content, name="customers.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(source, contract=CONTRACT, *, need_id=True, need_label=False, extra=(), **format):
    if format:
        contract = contract.model_copy(update={"format": Format(**format)})
    return read_table(
        open_source(Path(), source), contract, need_id=need_id, need_label=need_label, extra=extra
    )


def sql_source_of(**settings):
    return SqlSource(SqlSettings(**settings))


def values(table):
    return table.drop_columns([SOURCE_ROW]).to_pylist()


def faults(table):
    return {row[SOURCE_ROW]: row[FAULT] for row in table.to_pylist() if row[FAULT]}


def read_cells(folder, cells, column, **format):
    """Read one column of cells, and return each one's value and fault."""
    path = save(folder, as_csv([["id", "x"], *enumerate(cells)]))
    table = read(path, Contract(id="id", columns={"x": column}), **format)
    return list(zip(table["x"].to_pylist(), table[FAULT].to_pylist(), strict=True))
