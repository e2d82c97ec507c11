import gzip
import tomllib
import zipfile

import openpyxl
import pytest

from churn.errors import ChurnError
from churn.extracts import limits, lines
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_batches
from churn.settings.contract import Column, Contract
from extracts.extract_files import CONTRACT, HEADER, ROWS, as_csv, read, save, values

CLEAN = as_csv()
REFUSED = {
    "empty": ("a.csv", "", "is empty"),
    "blank": ("a.csv", "\n \n", "is empty"),
    "header only": ("a.csv", as_csv([HEADER]) + ",,,,,\n", "no rows"),
    "no header": ("a.csv", as_csv(ROWS), "has a header"),
    "header sorted down": ("a.csv", as_csv([*ROWS, HEADER, *ROWS]), "above its header, on line 5"),
    "open quote in header": ("a.csv", CLEAN.replace(",left", ',"left'), "not closed"),
    "column twice": ("a.csv", CLEAN.replace("left", "FEE"), '"fee" more than once'),
    "table twice": ("a.csv", CLEAN + "\ufeff" + CLEAN, "Line 6 .* repeats the header"),
    "conflict": ("a.csv", CLEAN + "<<<<<<< HEAD\n", "Line 6 .* merge conflict"),
    "undecodable": ("a.csv", CLEAN.encode() + b"5,\xe9,a,1,,No\n", "Line 6 .* not utf-8"),
    "cut gzip": ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "not zip": ("a.zip", CLEAN, "damaged"),
    "not Parquet": ("a.parquet", CLEAN, "damaged"),
    "not xlsx": ("a.xlsx", CLEAN, "damaged"),
    "old Excel": ("a.xls", CLEAN, "Save it as xlsx"),
    "JSON array": ("a.json", '[{"id": 1}]', "not JSON Lines"),
    "long line": ("a.csv", CLEAN + "x" * (2 << 20) + "\n", "Line 6 .* limit of 1 MiB"),
    "many columns": ("a.csv", "id" + ",c" * 6000 + "\n1\n", "the limit is 5,000"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unusable_file_is_refused_with_its_cause_and_no_values(tmp_path, case):
    name, content, message = REFUSED[case]
    with pytest.raises(ChurnError, match=message) as refusal:
        read(save(tmp_path, content, name))
    assert refusal.value.fix
    assert not any(cell in str(refusal.value) for cell in ("007", "Basic", "29.85"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ChurnError, match=r"no file .*absent\.csv"):
        read(tmp_path / "absent.csv")


def test_scoring_without_an_id_asks_for_one(tmp_path):
    with pytest.raises(ChurnError, match='Add id = "COLUMN"'):
        read(save(tmp_path, CLEAN), CONTRACT.model_copy(update={"id": None}))


def test_a_renamed_column_is_refused_with_the_line_that_fixes_it(tmp_path):
    path = save(tmp_path, CLEAN.replace("fee", "price"))
    with pytest.raises(ChurnError) as refusal:
        read(path)
    assert str(refusal.value) == (
        'customers.csv has no column "fee". It has a new one, "price".\n'
        'If the column was renamed, add aliases = ["price"] under [columns.fee] in churn.toml.'
    )
    columns = CONTRACT.columns | {"fee": Column(type="number", aliases=("price",))}
    fixed = read(path, CONTRACT.model_copy(update={"columns": columns}))
    assert values(fixed) == values(read(save(tmp_path, CLEAN)))


def test_the_id_and_the_label_can_be_renamed_too(tmp_path):
    path = save(tmp_path, CLEAN.replace("id,", "cust_id,").replace("left", "has_left"))
    with pytest.raises(ChurnError, match=r'id_aliases = \["cust_id"\]') as refusal:
        read(path, need_label=True)
    assert 'label_aliases = ["has_left"] under [customers]' in refusal.value.fix
    aliases = {"id_aliases": ("cust_id",), "label_aliases": ("has_left",)}
    assert read(path, CONTRACT.model_copy(update=aliases))["left"][0].as_py() == "Yes"


def test_an_odd_column_name_stays_text_in_the_message(tmp_path):
    name = 'a "fee"\x1b[31m'
    contract = Contract(id="id", columns={"a fee": Column(type="number")})
    with pytest.raises(ChurnError) as refusal:
        read(save(tmp_path, as_csv([["id", name], [1, 2]])), contract)
    line, table = refusal.value.fix.split("add ")[1].split(" in churn.toml")[0].split(" under ")
    assert tomllib.loads(f"{table}\n{line}") == {"columns": {"a fee": {"aliases": [name]}}}
    assert "\x1b" not in str(refusal.value)


def test_a_file_that_changes_while_it_is_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 40)
    path = save(tmp_path, CLEAN)
    batches = read_batches(FileSource(path), CONTRACT, need_id=True, need_label=False)
    next(batches)
    with path.open("a") as file:
        file.write("9,DE,Basic,1,,No\n")
    with pytest.raises(ChurnError, match="changed while it was being read"):
        list(batches)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    packed = gzip.compress((CLEAN + "9,DE,Basic,1,,No\n" * 200_000).encode())
    with pytest.raises(ChurnError, match="more than 200 times"):
        read(save(tmp_path, packed, "a.csv.gz"))


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ChurnError, match="holds 2 files"):
        read(tmp_path / "a.zip")


def test_a_sheet_with_one_far_off_cell_is_refused_before_it_is_loaded(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(HEADER)
    workbook.active["ZZ50000"] = "stray"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(ChurnError, match="limit for a workbook"):
        read(tmp_path / "a.xlsx")
