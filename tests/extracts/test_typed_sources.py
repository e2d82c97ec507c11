import json
import sqlite3
import traceback
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from churn.drafting.contract import draft_contract
from churn.errors import ChurnError, TransientError
from churn.ingestion.arrivals import open_source
from churn.settings.contract import SOURCE_ROW, Column, Contract
from extracts.extract_files import as_csv, faults, read, save, sql_source_of

HEADER = ["id", "tier", "paper", "fee", "seen", "left"]
ROWS = [
    [349936, 1, True, 29.85, datetime(2024, 3, 5, 23, 30), 1],
    [900719925474099, 2.5, False, 1889, datetime(2023, 12, 25), 0],
    [3, None, None, None, None, None],
]
CONTRACT = Contract(
    id="id",
    label="left",
    positive="1",
    negative=("0",),
    columns={
        "tier": Column(type="category"),
        "paper": Column(type="category"),
        "fee": Column(type="number"),
        "seen": Column(type="date"),
    },
)
TYPED = pa.Table.from_pylist([dict(zip(HEADER, row, strict=True)) for row in ROWS])


def assert_same_as_csv(source, folder):
    expected = read(save(folder, as_csv([HEADER, *ROWS])), CONTRACT)
    assert faults(expected) == {}
    assert read(source, CONTRACT).drop_columns(SOURCE_ROW) == expected.drop_columns(SOURCE_ROW)


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def save_json(folder, rows):
    lines = [row if isinstance(row, str) else json.dumps(row, default=str) for row in rows]
    return save(folder, "\n".join(lines), "a.jsonl")


@pytest.fixture
def sqlite_url(tmp_path):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as connection, connection:
        connection.execute('CREATE TABLE "my customers" (ID, tier, paper, fee, seen, "left")')
        rows = [[str(c) if isinstance(c, bool | datetime) else c for c in row] for row in ROWS]
        connection.executemany('INSERT INTO "my customers" VALUES (?, ?, ?, ?, ?, ?)', rows)
    return f"sqlite:///{tmp_path / 'crm.db'}"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", TYPED["id"]),
        ("id", TYPED["id"].cast(pa.float64())),
        ("id", TYPED["id"].cast(pa.decimal128(22, 2))),
        ("id", TYPED["id"].cast(pa.large_string())),
        ("seen", TYPED["seen"].cast(pa.string()).cast(pa.string_view())),
        ("fee", TYPED["fee"].cast(pa.float32())),
        ("fee", pa.array([29.85, 1889, float("nan")])),
        ("fee", pa.array([Decimal("29.85"), Decimal("1889.00"), None])),
        ("fee", pa.array(["29.85", "1889", ""]).dictionary_encode()),
        ("tier", pa.array([Decimal("1.00"), Decimal("2.50"), None])),
        ("tier", pa.array([1, 2.5, float("nan")], pa.float32())),
        ("tier", pa.DictionaryArray.from_arrays([2, 0, None], ["2.5", "unused", "1"])),
        ("left", pa.array([1.0, 0.0, None])),
        ("seen", pa.array([date(2024, 3, 5), date(2023, 12, 25), None])),
        ("seen", pa.array([r[4] and r[4].replace(tzinfo=ZoneInfo("US/Pacific")) for r in ROWS])),
    ],
)
def test_parquet_of_any_type_reads_like_the_csv(tmp_path, name, cells):
    pq.write_table(TYPED.set_column(HEADER.index(name), name, cells), tmp_path / "a.PARQUET")
    assert_same_as_csv(tmp_path / "a.PARQUET", tmp_path)


