"""Put damaged nights of 20,000 Telco customers to the gate, after one good night."""

import logging
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import churn
from churn.runs.summary import ChecksFailedError
from nightly import ID, LABEL, TELCO
from timing import enlarged, print_row
from workspace import Workspace

ROWS = 20_000


def shifted(rows, column):
    return rows.assign(**{column: np.roll(rows[column], 1)})


def swapped(rows, one, other):
    return rows.assign(**{one: rows[other], other: rows[one]})


def flipped(rows, column):
    return rows.assign(**{column: rows[column].replace({"Yes": "No", "No": "Yes"})})


def overwritten(rows, column, share, value):
    chosen = np.random.default_rng(0).random(len(rows)) < share
    return rows.assign(**{column: rows[column].mask(chosen, value)})


def damages(rows):
    yield "ids shifted by a row", shifted(rows, ID)
    yield "ids shuffled", rows.assign(**{ID: rows[ID].sample(frac=1, random_state=0).to_numpy()})
    for column in ("tenure", "Contract"):
        yield f"{column} shifted by a row", shifted(rows, column)
    for pair in (("OnlineSecurity", "StreamingTV"), ("Partner", "PaperlessBilling")):
        yield f"{' and '.join(pair)} swapped", swapped(rows, *pair)
    for column in ("PaperlessBilling", "OnlineSecurity"):
        yield f"{column} flipped", flipped(rows, column)
    for column, factor in (("MonthlyCharges", 2), ("TotalCharges", 3), ("tenure", 2)):
        yield f"{column} times {factor}", rows.assign(**{column: rows[column] * factor})
    for column in ("tenure", "MonthlyCharges"):
        yield f"a third of {column} zero", overwritten(rows, column, 1 / 3, 0)
    yield "Contract blank on 18%", overwritten(rows, "Contract", 0.18, None)
    yield "cut by 9%", rows.head(round(0.91 * len(rows)))
    text = rows.to_csv(index=False)
    yield "cut mid-line at 92%", text[: round(0.92 * len(text))]
    segment = (rows.PaymentMethod == "Mailed check") & (rows.InternetService == "DSL")
    yield f"a segment of {segment.mean():.0%} missing", rows[~segment]
    yield "a twelfth missing at random", rows[np.arange(len(rows)) % 12 > 0]


def failed_checks(project, rows, day):
    """Score the rows, or the text of a file, and return the names of the checks that refuse it."""
    file = project.folder / "tonight.csv"
    file.write_text(rows if isinstance(rows, str) else rows.to_csv(index=False))
    try:
        project.score(file, as_of=day)
    except ChecksFailedError as error:
        return [check.name for check in error.summary.checks if check.outcome == "failed"]
    return []


def main():
    before, tonight = (pd.read_csv(enlarged(TELCO, ID, LABEL, ROWS, night)) for night in (0, 1))
    first, published = date.today() - timedelta(12), 0
    with tempfile.TemporaryDirectory() as folder:
        Workspace(Path(folder)).churn("init", TELCO, "--id", ID, "--label", LABEL)
        project = churn.Project(folder)
        project.train()
        logging.getLogger("churn").setLevel(logging.WARNING)
        project.score(before, as_of=first)
        print_row("Damage", "Refused by", header=True)
        for name, rows in damages(tonight):
            failed = failed_checks(project, rows, first + timedelta(1))
            print_row(name, ", ".join(failed[:3]) or "PUBLISHED")
            published += not failed
        refused = failed_checks(project, tonight, first + timedelta(1))
        print_row("none", ", ".join(refused) or "published")
        for night in range(2, 12):
            tonight = tonight.sample(frac=0.92, random_state=night)
            published += not failed_checks(project, tonight, first + timedelta(night))
    print(f"{published} damaged nights were published, counting ten that each lose 8% more.")
    sys.exit(bool(published or refused))


if __name__ == "__main__":
    main()
