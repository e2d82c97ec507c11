"""Run five well-known tutorial networks, built from settings alone, beside the default model."""

import argparse
from dataclasses import dataclass
from typing import Any

from churn.settings.model import ModelSettings
from churn.training.tuning import tune
from public_data import conclude, cross_validate, load
from timing import print_row

# Tutorials train on every row, for every epoch.
AS_IN_TUTORIALS = {"network": "plain", "validation_share": 0, "patience": 0}
GRID = {"batch_size": [25, 32], "epochs": [100, 500], "optimizer": ["adam", "rmsprop"]}


@dataclass(frozen=True)
class Tutorial:
    data: str
    name: str
    reported: str
    keys: dict[str, Any]
    value_map: dict[str, str] | None = None

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(**AS_IN_TUTORIALS, **self.keys)


GRID_WINNER = Tutorial(
    "bank",
    "6-6, Adam, batch 25, 100 epochs",
    "accuracy 0.795",
    {"layers": (6, 6), "encoding": "drop-first", "batch_size": 25},
)
TUTORIALS = [
    Tutorial(
        "telco",
        "26 inputs, 20-15, min-max, 100 epochs",
        "accuracy 0.78",
        {"layers": (20, 15), "scaling": "min-max"},
        value_map={"No internet service": "No", "No phone service": "No"},
    ),
    Tutorial(
        "telco",
        "19-30-8, batch 10, 40 epochs",
        "accuracy 0.804, loss 0.429",
        {"layers": (19, 30, 8), "encoding": "ordinal", "batch_size": 10, "epochs": 40},
    ),
    Tutorial(
        "telco",
        "32-64, softmax, 100 epochs",
        "accuracy 0.793, loss 0.448",
        {"layers": (32, 64), "output": "softmax", "learning_rate": 0.001},
    ),
    Tutorial(
        "bank",
        "6-6, he_uniform, SGD, batch 10, 200 epochs",
        "accuracy 0.8585, F1 0.604",
        {
            "layers": (6, 6),
            "encoding": "drop-first",
            "initializer": "he_uniform",
            "optimizer": "sgd",
            "batch_size": 10,
            "epochs": 200,
        },
    ),
    GRID_WINNER,
]


def compare() -> None:
    print_row("Data", "Network", "Reported", "AUC", "Log-loss", "Accuracy", "F1", header=True)
    targets = {}
    for data in ("telco", "bank"):
        ours = cross_validate(load(data), ModelSettings())
        print_row(data, "default", "", ours.auc, ours.log_loss, ours.accuracy, ours.f1)
        for tutorial in (each for each in TUTORIALS if each.data == data):
            theirs = cross_validate(load(data, tutorial.value_map), tutorial.settings)
            figures = theirs.auc, theirs.log_loss, theirs.accuracy, theirs.f1
            print_row(data, tutorial.name, tutorial.reported, *figures)
            beaten = ours.auc > theirs.auc and ours.log_loss < theirs.log_loss
            targets[f"better AUC and log-loss than {tutorial.name}"] = beaten
    conclude(targets)


def search_grid() -> None:
    print_row(*GRID, "AUC", "Log-loss", "Accuracy", header=True)
    for trial in tune(load(GRID_WINNER.data), GRID_WINNER.settings, GRID, folds=5):
        metrics = trial.metrics
        print_row(*trial.changes.values(), metrics.auc, metrics.log_loss, metrics.accuracy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid", action="store_true", help="run the fifth tutorial's whole grid")
    search_grid() if parser.parse_args().grid else compare()
