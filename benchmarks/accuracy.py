"""Cross-validate the default model on the public data, beside the rivals' recorded figures."""

import argparse
import json
from pathlib import Path

import numpy as np

from churn.settings.model import ModelSettings
from public_data import conclude, cross_validate, data_sets, load
from timing import DATA, print_row

RIVALS = {"logistic": "Logistic", "lightgbm_default": "LightGBM", "catboost_bagged": "CatBoost"}
MIN_AUC = {"telco": 0.849, "bank": 0.871}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="data sets; all by default")
    parser.add_argument("--rivals", type=Path, default=DATA.parent / "yardstick" / "accuracy.jsonl")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    recorded = {
        (line["data"], line["model"]): line
        for line in map(json.loads, arguments.rivals.read_text().splitlines())
    }

    headings = ["This model", "CatBoost log-loss", "This model's log-loss", "CPU seconds to fit"]
    print_row("Data", *RIVALS.values(), *headings, header=True)
    table, targets = [], {}
    for name in arguments.names or data_sets():
        ours = cross_validate(load(name), ModelSettings(seed=arguments.seed))
        rival_aucs = [np.mean(recorded[name, rival]["auc"]) for rival in RIVALS]
        catboost_loss = np.mean(recorded[name, "catboost_bagged"]["log_loss"])
        table.append([*rival_aucs, ours.auc, catboost_loss, ours.log_loss])
        print_row(name, *table[-1], round(ours.cpu_seconds))
        least = max(rival_aucs[-1] - 0.01, MIN_AUC.get(name, 0))
        targets[f"AUC on {name} at least {least:.4f}"] = ours.auc >= least
    means = np.mean(table, axis=0)
    print_row("mean", *means, "")
    *_, catboost_auc, auc, catboost_loss, loss = means
    targets["mean AUC above CatBoost's"] = auc > catboost_auc
    targets["mean log-loss at most CatBoost's"] = loss <= catboost_loss
    conclude(targets)


if __name__ == "__main__":
    main()
