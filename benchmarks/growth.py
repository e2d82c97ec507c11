"""How the nightly job's cost grows with the rows and with the history, and its fixed costs."""

import argparse
import shutil
from pathlib import Path
from statistics import median

from nightly import ID, LABEL, TELCO, copy_of, score_night, settle, trained_project
from timing import CHURN, bench, enlarged, measure, print_row

NIGHTS = 30


def labelled_telco(rows: int) -> Path:
    """Enlarging drops one column, so another goes in place of the label."""
    return enlarged(TELCO, ID, "gender", rows, 0, name="labelled")


def by_rows(trained: Path, folder: Path, url: str, name: str, sizes: list[int]) -> None:
    project = copy_of(trained, folder, url)
    for rows in sizes:
        extract = enlarged(TELCO, ID, LABEL, rows, 0)
        settle(url)
        cost = score_night(project, extract, 0, url, "row_count", "shared_ids")
        each = f"{cost.seconds / rows * 1e6:.2f} s a million" if rows >= 1e6 else ""
        print_row(f"{rows:,} rows, {name}", f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}", each)


def by_nights(trained: Path, folder: Path, url: str, name: str, rows: int) -> None:
    """Medians of three nights, since one night's time is noisy."""
    project, extract = copy_of(trained, folder, url), enlarged(TELCO, ID, LABEL, rows, 0)
    with (project / "churn.toml").open("r+") as settings:
        # So that the nights dated in the past draw up their call lists too.
        text = settings.read().replace("[schedule]", "[schedule]\nstale_after_hours = 1000")
        settings.seek(0)
        settings.write(text)
    costs = [score_night(project, extract, NIGHTS - night, url) for night in range(NIGHTS)]
    early, late = (median(cost.seconds for cost in some) for some in (costs[1:4], costs[-3:]))
    peak = f"{max(cost.gigabytes for cost in costs):.2f}"
    ratio = f"{late / early:.2f} times nights 2 to 4"
    print_row(f"Nights 28 to 30 of {rows:,} rows, {name}", f"{late:.1f}", peak, ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[7000, 3_000_000, 30_000_000])
    parser.add_argument("--rows-a-night", type=int, default=250_000, help="0 skips the 30 nights")
    parser.add_argument("--train-rows", type=int, default=1_000_000, help="0 skips training")
    arguments = parser.parse_args()
    with bench() as (scratch, postgres):
        trained, folder = trained_project(scratch / "trained"), scratch / "project"
        print_row("Case", "Seconds", "Peak GB", "", header=True)
        cost = min((measure(CHURN, "--help") for _ in range(3)), key=lambda each: each.seconds)
        print_row("`churn --help`", f"{cost.seconds:.2f}", f"{cost.gigabytes:.2f}", "")
        labelled = labelled_telco(5_000_000)
        cost = measure(CHURN, "init", labelled, "--id", ID, "--label", LABEL, "--project", folder)
        print_row(
            "`churn init`, 5,000,000 rows", f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}", ""
        )
        if rows := arguments.train_rows:
            cost = measure(CHURN, "train", labelled_telco(rows), "--project", folder)
            print_row(
                f"`churn train`, {rows:,} rows", f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}", ""
            )
        for name, new_url in (("PostgreSQL", postgres.new_database), ("SQLite", str)):
            by_rows(trained, folder, new_url(), name, arguments.rows)
            if arguments.rows_a_night:
                by_nights(trained, folder, new_url(), name, arguments.rows_a_night)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
