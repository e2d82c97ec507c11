import csv
import stat

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from retention.calling_project import listed
from workspace import days_ago

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "＝1+1", "{=1+1}", "http://example.com", "a\x01b"]


def test_every_format_holds_the_view_and_no_formula(on_each_database, company):
    project = on_each_database
    rows = company.extract(days_ago(0)).to_pandas()
    rows["customerID"] = [f"{number:07}" for number in range(len(rows))]
    rows["=note"] = (FORMULAS * len(rows))[: len(rows)]
    project.configure("columns", **{"=note": {"type": "category", "left_out": "only shown"}})
    project.configure("retention", carry=["=note"], value="MonthlyCharges")
    assert "No scores" in project.refused("export")
    project.score(project.write(rows))
    view = project.sql("SELECT * FROM churn_scores ORDER BY risk_rank")
    for name in ("out.parquet", "out.xlsx", "out.csv"):
        assert f"Wrote {len(view):,} rows" in project.churn("export", "scores", name)
        assert stat.S_IMODE((project.folder / name).stat().st_mode) == 0o600

    table = pq.read_table(project.folder / "out.parquet")
    assert table.column_names == list(view[0]._fields)
    assert [list(map(str, row.values())) for row in table.to_pylist()] == [
        list(map(str, row)) for row in view
    ]
    types = [table[name].type for name in ("as_of_date", "previous_probability", "model_changed")]
    assert types == [pa.date32(), pa.float64(), pa.bool_()]

    header, *cells = openpyxl.load_workbook(project.folder / "out.xlsx").active.iter_rows()
    assert [row[0].value for row in cells] == [row.customer_id for row in view]
    assert {cell.data_type for row in (header, *cells) for cell in row} == {"s", "n", "d"}
    assert {row[-1].value for row in cells} >= set(FORMULAS[:-1])

    with (project.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [line["customer_id"] for line in lines] == [row.customer_id for row in view]
    assert {line["'=note"] for line in lines} == {f"'{f}" for f in FORMULAS[:5]} | {*FORMULAS[5:]}

    project.churn("export", "call-list", "out.parquet", "--top", 7)
    ids = pq.read_table(project.folder / "out.parquet")["customer_id"].to_pylist()
    assert ids == listed(project)[:7]
    project.sql("INSERT INTO churn_opt_outs (customer_id) SELECT customer_id FROM churn_call_list")
    assert "Wrote 0 rows" in project.churn("export", "call-list")
    [default] = (project.folder / "exports").iterdir()
    assert default.read_text("utf-8-sig").startswith('"priority","customer_id"')


def test_export_refuses_what_would_lose_data_or_mislead(trained, company):
    trained.publish(company, 5)
    source = (trained.folder / "tonight.csv").read_bytes()
    assert "didn't write it" in trained.refused("export", "scores", "tonight.csv")
    assert (trained.folder / "tonight.csv").read_bytes() == source
    assert "stale" in trained.refused("export", "call-list")
    assert ".xlsx" in trained.refused("export", "scores", "out.xls")
    assert "Can't write" in trained.refused("export", "scores", "tonight.csv/out.csv")
    trained.sql("UPDATE _churn_runs SET rows_scored = 1048576")
    assert "1,048,575" in trained.refused("export", "scores", "out.xlsx")
    assert "stale" in trained.churn("export", "scores", "out.xlsx", "--top", 5)
