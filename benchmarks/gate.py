"""Play a year of nights for three simulated companies, and plant damage at random.

Every ordinary night is published through `churn.Project.score`. One that is refused counts as a
false refusal, and is then accepted, as an operator would. Before some nights, a damaged copy of the
extract is put to the same gate, and leaves no trace.
"""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import churn
from churn.runs.summary import ChecksFailedError
from nights.companies import COMPANIES, DAMAGES, damage
from nights.playing import QUICK, deliver_events, start_project, try_night
from timing import print_row


def play(name, folder, options):
    random = np.random.default_rng([options.seed, len(name)])
    start = date.today() - timedelta(options.nights + int(random.integers(30)))
    company = COMPANIES[name](options.customers, start, options.seed)
    workspace = start_project(folder, company, QUICK if options.plain else {"network": "default"})
    project, counts, earlier = churn.Project(folder), Counter(), []
    logging.getLogger("churn").setLevel(logging.WARNING)
    for night in range(options.nights):
        rows, today = company.next_day(), company.today
        deliver_events(workspace, company)
        trials = []
        for kind in random.choice(DAMAGES, random.poisson(options.damage) if night else 0):
            damaged = damage(kind, rows, earlier, random)
            changed = [
                n for n in rows if len(rows) == len(damaged) and not rows[n].equals(damaged[n])
            ]
            # In its first days, a project has no file that is old enough.
            if kind != "an old file" or night >= 8:
                trials.append((kind, changed[:2], try_night(workspace, damaged, today)))
        try:
            summary = project.score(rows, as_of=today)
        except ChecksFailedError as error:
            failed = [check for check in error.summary.checks if check.outcome == "failed"]
            print(f"{name}, night {night}, {today:%a %d}: refused. {failed[0]}", file=sys.stderr)
            counts["false refusals"] += 1
            accepted = [check.name for check in failed]
            summary = project.score(rows, as_of=today, accept=accepted, because="it is right")
        warned = [check.name for check in summary.checks if check.outcome == "warning"]
        counts["nights with a warning"] += bool(warned)
        counts.update(f"warning {each}" for each in warned)
        listed = workspace.sql("SELECT customer_id FROM churn_scores WHERE risk_rank <= 100")
        for kind, changed, verdict in trials:
            spoilt = len({id for (id,) in listed} - verdict.calls)
            counts["planted"] += 1
            counts["harmful"] += spoilt >= 10
            counts["harmful and refused"] += spoilt >= 10 and bool(verdict.failed)
            if spoilt >= 10 and not verdict.failed:
                missed = f"missed {kind} in {changed}, which spoils {spoilt} calls"
                print(f"{name}, night {night}, {today:%a %d}: {missed}", file=sys.stderr)
        earlier = [*earlier[-45:], rows]
    print({key: n for key, n in counts.items() if key.startswith("warning")}, file=sys.stderr)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("companies", nargs="*", default=list(COMPANIES))
    parser.add_argument("--customers", type=int, default=3000)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--damage", type=float, default=0.4, help="damaged copies a night")
    parser.add_argument("--plain", action="store_true", help="a small network, to save a minute")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    shown = ["false refusals", "nights with a warning", "planted", "harmful", "harmful and refused"]
    print_row("Company", *shown, header=True)
    results = []
    for name in options.companies:
        with tempfile.TemporaryDirectory() as folder:
            results.append(play(name, Path(folder), options))
        print_row(name, *(results[-1][key] for key in shown))
    total = sum(results, Counter())
    caught = total["harmful and refused"] / max(total["harmful"], 1)
    print(f"Refused {caught:.1%} of the damage that spoils a tenth of the call list.")
    sys.exit(caught < 0.95 or max(counts["false refusals"] for counts in results) > 1)


if __name__ == "__main__":
    main()
