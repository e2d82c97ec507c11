"""The product deletes and replaces only what it can tell that it made."""

import pandas as pd
import pytest

import churn
from churn.demo.company import EVENT_DATE, ID
from churn.demo.folder import replacing_last_demo
from workspace import days_ago

THEIRS = [
    "work/thesis/chapter.txt",
    "work/thesis.lock",
    "work/notes.txt",
    "work/20240101/data.arrow",
    "work/deadbeef/mine.txt",
    "errors/mine.txt",
    "errors/2020-01-01_outage.txt",
    "errors/older/2020-01-01_120000_abcd.txt",
    "reports/2020-01-01_board.html",
    "reports/model_v2.html",
    "models/v2/mine.txt",
    "snapshots/mine.partial",
    "snapshots/mine.parquet",
    "outcomes/survey.parquet",
    "outcomes/survey.parquet.partial",
    "exports/mine.csv",
    "churn.partial",
]


def with_events(project, company):
    project.configure("sources", events=project.write(company.events(days_ago(0)), "events.csv"))
    project.configure("outcomes", id=ID, date=EVENT_DATE)


def test_no_command_touches_the_users_files_in_the_folders_that_it_uses(trained, company):
    rows, folder = company.extract(days_ago(0)).to_pandas(), trained.folder
    for name in THEIRS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"mine, about {rows[ID][0]}")
    (folder / "work/deadbeef.lock").touch()
    rows.to_parquet(folder / "snapshots/2020-01-01.parquet")
    theirs = {
        name: (folder / name).read_bytes() for name in [*THEIRS, "snapshots/2020-01-01.parquet"]
    }
    ours = ["errors/2020-01-01_120000_abcd.txt", "reports/2020-01-01_120000_score_abcd.html"]
    for name in ours:
        (folder / name).write_text("old")
    trained.configure("history", keep_days=7)
    trained.configure("model", network="plain", epochs=1)

    trained.churn("validate", trained.write(rows))
    churn.Project(folder).score(company.extract(days_ago(1)), as_of=days_ago(1))
    with_events(trained, company)
    churn.Project(folder).score(rows)
    assert "v3" in trained.churn("train", "labelled.csv")
    trained.churn("export")
    trained.churn("erase", rows[ID][0])
    trained.churn("rollback")

    assert {name: (folder / name).read_bytes() for name in theirs} == theirs
    assert not [name for name in ours if (folder / name).exists()]


def test_a_users_file_under_a_name_that_we_need_is_refused_and_kept(trained, company):
    rows = company.extract(days_ago(0)).to_pandas()
    for name in (f"snapshots/{days_ago(9)}.parquet", "outcomes/events.parquet"):
        (trained.folder / name).parent.mkdir(exist_ok=True)
        rows.to_parquet(trained.folder / name)
    assert "not a file that churn made" in trained.refused("import", "snapshots/{as_of}.parquet")
    with_events(trained, company)
    with pytest.raises(churn.ChurnError, match="is not a file that churn made"):
        churn.Project(trained.folder).score(rows)
    for path in trained.folder.glob("*/*.parquet"):
        assert pd.read_parquet(path).equals(rows)


def demo(folder, day="2026-01-01"):
    with replacing_last_demo(folder):
        for name in ("churn.toml", "churn.db", f"inbox/customers_{day}.csv", "models/v1/served/a"):
            (folder / name).parent.mkdir(parents=True, exist_ok=name.startswith(("churn", "inbox")))
            with (folder / name).open("x") as file:
                file.write(day)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_demo_replaces_its_own_files_and_leaves_those_that_were_added(tmp_path):
    demo(tmp_path)
    for name in ("notes.txt", "inbox/mine.csv"):
        (tmp_path / name).write_text("mine")
    for day in ("2026-02-02", "2026-03-03"):
        demo(tmp_path, day)
    assert {name for name in files_in(tmp_path) if name.endswith(("txt", "csv"))} == {
        "notes.txt",
        "inbox/mine.csv",
        "inbox/customers_2026-03-03.csv",
    }


@pytest.mark.parametrize("name", ["churn.toml", "churn.db", "inbox/customers_2026-02-02.csv"])
def test_the_demo_deletes_nothing_once_its_project_has_been_changed(tmp_path, name):
    demo(tmp_path)
    (tmp_path / name).write_text("mine")
    before = files_in(tmp_path)
    with pytest.raises(churn.ChurnError, match=name):
        demo(tmp_path, "2026-02-02")
    assert files_in(tmp_path) == before and (tmp_path / name).read_text() == "mine"


def test_the_demo_refuses_a_folder_that_it_has_no_list_for(empty):
    (empty.folder / "notes.txt").write_text("mine")
    assert "Nothing was deleted" in empty.refused("demo", "--project", ".")
    assert files_in(empty.folder) == {"notes.txt"}
