import psycopg
import pytest

from churn.errors import ChurnError
from churn.extracts import sql_source
from churn.settings.contract import SOURCE_ROW, Column, Contract
from extracts.extract_files import faults, read, save, sql_source_of

CSV = """id,paper,fee %,usage,seen
00000000-0000-0000-0000-000000000001,TRUE,29.85,0.1,2024-03-05
00000000-0000-0000-0000-000000000002,FALSE,1889.00,3,2023-12-25
00000000-0000-0000-0000-000000000003,,,,
"""
CONTRACT = Contract(
    id="id",
    columns={
        "paper": Column(type="category"),
        "fee %": Column(type="number"),
        "usage": Column(type="number"),
        "seen": Column(type="date"),
    },
)


@pytest.fixture
def url(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(
            'CREATE SCHEMA crm; CREATE TABLE crm."Customers" '
            '(id uuid, "Paper" boolean, "fee %" numeric(9, 2), usage real, seen timestamptz)'
        )
        with connection.cursor().copy('COPY crm."Customers" FROM STDIN CSV HEADER') as copy:
            copy.write(CSV)
    return url


@pytest.mark.parametrize(
    "what",
    [
        {"table": "crm.Customers"},
        {"query": """SELECT * FROM crm."Customers" WHERE ':a' LIKE '%'"""},
    ],
)
def test_postgresql_reads_like_the_csv_over_several_batches(tmp_path, monkeypatch, url, what):
    monkeypatch.setattr(sql_source, "batch_rows", lambda columns: 2)
    table = read(sql_source_of(url=url, **what), CONTRACT)
    expected = read(save(tmp_path, CSV), CONTRACT)
    assert faults(table) == {}
    assert table.drop_columns(SOURCE_ROW) == expected.drop_columns(SOURCE_ROW)
    assert table[SOURCE_ROW].to_pylist() == [1, 2, 3]


def test_a_failing_query_gives_its_code_and_no_customers_value(url):
    source = sql_source_of(url=url, query='SELECT "fee %"::text::int AS id FROM crm."Customers"')
    with pytest.raises(ChurnError, match="InvalidTextRepresentation") as refusal:
        read(source, Contract(id="id", columns={}))
    assert "29.85" not in str(refusal.value)
