"""Run simulated campaigns through the product's own call lists, verdicts and training.

`intervals` counts how often the interval covers the truth, and how often an effect is claimed.
`retraining` compares retrained probabilities with the truth had nobody been called.
The figures show that the machinery works, and say nothing about real customers.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.features.feature_set import FeatureSet

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from churn.demo.company import ID
from churn.retention.control_weights import ControlWeights
from churn.settings.model import ModelSettings
from churn.snapshots.files import read_snapshot
from churn.training.across_time import training_set_from_history
from outcomes.made_history import TELECOM, company_snapshots, day
from retention.simulated_campaign import SimulatedCampaign

CLAIMS = ("calling helps", "calling harms")


def intervals(seeds, multipliers):
    for multiplier in multipliers:
        counts, errors, truths = Counter(), [], []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                own_seed = seed + int(multiplier) * 10**6
                campaign = SimulatedCampaign(Path(folder), own_seed, multiplier, capacity=60)
                for number in range(60):
                    campaign.night(number)
                looks = [campaign.look(today)[0] for today in range(60, 76)]
                counts["claims an effect on any day"] += any(e.status in CLAIMS for e in looks)
                effect = looks[-1]
                if effect.difference is None:
                    counts["has no verdict"] += 1
                    continue
                truth, value = campaign.true_effect(29, 75)
            truths.append(truth)
            errors.append(effect.difference - truth)
            counts["covers the difference"] += (
                effect.difference_low <= truth <= effect.difference_high
            )
            counts["covers the value"] += effect.value_saved_low <= value <= effect.value_saved_high
        print(f"A call multiplies the hazard by {multiplier}: {seeds} seeds")
        print(
            f"  true difference {np.mean(truths):.4f}, mean error {np.mean(errors):+.4f} "
            f"(standard error {np.std(errors) / len(errors) ** 0.5:.4f})"
        )
        for name, count in sorted(counts.items()):
            print(f"  {name}: {count / seeds:.1%}", flush=True)


def retraining(seeds):
    from churn.model.fitting import fit

    print("Mean probability of those contacted in the last 30 days, over their untreated truth")
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            campaign = SimulatedCampaign(folder, seed, 0.5, 30_000, 1, 0.001, capacity=200)
            reached, snapshots = [], {}
            for number in range(148):
                reached.append(campaign.night(number)[1])
                if number % 7 == 0:
                    snapshots |= company_snapshots(campaign.company, folder, [number])
            history = campaign.history(147, snapshots, change_features="off", max_rows=200_000)
            rows = pa.concat_tables(read_snapshot(snapshots[day(147)], TELECOM, TELECOM.features))
            truth = campaign.company.true_probability(day(147))
            contacted = pa.array([id for ids in reached[-30:] for id in ids])
            group = pc.is_in(rows[ID], contacted).to_numpy() & ~np.isnan(truth)
            features = FeatureSet(TELECOM).as_of(day(147)).build(rows.filter(group))
            ratios = []
            for keep in (ControlWeights(campaign.database, history, 30), None):
                served = training_set_from_history(history, TELECOM, row_weights=keep).split.served
                predicted = fit(served, ModelSettings()).predict(features)
                ratios.append(predicted.mean() / truth[group].mean())
        print(
            f"  seed {seed}: {group.sum():,} customers, truth {truth[group].mean():.3f}; "
            f"{ratios[0]:.3f} with the control group, {ratios[1]:.3f} ignoring the calls",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["intervals", "retraining"])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--multipliers", type=float, nargs="+", default=[0.5, 1.0])
    arguments = parser.parse_args()
    if arguments.what == "intervals":
        intervals(arguments.seeds or 300, arguments.multipliers)
    else:
        retraining(arguments.seeds or 3)
