"""A champion of simulated customers, and the tables that might follow its own."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from scipy.special import expit

from churn.features.feature_set import FeatureSet
from churn.model.examples import Examples, hash_customers, split_by_customer
from churn.model.versions import load_version
from churn.settings.contract import Column, Contract
from churn.settings.model import ModelSettings
from churn.training.challenger import fit_challenger, save_challenger
from churn.training.comparability import CurrentChampion
from churn.training.training_set import TrainingSet

QUICK = ModelSettings(network="plain", layers=(), epochs=10, batch_size=128, learning_rate=0.03)
SCRATCH = TemporaryDirectory()


def customers(count=6000, first=0, *, rival=0.0):
    """Draw a table. A rival makes those who live in the north that much likelier to leave."""
    random = np.random.default_rng(first)
    tenure, fee = random.integers(1, 72, count).astype(float), random.uniform(20, 120, count)
    plan = random.choice(["monthly", "yearly"], count, p=[0.6, 0.4])
    region = random.choice(["north", "south", "west"], count)
    log_odds = -1.5 - 0.04 * tenure + 0.01 * fee + 1.5 * (plan == "monthly")
    churned = random.random(count) < expit(log_odds + rival * (region == "north"))
    texts = {"plan": plan, "region": region}
    features = {"tenure": tenure, "fee": fee} | {
        name: pa.array(values).dictionary_encode() for name, values in texts.items()
    }
    ids = pa.array([f"customer-{number}" for number in range(first, first + count)])
    return Examples(pa.table(features), churned, hash_customers(ids))


def changed(rows, **columns):
    present = {name: rows.features[name] for name in rows.features.column_names}
    return replace(rows, features=pa.table(present | columns))


def training_set(rows, **more):
    columns = {
        field.name: Column(type="number" if pa.types.is_floating(field.type) else "category")
        for field in rows.features.schema
    }
    contract = Contract(id="id" if rows.has_ids else None, label="left", columns=columns)
    return TrainingSet(split_by_customer(rows), FeatureSet(contract), **more)


@cache
def first_training():
    """Return v1, as a challenger and as a saved version."""
    given, models = training_set(customers()), Path(SCRATCH.name)
    challenger = fit_challenger(given, QUICK, CurrentChampion(), "v1")
    save_challenger(challenger, given, QUICK, models)
    return challenger, load_version(models, "v1")
