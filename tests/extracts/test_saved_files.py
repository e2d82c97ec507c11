import csv
import gzip
import unicodedata
import zipfile
from datetime import date

import pyarrow as pa
import pytest

from churn.errors import ChurnError
from churn.extracts import lines
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_batches
from churn.features.feature_set import FeatureSet
from churn.settings.contract import CHURNED, FAULT, SOURCE_ROW, Column, Contract
from extracts.extract_files import CONTRACT, HEADER, ROWS, as_csv, read, save, values

CLEAN = as_csv()
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": as_csv(lineterminator="\r\n"),
    "old Mac line ends": as_csv(lineterminator="\r"),
    "mixed line ends": CLEAN.replace("Yes\n", "Yes\r").replace("No\n", "No\r\n"),
    "no last line end": CLEAN.rstrip("\n"),
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "bars": as_csv(delimiter="|"),
    "separator hint": "sep=;\n" + as_csv(delimiter=";"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "spaces": as_csv([[f" {cell}\u00a0" for cell in row] for row in (HEADER, *ROWS)]),
    "spaces outside quotes": as_csv(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "capital headers": as_csv([[name.upper() for name in HEADER], *ROWS]),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "column order": as_csv([row[::-1] for row in (HEADER, *ROWS)]),
    "extra columns": as_csv([["a", *row, "b"] for row in (HEADER, *ROWS)]),
    "note over two lines": as_csv([["a\nb", *row] for row in (HEADER, *ROWS)]),
    "trailing separator": as_csv([[*row, ""] for row in (HEADER, *ROWS)]),
    "trailing separator on rows": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "trailing separator on header": as_csv([[*HEADER, ""], *ROWS]),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN.replace("\n", '\n,,,,,\n,,\n"","","","","",""\n'),
    "title": 'Customers, by "plan\nleft\n\n' + CLEAN,
    "float spellings": CLEAN.replace(",-12", ",-12.0").replace("40,", "40.0,"),
    "exponents": CLEAN.replace("1889.5", "1.8895E+03"),
}


@pytest.fixture
def clean(tmp_path):
    return values(read(save(tmp_path, CLEAN, "clean.csv")))


def test_a_clean_file_gives_the_contracts_types(tmp_path):
    table = read(save(tmp_path, CLEAN))
    assert table.to_pydict() == {
        "id": ["007", "aB-1", "12345678901234567890", "40"],
        "country": ["NA", "Côte d’Ivoire", "DE", "DE"],
        "plan": ["Basic", "Gold, plus", "Basic", None],
        "fee": [29.85, 1889.5, None, -12.0],
        "joined": [date(2024, 1, 2), date(2023, 12, 25), None, date(2020, 2, 29)],
        "left": ["Yes", "No", "No", None],
        CHURNED: [True, False, False, None],
        SOURCE_ROW: [2, 3, 4, 5],
        FAULT: [None] * 4,
    }
    assert table["plan"].type == table[FAULT].type == pa.dictionary(pa.int32(), pa.string())
    days = FeatureSet(CONTRACT).as_of(date(2024, 1, 4)).build(table)["joined"]
    assert days.to_pylist()[:3] == [2, 10, None]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, clean, form, monkeypatch):
    path = save(tmp_path, SAVED[form])
    whole = read(path)
    assert values(whole) == clean
    monkeypatch.setattr(lines, "BLOCK_BYTES", 7)
    assert read(path).to_pylist() == whole.to_pylist()


def test_packed_files_and_odd_paths_read_the_same(tmp_path, clean):
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/a.tsv", as_csv(delimiter="\t"))
        archive.writestr("__MACOSX/export/._a.tsv", "x")
    halves = gzip.compress(CLEAN[:50].encode()) + gzip.compress(CLEAN[50:].encode())
    paths = [save(tmp_path, halves, "a.CSV.GZ"), save(tmp_path, CLEAN, "顧客 [1].CSV")]
    for path in (tmp_path / "a.ZIP", *paths):
        assert values(read(path)) == clean


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-le"])
def test_another_encoding_names_the_setting_and_reads_once_it_is_set(tmp_path, clean, encoding):
    path = save(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(ChurnError, match=r"(?s)not utf-8 text.*encoding under \[format\]"):
        read(path)
    assert values(read(path, encoding=encoding)) == clean


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    text = "Title\n\n" + CLEAN.replace("Gold, plus", "Gold\nplus").replace("\n40", "\n\n40")
    assert read(save(tmp_path, text))[SOURCE_ROW].to_pylist() == [4, 5, 6, 8]


def test_batches_share_one_schema_and_shrink_for_a_wide_file(tmp_path):
    names = [f"c{i}" for i in range(1000)]
    contract = Contract(columns={"c0": Column(type="number"), "c1": Column(type="category")})
    text = ",".join(names) + "\n" + ("1," * 999 + "1\n") * 100 + "x\n" * 10_000
    batches = list(
        read_batches(FileSource(save(tmp_path, text)), contract, need_id=False, need_label=False)
    )
    assert sum(map(len, batches)) == 10_100
    assert max(map(len, batches)) <= 4000
    assert all(batch.schema == batches[0].schema for batch in batches)


def test_the_id_and_label_are_absent_where_they_are_not_needed(tmp_path):
    path = save(tmp_path, as_csv([row[1:-1] for row in (HEADER, *ROWS)]))
    assert read(path, need_id=False).column_names == [*HEADER[1:-1], SOURCE_ROW, FAULT]


def test_extra_columns_are_carried_and_their_bad_cells_are_only_blank(tmp_path):
    contract = Contract(
        id="id",
        columns={"fee": Column(type="number"), "age": Column(type="number", left_out="unwanted")},
    )
    path = save(tmp_path, "id,fee,age,region\n1,2,old,007\n2,3,40,North\n")
    assert "age" not in read(path, contract).column_names
    table = read(path, contract, extra=["age", "region", "id"])
    assert table.select(["age", "region", FAULT]).to_pydict() == {
        "age": [None, 40],
        "region": ["007", "North"],
        FAULT: [None, None],
    }
