"""Simulated customers and quick training runs, shared by the tests of judging and storage."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from churn.features.feature_set import FeatureSet
from churn.model.examples import labelled_examples, split_by_customer
from churn.model.versions import load_version
from churn.settings.contract import CHURNED, Column, Contract
from churn.settings.model import ModelSettings
from churn.training.challenger import fit_challenger, save_challenger, write_training_report
from churn.training.comparability import CurrentChampion
from churn.training.training_set import TrainingSet

QUICK = ModelSettings(network="plain", layers=(8,), epochs=8, batch_size=128, learning_rate=0.02)
COLUMNS = {
    "tenure": Column(type="number"),
    "fee": Column(type="number"),
    "plan": Column(type="category"),
}
CONTRACT = Contract(id="id", label="left", positive="yes", columns=COLUMNS)
SCRATCH = tempfile.TemporaryDirectory()


def customer_rows(count=3000, first=0):
    random = np.random.default_rng(first)
    tenure, fee = random.uniform(0, 72, count), random.uniform(20, 120, count)
    plan = random.choice(["monthly", "yearly", "family"], count)
    log_odds = -0.05 * tenure + 1.2 * (plan == "monthly") + 0.005 * fee
    return pa.table(
        {
            "id": [f"customer-{number:06}" for number in range(first, first + count)],
            "tenure": tenure,
            "fee": pa.array(fee, mask=random.random(count) < 0.02),
            "plan": pa.array(plan).dictionary_encode(),
            CHURNED: random.random(count) < 1 / (1 + np.exp(-log_odds)),
        }
    )


def examples_of(rows, contract=CONTRACT):
    return labelled_examples(rows, FeatureSet(contract), None)


def with_column(contract, name, **column):
    return contract.model_copy(update={"columns": contract.columns | {name: Column(**column)}})


def train(folder, split, contract=CONTRACT, *, changes=(), champion=None, settings=QUICK):
    return train_on(folder, TrainingSet(split, FeatureSet(contract, changes)), champion, settings)


def as_champion(version):
    return CurrentChampion(version and version.name, version)


def train_on(folder, training_set, champion=None, settings=QUICK):
    """Return the challenger and its loaded version."""
    name = "v2" if champion else "v1"
    challenger = fit_challenger(training_set, settings, as_champion(champion), name)
    write_training_report(challenger, training_set, folder / "report.html")
    checksum = save_challenger(challenger, training_set, settings, folder / "models")
    return challenger, load_version(folder / "models", name, checksum)


def only(*names):
    return CONTRACT.leaving_out({name: "for the test" for name in COLUMNS if name not in names})


@cache
def first_training():
    return train(Path(SCRATCH.name), split_by_customer(examples_of(customer_rows())))
