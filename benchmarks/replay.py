"""Replay 30 simulated weeks through the library's training and scoring, and check the outcome.

Each week an extract and the events arrive, the extract is scored, and the scores that have matured
are judged. Every few weeks a challenger is trained first, and perhaps promoted. The customers
change their ways part of the way through. The figures show that the machinery works, and say
nothing about real data.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from churn.demo.company import ID, LABEL, Company
from churn.demo.deliveries import EVENTS, EXTRACTS, deliver, weekly
from churn.drafting.event_columns import draft_outcomes
from churn.drafting.history import draft_from_history
from churn.extracts.dated_paths import dated_path
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_table
from churn.model.examples import split_digest
from churn.model.metrics import measure
from churn.model.versions import load_version
from churn.outcomes.decay import detect_decay
from churn.outcomes.history import open_history
from churn.outcomes.performance import realised_performance
from churn.settings.gate import GateSettings
from churn.settings.model import ModelSettings
from churn.settings.retention import RetentionSettings
from churn.snapshots.files import write_snapshot
from churn.snapshots.importing import PastExtracts, import_history, imported_snapshots
from churn.training.across_time import training_set_from_history
from churn.training.challenger import fit_challenger, save_challenger
from churn.training.comparability import CurrentChampion
from churn.training.current_customers import CurrentCustomers
from churn.training.gate import check_against_champion
from churn.training.recent_outcomes import with_recent_outcomes
from churn.training.score_change import compare_scores
from churn.validation.checks import Waiver

FIRST_WEEK = date(2025, 7, 2)
WEEKS, CHANGE_WEEK, HORIZON = 30, 11, 30
WEEKS_TO_FOLLOW = 8
QUICK = ModelSettings(network="plain", layers=(16,), epochs=10, batch_size=256, learning_rate=0.005)
CHANGE_ON = FIRST_WEEK + timedelta(weeks=CHANGE_WEEK - 1)


@dataclass
class Week:
    number: int
    promoted: bool
    promoted_since_change: bool
    change_is_mature: bool
    failed_checks: list[str]
    decayed: bool
    predicted: float
    true: float
    auc: float
    frozen_auc: float
    log_loss: float
    frozen_log_loss: float


class Replay:
    def __init__(self, folder, company, max_rows, model):
        self.folder, self.company, self.model = folder, company, model
        deliver(company, folder, weekly(company.start, FIRST_WEEK - timedelta(7)))
        past = PastExtracts(FileSource(folder / EXTRACTS))
        self.contract = draft_from_history(past, id=ID, today=FIRST_WEEK).contract
        import_history(past, self.contract, folder / "snapshots", FIRST_WEEK)
        drafted = draft_outcomes(FileSource(folder / EVENTS), customer_id=ID)
        self.settings = drafted.model_copy(update={"max_rows": max_rows})
        self.champion = self.frozen = self.trained_on = None
        self.published, self.performance = {}, []

    def train(self, history, name):
        training = training_set_from_history(history, self.contract, self.champion)
        if split_digest(training.split) == self.trained_on:
            return None, training.record, []
        self.trained_on = split_digest(training.split)
        champion = CurrentChampion(self.champion and self.champion.name, self.champion)
        newest = max(history.snapshots)
        current = CurrentCustomers(newest, history.snapshots, left=history.already_left(newest))
        training = replace(with_recent_outcomes(training, history), current=current)
        challenger, checks = fit_challenger(training, self.model, champion, name), []
        if self.champion:
            retention = RetentionSettings()
            challenger = compare_scores(challenger, training, self.champion, retention, Waiver())
            checks = check_against_champion(training, self.champion, GateSettings())
        failed = [c.name for c in (*checks, *challenger.checks) if c.outcome == "failed"]
        checksum = save_challenger(challenger, training, self.model, self.folder / "models")
        if challenger.decision.promote:
            self.champion = load_version(self.folder / "models", name, checksum)
            self.frozen = self.frozen or self.champion
        return challenger, training.record, failed

    def score(self, version, rows, history):
        features = version.features.as_of(history.today, history.snapshots).build(rows)
        return version.model.predict(features).astype(np.float64)

    def play(self, number, retrain):
        today, folder = FIRST_WEEK + timedelta(weeks=number - 1), self.folder
        deliver(self.company, folder, [today])
        snapshots = imported_snapshots(folder / "snapshots")
        history = open_history(
            FileSource(folder / EVENTS), self.settings, snapshots, today, folder / "kept"
        )
        trained = self.train(history, f"v{number}") if retrain else (None, None, [])
        challenger, record, failed = trained

        extract = folder / dated_path(EXTRACTS, today)
        rows = read_table(FileSource(extract), self.contract, need_id=True, need_label=False)
        write_snapshot(folder / "snapshots" / f"{today}.parquet", [rows], ID)
        eligible = ~history.already_left(today).among(rows[ID])
        scores, frozen = (self.score(each, rows, history) for each in (self.champion, self.frozen))
        self.published[today] = (rows[ID].filter(eligible), scores[eligible])
        for as_of in list(filter(history.maturity.is_mature, self.published)):
            ids, published = self.published.pop(as_of)
            self.performance += realised_performance(history, self.contract, as_of, ids, published)

        # From here on, the simulator's knowledge of the future judges this week's scores.
        truth = self.company.true_probability(today, HORIZON)
        active = ~np.isnan(truth)
        churned = self.company.labelled(today, HORIZON)[LABEL].to_numpy() == "Yes"
        judged = active & eligible
        now, then = (measure(churned[eligible[active]], each[judged]) for each in (scores, frozen))
        promoted = bool(challenger and challenger.decision.promote)
        return Week(
            number,
            promoted,
            promoted and record.judged_date >= CHANGE_ON,
            history.maturity.is_mature(CHANGE_ON),
            failed,
            detect_decay(self.performance).decayed,
            now.predicted_rate,
            truth[judged].mean(),
            now.auc,
            then.auc,
            now.log_loss,
            then.log_loss,
        )


def checks(weeks):
    stable = [week for week in weeks if 7 * (CHANGE_WEEK - week.number) > HORIZON]
    worst = max(abs(week.predicted / week.true - 1) for week in stable)
    yield worst <= 0.1, f"Weeks 1 to {len(stable)}: predicted rate within {worst:.1%} of the true"
    noticed = next((week.number for week in weeks if week.decayed), 0)
    yield noticed > CHANGE_WEEK, f"Change in week {CHANGE_WEEK}, first alarm in week {noticed}"
    promoted = next((week.number for week in weeks if week.promoted_since_change), 0)
    yield promoted > 0, f"Promoted after learning from the change: week {promoted}"
    failed = [f"{name} in week {week.number}" for week in weeks for name in week.failed_checks]
    yield not failed, f"Training checks that failed: {', '.join(failed) or 'none'}"
    matured = next(week.number for week in weeks if week.change_is_mature)
    later = [week for week in weeks if week.number >= matured + WEEKS_TO_FOLLOW]
    worst = max(abs(week.predicted / week.true - 1) for week in later)
    yield (
        worst <= 0.1,
        f"The first changed date matured in week {matured}. From week {later[0].number}: "
        f"predicted rate within {worst:.1%} of the true",
    )
    auc, frozen_auc, loss, frozen_loss = (
        np.mean([getattr(week, name) for week in weeks[-4:]])
        for name in ("auc", "frozen_auc", "log_loss", "frozen_log_loss")
    )
    yield (
        auc > frozen_auc and loss < frozen_loss,
        f"Last four weeks, retrained against frozen: ROC-AUC {auc:.3f} against {frozen_auc:.3f}, "
        f"log-loss {loss:.4f} against {frozen_loss:.4f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=10_000)
    parser.add_argument("--max-rows", type=int, default=40_000)
    parser.add_argument("--retrain-every", type=int, default=3, metavar="WEEKS")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", action="store_true", help="use a small plain network: quicker")
    options = parser.parse_args()
    company = Company(
        options.customers, seed=options.seed, change_on=CHANGE_ON, price_rise_effect=3
    )
    weeks = []
    print("week promoted decayed predicted   true    AUC  frozen")
    with tempfile.TemporaryDirectory() as folder:
        model = QUICK if options.plain else ModelSettings()
        replay = Replay(Path(folder), company, options.max_rows, model)
        for number in range(1, WEEKS + 1):
            weeks.append(week := replay.play(number, (number - 1) % options.retrain_every == 0))
            print(
                f"{number:4} {week.promoted!s:>8} {week.decayed!s:>7} {week.predicted:9.2%} "
                f"{week.true:6.2%} {week.auc:6.3f} {week.frozen_auc:7.3f}",
                flush=True,
            )
    results = list(checks(weeks))
    for passed, finding in results:
        print("ok  " if passed else "FAIL", finding)
    print(f"{time.process_time():.0f} s of CPU")
    sys.exit(not all(passed for passed, _ in results))


if __name__ == "__main__":
    main()