def test_a_long_id_is_exact_as_an_integer_and_a_fault_as_a_float(tmp_path):
    ids = pa.array([2**63 - 1, 2**53 + 1, 3])
    pq.write_table(TYPED.set_column(0, "id", ids), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", CONTRACT)["id"].to_pylist() == list(map(str, ids))
    floats = ids.cast(pa.float64(), safe=False)
    pq.write_table(TYPED.set_column(0, "id", floats), tmp_path / "a.parquet")
    assert list(faults(read(tmp_path / "a.parquet", CONTRACT))) == [1, 2]


def test_a_partitioned_folder_reads_like_the_csv(tmp_path):
    pq.write_to_dataset(TYPED, tmp_path / "parts", partition_cols=["tier"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert_same_as_csv(tmp_path / "parts", tmp_path)
    assert read(tmp_path / "parts", CONTRACT)[SOURCE_ROW].to_pylist() == [1, 2, 3]


def test_a_snapshot_of_the_readers_output_reads_back_with_its_faults(tmp_path):
    text = as_csv([HEADER, *ROWS, [4, 1, True, "junk", None, 0]], delimiter=";").replace(".", ",")
    first = read(save(tmp_path, text), CONTRACT, decimal=",")
    pq.write_table(first, tmp_path / "kept.parquet")
    again = read(tmp_path / "kept.parquet", CONTRACT, decimal=",")
    assert again.drop_columns(SOURCE_ROW) == first.drop_columns(SOURCE_ROW)
    assert again["fee"][0].as_py() == 29.85
    assert faults(again) == {4: '"fee" is not a number'}


def test_the_table_is_found_anywhere_in_a_workbook(tmp_path):
    rows = [[], [], [None, "Report"], *([None, *row] for row in (HEADER, ROWS[0], [], *ROWS[1:]))]
    path = save_workbook(tmp_path / "a.XLSX", notes=[["About this file"]], data=rows)
    assert_same_as_csv(path, tmp_path)
    assert read(path, CONTRACT)[SOURCE_ROW].to_pylist() == [5, 7, 8]


def test_two_sheets_that_fit_need_the_setting(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", May=[HEADER, ROWS[0]], June=[HEADER, *ROWS])
    with pytest.raises(ChurnError, match=r'(?s)"May" and "June".*sheet under \[format\]'):
        read(path, CONTRACT)
    assert len(read(path, CONTRACT, sheet="June")) == 3


def test_numbers_and_text_can_share_a_column_of_a_sheet(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", s=[["id", "fee"], [1, 1.234], ["02", "2,5"]])
    contract = Contract(id="id", columns={"fee": Column(type="number")})
    table = read(path, contract, decimal=",", thousands=".")
    assert table.select(["id", "fee"]).to_pydict() == {"id": ["1", "02"], "fee": [1.234, 2.5]}


def test_json_lines_read_like_the_csv_with_or_without_nulls(tmp_path):
    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    assert_same_as_csv(save_json(tmp_path, rows), tmp_path)
    uneven = [rows[0] | {"tags": ["a"]}, "", {k.upper(): v for k, v in rows[1].items()}, {"id": 3}]
    assert_same_as_csv(save_json(tmp_path, uneven), tmp_path)


@pytest.mark.parametrize("odd", ['{"id": 1, "fee": ', "[1]", "null", '{"id": 1} {"id": 2}'])
def test_a_broken_json_line_is_one_fault_and_a_long_id_stays_exact(tmp_path, odd):
    rows = [{"id": i, "fee": 1} for i in range(300)]
    contract = Contract(id="id", columns={"fee": Column(type="number")})
    assert faults(read(save_json(tmp_path, [*rows, "", odd]), contract)) == {
        302: "not a JSON object"
    }
    table = read(save_json(tmp_path, [*rows, {"id": 10**25 + 1, "fee": "2.5"}]), contract)
    assert (table["id"][-1].as_py(), table["fee"][-1].as_py()) == (str(10**25 + 1), 2.5)


def test_a_sql_table_or_query_reads_like_the_csv(tmp_path, sqlite_url, monkeypatch):
    assert_same_as_csv(sql_source_of(url=sqlite_url, table="my customers"), tmp_path)
    monkeypatch.setenv("CRM_URL", sqlite_url)
    query = """SELECT * FROM "my customers" WHERE id NOT LIKE '% :x%';"""
    assert_same_as_csv(sql_source_of(url_env="CRM_URL", query=query), tmp_path)


def test_every_source_drafts_the_same_contract(tmp_path, sqlite_url):
    pq.write_table(TYPED, tmp_path / "a.parquet")
    sources = [
        save(tmp_path, as_csv([HEADER, *ROWS])),
        tmp_path / "a.parquet",
        save_json(tmp_path, TYPED.to_pylist()),
        save_workbook(tmp_path / "a.xlsx", data=[HEADER, *ROWS]),
        sql_source_of(url=sqlite_url, table="my customers"),
    ]
    first, *others = (
        draft_contract(open_source(Path(), s), id="id", label="left").contract for s in sources
    )
    assert others == [first] * 4


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ({"table": "absent"}, 'no table "absent"'),
        ({"query": "SELEC 1"}, "failed"),
        ({"query": 'SELECT * FROM "my customers" WHERE 0'}, "is empty"),
        ({"query": 'DROP TABLE "my customers"'}, "READONLY"),
    ],
)
def test_a_bad_sql_source_is_refused_and_changes_nothing(tmp_path, sqlite_url, what, message):
    with pytest.raises(ChurnError, match=message):
        read(sql_source_of(url=sqlite_url, **what), CONTRACT)
    assert_same_as_csv(sql_source_of(url=sqlite_url, table="my customers"), tmp_path)


def test_a_source_never_shows_its_password(tmp_path):
    secret = "hunter2"
    url = f"postgresql://me:{secret}@/crm?host={tmp_path}"  # a socket folder with no server
    source = sql_source_of(url=url, table="t")
    with pytest.raises(TransientError) as unreachable:
        read(source, CONTRACT)
    with pytest.raises(ChurnError) as garbled:
        read(sql_source_of(url=f"me:{secret}", table="t"), CONTRACT)
    with pytest.raises(ValidationError) as invalid:
        sql_source_of(url=url)
    shown = [traceback.format_exception(e.value) for e in (unreachable, garbled, invalid)]
    assert secret not in f"{shown} {source!r} {source} {source.name}"
