import re
import sqlite3
import subprocess
import zipfile
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq

from churn.database import sqlite
from churn.database.locks import database_lock
from churn.database.opening import open_database
from churn.erasure.erased_customers import ErasedCustomers
from retention.calling_project import contact, listed, opt_out, with_events
from servers import postgres_programs, wait_until
from workspace import days_ago

SOURCES = {"labelled.csv", "tonight.csv", "events.csv", "past"}


def contents(path):
    if path.suffix == ".parquet":
        columns = pq.ParquetFile(path).read().columns
        chunks = [getattr(chunk, "dictionary", chunk) for each in columns for chunk in each.chunks]
        return str([chunk.to_pylist() for chunk in chunks if chunk.type == pa.string()]).encode()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes()


def places_of(project, *texts):
    """Search every byte of the project, packed files unpacked, and a dump of PostgreSQL."""
    files = (
        path.relative_to(project.folder) for path in project.folder.rglob("*") if path.is_file()
    )
    places = {str(f): contents(project.folder / f) for f in files if f.parts[0] not in SOURCES}
    if project.url:
        dump = [postgres_programs() / "pg_dump", project.url]
        places["database"] = subprocess.run(dump, check=True, capture_output=True).stdout
        places["statistics"] = str(project.sql("SELECT s::text FROM pg_stats s")).encode()
    return {name for name, data in places.items() if any(text.encode() in data for text in texts)}


def test_an_erased_customer_is_found_nowhere_and_never_comes_back(on_each_database, company):
    project = on_each_database
    with_events(project, company)
    project.configure("columns", email={"type": "category", "left_out": "only shown"})
    project.configure("retention", carry=["email"], value="MonthlyCharges")

    def deliver(days, name="tonight.csv"):
        rows = company.extract(days_ago(days)).to_pandas()
        rows["email"] = [f"{id[::-1]}@example.com" for id in rows["customerID"]]
        return project.write(rows, name)

    deliver(60, f"past/{days_ago(60)}.csv")
    project.churn("import", "past/{as_of}.csv")
    project.score(deliver(1), as_of=days_ago(1))
    project.score(deliver(0))
    leaver = company.events(days_ago(0))["customerID"][-10].as_py()
    called = next(
        id for id in listed(project) if id in (project.folder / "labelled.csv").read_text()
    )
    control = project.value("SELECT min(customer_id) FROM _churn_enrolments WHERE is_control")
    ids = [called, leaver, control]
    traces = [*ids, *(id[::-1] for id in ids)]
    for name in ("exports/a.csv", "b.xlsx", "c.parquet", "../outside.csv"):
        project.churn("export", "scores", name)
    contact(project, called)
    opt_out(project, called)
    project.churn("export", "call-list", "without them.csv")
    (project.folder / "work/0badf00d").mkdir()
    (project.folder / "work/0badf00d.lock").touch()
    (project.folder / "work/0badf00d/ledger.arrow").write_text(called)
    if project.url:
        project.sql("ANALYZE")
    before, places = project.scores(), places_of(project, *traces)
    assert {"b.xlsx", "outcomes/events.parquet", f"snapshots/{days_ago(60)}.parquet"} < places

    said = project.churn("erase", *ids, called[:-1])
    assert places_of(project, *traces) == set()
    assert f"check the spelling: {called[:-1]}\n" in said
    for line in (
        "- contacts: 1",
        "- exported files: 3",
        "outside.csv",
        "backups",
        "membership.npz",
    ):
        assert line in said
    assert (project.folder / "without them.csv").exists()
    rest = {id: probability for id, probability in before.items() if id not in ids}
    assert project.scores() == rest
    assert project.value("SELECT rows_scored FROM churn_status") == len(rest)
    erased = "SELECT customer_id FROM churn_unscored WHERE reason = 'the customer was erased'"
    assert project.sql(erased) == [(None,)] * 2

    assert "Unchanged" in project.score("tonight.csv")
    project.configure("retention", capacity=50)
    project.churn("import", "past/{as_of}.csv")
    project.churn("backfill", "--from", days_ago(60), "--to", days_ago(60))
    project.score("tonight.csv")
    assert project.scores() == rest
    assert project.sql(erased) == [(None,)] * 2
    assert places_of(project, *traces) == set()


def test_training_skips_the_erased_and_a_lost_register_is_noticed(trained):
    first = (trained.folder / "labelled.csv").read_text().splitlines()[1].split(",")[0]
    trained.churn("erase", f" {first} ")
    assert "Not used: 1 where the customer was erased" in trained.churn("validate", "labelled.csv")
    assert "blank" in trained.refused("erase", "")
    (trained.folder / "erased.json").unlink()
    assert "would come back" in trained.refused("train")


def test_the_next_run_finishes_an_erasure_that_was_killed(trained, company):
    trained.publish(company, 1)
    id = listed(trained)[0]
    with database_lock(open_database("sqlite:///churn.db", trained.folder), "publishing"):
        process = trained.fork("erase", id)
        wait_until((trained.folder / "erased.json").exists)
        process.kill()
        process.output()
    assert id in trained.scores()
    assert "Finished an erasure" in trained.publish(company, 0)
    assert places_of(trained, id) == set()


def test_erase_admits_that_an_open_query_keeps_an_old_copy(trained, company, monkeypatch):
    monkeypatch.setattr(sqlite, "READER_WAIT_SECONDS", 0)
    trained.publish(company, 0)
    id = listed(trained)[0]
    with closing(sqlite3.connect(trained.folder / "churn.db")) as analyst:
        analyst.execute("BEGIN")
        analyst.execute("SELECT count(*) FROM churn_scores").fetchall()
        assert "an open query" in trained.refused("erase", id)
        analyst.rollback()
        trained.churn("erase", id)
        assert places_of(trained, id) == set()


def test_a_damaged_snapshot_is_named_and_the_rest_is_still_erased(trained, company):
    trained.publish(company, 0)
    id, damaged = listed(trained)[0], trained.folder / "snapshots" / "2020-01-01.parquet"
    damaged.write_text("not Parquet")
    assert re.search("unfinished.*2020-01-01", trained.refused("erase", id))
    assert id not in trained.scores()


def test_a_register_from_an_earlier_release_still_knows_its_customers_and_no_others():
    """If this fails, the hash of ids has changed, and erased customers would come back."""
    tags = {"6cc1eeca2fe45173a67c3d71e62e75b652a384b966c5639d03710a05f36fd8e0": 3669237469}
    register = ErasedCustomers(key="ab" * 32, tags=tags)
    assert (
        register.among(pa.array(["123", "12", "1234", "0123", None])).tolist()
        == [True] + [False] * 4
    )
