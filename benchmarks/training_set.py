"""Time building a training set from a year of daily snapshots, in a process of its own."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq

from churn.demo.company import EVENT_DATE, ID, Company
from churn.drafting.contract import draft_contract
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_batches
from churn.outcomes.history import keep_history, open_history
from churn.settings.outcomes import OutcomeSettings
from churn.snapshots.files import count_rows, write_snapshot
from churn.snapshots.importing import imported_snapshots
from churn.training.across_time import training_set_from_history


def simulate(folder, customers, days):
    # The company shrinks a little over the year, so it starts larger.
    company = Company(round(customers * 1.15), days=days, price_rise_effect=3, linger_days=10)
    extract = folder / "extract.parquet"
    pq.write_table(company.extract(company.start), extract)
    contract = draft_contract(FileSource(extract), id=ID, label=None, as_of=company.start).contract
    for number in range(days):
        today = company.start + timedelta(number)
        pq.write_table(company.extract(today), extract)
        batches = read_batches(FileSource(extract), contract, need_id=True, need_label=False)
        write_snapshot(folder / "snapshots" / f"{today}.parquet", batches, ID)
    pq.write_table(company.events(today), folder / "events.parquet")
    return contract, today


def build(folder, contract, today):
    started, cpu = time.perf_counter(), time.process_time()
    snapshots = imported_snapshots(folder / "snapshots")
    settings = OutcomeSettings(id=ID, date=EVENT_DATE)
    history = open_history(
        FileSource(folder / "events.parquet"), settings, snapshots, today, folder / "kept"
    )
    training = training_set_from_history(history, contract)
    keep_history(history, folder / "kept")
    split = training.split
    print(*training.summary.notes, sep="\n")
    print(
        f"{len(split.served):,} served, {len(split.twin):,} twin, {len(split.judged):,} judged rows"
        f": {time.perf_counter() - started:.1f} s, {time.process_time() - cpu:.1f} s of CPU, "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as name, processes.Pool(1, maxtasksperchild=1) as pool:
        folder = Path(name)
        contract, today = pool.apply(simulate, (folder, options.customers, options.days))
        size = sum(path.stat().st_size for path in (folder / "snapshots").iterdir())
        rows = [count_rows(path) for path in (folder / "snapshots").iterdir()]
        print(f"{len(rows)} snapshots of {min(rows):,} to {max(rows):,} rows: {size / 1e6:.0f} MB")
        for run in ("First build", "Next build"):
            print(f"\n{run}", flush=True)
            pool.apply(build, (folder, contract, today))


if __name__ == "__main__":
    main()
