"""Time analysts' everyday queries on a large base with several nights of history.

The scores are random. They go in through the product's own staging, selection and publishing, with
a value, two carried columns, a control group, and 2% each of opt-outs and recent contacts.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from churn.database.migrating import migrate
from churn.database.opening import open_database

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from churn.database import publishing, runs, schema, views
from churn.retention.call_list import build_call_list
from churn.settings.file import Settings
from servers import Postgres

REPEATS = 21
QUERIES = {
    "one customer's score": "SELECT * FROM churn_scores WHERE customer_id = '{id}'",
    "one customer's history": (
        "SELECT * FROM churn_score_history WHERE customer_id = '{id}' ORDER BY as_of_date"
    ),
    "the top 1,000": "SELECT * FROM churn_scores ORDER BY risk_rank LIMIT 1000",
    "the top 1,000 by filter": "SELECT * FROM churn_scores WHERE risk_rank <= 1000",
    "the call list": "SELECT * FROM churn_call_list ORDER BY priority",
}
SETTINGS = Settings(
    project_id="benchmark",
    contract={"columns": {}},
    sources={"events": "events.csv"},
    outcomes={"id": "id", "date": "date"},
    retention={"capacity": 1000},
)


def random_scores(ids, random):
    count = len(ids)
    probability = random.beta(1, 12, count)
    rank = np.empty(count, np.int32)
    rank[np.argsort(-probability)] = np.arange(1, count + 1)
    names = pa.array([f"Name {number}" for number in range(40)])
    return pa.table(
        {
            "customer_id": ids,
            "churn_probability": probability,
            "risk_rank": rank,
            **{f"reason_{n}": random.integers(0, 200, count, np.int32) for n in (1, 2, 3)},
            "customer_value": random.uniform(20, 120, count),
            **{f"carried_{n}": names.take(random.integers(0, 40, count)) for n in (1, 2)},
        }
    )


def fill(database, ids, nights):
    random = np.random.default_rng(0)
    migrate(database, SETTINGS.project_id, 48)
    views.carry(database, {"region": "text", "manager": "text"})
    with database.arrow_cursor() as cursor:
        for table in ("churn_contacts", "churn_opt_outs"):
            some = ids.take(random.integers(0, len(ids), len(ids) // 50))
            cursor.adbc_ingest(table, pa.table({"customer_id": some}), mode="append")
    nobody = pa.table({"reason": pa.array([], pa.string())})
    for back in reversed(range(nights)):
        as_of, scores = date.today() - timedelta(back), random_scores(ids, random)
        run_id = runs.start_run(database, "score", None)
        reasons = {code: f"Reason number {code}" for code in range(200)}
        publishing.stage(database, run_id, scores.to_reader(131_072), nobody.to_reader(), reasons)
        calls = build_call_list(database, SETTINGS, as_of, scores.to_batches, None)
        facts = {
            "as_of_date": as_of,
            "as_of_epoch": int(datetime.combine(as_of, datetime.min.time()).timestamp()),
            "model_version": "v1",
            "rows_read": len(ids),
            "rows_scored": len(ids),
        }
        with database.writing() as connection:
            publishing.publish(connection, database, run_id, facts, {"feature": 0})
            calls.issue(connection, run_id)
        publishing.sweep(database)
    if not database.is_sqlite:
        with database.writing() as connection:
            # As autovacuum would have done by the morning.
            connection.exec_driver_sql(f"ANALYZE {', '.join(schema.metadata.tables)}")


def time_queries(database, ids):
    random = np.random.default_rng(1)
    for name, query in QUERIES.items():
        times = []
        for _ in range(REPEATS):
            statement = sa.text(query.format(id=ids[random.integers(len(ids))]))
            # A new connection each time has no plan, and on SQLite no pages, in its cache.
            with database.reading() as connection:
                start = time.perf_counter()
                rows = connection.execute(statement).all()
                times.append(1000 * (time.perf_counter() - start))
        print(
            f"  {name}: {len(rows):,} rows, median {statistics.median(times):.1f} ms, "
            f"slowest {max(times):.1f} ms",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=5_000_000)
    parser.add_argument("--nights", type=int, default=4)
    parser.add_argument("--only", choices=["postgresql", "sqlite"])
    arguments = parser.parse_args()
    ids = pc.utf8_lpad(pa.array(np.arange(arguments.customers)).cast(pa.string()), 10, "0")
    for kind in [arguments.only] if arguments.only else ["postgresql", "sqlite"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            url = "sqlite:///churn.db"
            if kind == "postgresql":
                url = stack.enter_context(Postgres()).new_database()
            database = open_database(url, folder)
            fill(database, ids, arguments.nights)
            print(f"{kind}: {len(ids):,} customers, {arguments.nights} nights")
            time_queries(database, ids)


if __name__ == "__main__":
    main()
