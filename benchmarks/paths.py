"""Time every source, shape of data and command, on a small input and a large one."""

import argparse
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import tomlkit
from adbc_driver_postgresql import dbapi

from nightly import ID, LABEL, TELCO, copy_of, score_night, trained_project
from timing import CACHE, CHURN, DATA, Cost, bench, enlarged, measure, print_row

SMALL = 7000
FORMATS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv.gz": lambda rows, path: rows.to_csv(path, index=False, compression="gzip"),
    "parquet": lambda rows, path: rows.to_parquet(path),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
}
SHAPES: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "72-character ids": lambda rows: rows.assign(**{ID: "urn:example:" * 5 + "c" + rows[ID]}),
    "0.5% bad rows": lambda rows: rows.assign(
        tenure=rows["tenure"].astype(str).mask(rows.index % 200 == 0, "soon")
    ),
}

Results = dict[str, list[tuple[int, Cost]]]


def cached(name: str, write: Callable[[Path], object]) -> Path:
    if not (CACHE / name).exists():
        write(CACHE / f"partial_{name}")
        (CACHE / f"partial_{name}").rename(CACHE / name)
    return CACHE / name


def telco(rows: int, night: int = 0) -> Path:
    return enlarged(TELCO, ID, LABEL, rows, night)


def wide(rows: int, labelled: bool) -> Path:
    def write(path: Path) -> None:
        random = np.random.default_rng(int(labelled))
        numbers = {f"n{i}": random.normal(50, 10, rows).round(2) for i in range(200)}
        words = {f"c{i}": random.choice(list("abcdef"), rows) for i in range(100)}
        label = {LABEL: numbers["n0"] + random.normal(0, 10, rows) > 60} if labelled else {}
        table = pa.table({ID: np.arange(rows).astype(str), **numbers, **words, **label})
        pyarrow.csv.write_csv(table, path)

    return cached(f"wide_{rows}_{labelled}.csv", write)


def source_files(rows: int) -> dict[str, tuple[int, Path]]:
    files = {"csv": (rows, telco(rows))}
    for suffix, write in FORMATS.items():
        size = min(rows, 100_000) if suffix == "xlsx" else rows
        path = cached(f"{size}.{suffix}", lambda to, w=write, n=size: w(pd.read_csv(telco(n)), to))
        files[suffix] = size, path
    for number, (name, reshape) in enumerate(SHAPES.items()):
        files[name] = (
            rows,
            cached(
                f"{rows}_shape{number}.csv",
                lambda to, r=reshape: r(pd.read_csv(telco(rows))).to_csv(to, index=False),
            ),
        )
    return files


def time_sources(trained: Path, scratch: Path, url: str, rows: int, results: Results) -> None:
    for name, (size, path) in source_files(rows).items():
        project = copy_of(trained, scratch / "project", "")
        results[f"score {name}"].append((size, measure(CHURN, "score", path, "--project", project)))
    table = pyarrow.csv.read_csv(telco(rows))
    with dbapi.connect(url, autocommit=True) as source, source.cursor() as cursor:
        cursor.adbc_ingest("customers", table, mode="replace")
    with closing(sqlite3.connect(scratch / "source.db")) as source:
        table.to_pandas().to_sql("customers", source, index=False, if_exists="replace")
    for name, address in (("PostgreSQL", url), ("SQLite", f"sqlite:///{scratch / 'source.db'}")):
        project = copy_of(trained, scratch / "project", "")
        settings = tomlkit.parse((project / "churn.toml").read_text())
        settings["sources"]["scoring"] = {"url": address, "table": "customers"}
        (project / "churn.toml").write_text(tomlkit.dumps(settings))
        results[f"score a {name} table"].append(
            (rows, measure(CHURN, "score", "--project", project))
        )


def time_commands(project: Path, url: str, rows: int, results: Results) -> None:
    past = date.today() - timedelta(9)
    (project / f"{past}.csv").symlink_to(telco(rows))
    score_night(project, telco(rows), 1, url)
    commands = {
        "validate": ("validate", telco(rows, 1)),
        "score": ("score", telco(rows, 1)),
        "status": ("status",),
        "explain": ("explain", "000000050-C"),
        "export csv": ("export", "scores", project / "scores.csv"),
        "export parquet": ("export", "scores", project / "scores.parquet"),
        "export xlsx, top 100,000": ("export", "scores", project / "s.xlsx", "--top", 100_000),
        "import": ("import", project / "{as_of}.csv"),
        "backfill": ("backfill", "--from", past, "--to", past),
        "erase": ("erase", "000000050-C"),
        "rollback": ("rollback",),
    }
    for name, command in commands.items():
        cost = measure(CHURN, *command, "--project", project, url=url)
        results[f"{name}, {'PostgreSQL' if url else 'SQLite'}"].append((rows, cost))


def time_other_data(scratch: Path, large: int, results: Results) -> None:
    cell2cell = DATA / "cell2cell.csv.zip"
    cases = {
        "cell2cell": (cell2cell, 51_047, "CustomerID", large // 2),
        "300 columns": (wide(10_000, True), 10_000, ID, large // 10),
    }
    for name, (labelled, size, id, most) in cases.items():
        project = ("--project", scratch / name)
        measure(CHURN, "init", labelled, "--id", id, "--label", LABEL, *project)
        for command in ("train", "evaluate"):
            results[f"{command} {name}"].append((size, measure(CHURN, command, *project)))
        for rows in (SMALL, most):
            extract = wide(rows, False) if id == ID else enlarged(cell2cell, id, LABEL, rows, 0)
            cost = score_night(scratch / name, extract, 0, "", "row_count", "shared_ids")
            results[f"score {name}"].append((rows, cost))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large input")
    large = parser.parse_args().rows
    results: Results = defaultdict(list)
    with bench() as (scratch, postgres):
        trained = trained_project(scratch / "trained")
        try:
            for rows in (SMALL, large):
                time_sources(trained, scratch, postgres.new_database(), rows, results)
                for url in ("", postgres.new_database()):
                    time_commands(copy_of(trained, scratch / "project", url), url, rows, results)
            time_other_data(scratch, large, results)
        finally:
            print_row("Path", *["Rows", "Seconds", "Peak GB"] * 2, header=True)
            for name, runs in results.items():
                cells = [(f"{n:,}", f"{c.seconds:.1f}", f"{c.gigabytes:.2f}") for n, c in runs]
                print_row(name, *(cell for three in [*cells, ("",) * 3][:2] for cell in three))


if __name__ == "__main__":
    main()
