"""Small simulated training sets whose true risk is known, and models fitted on them once."""

import pickle
from functools import cache

import numpy as np
import pyarrow as pa
from scipy.special import expit

from churn.model.examples import Examples
from churn.model.fitting import fit
from churn.settings.model import ModelSettings
from sharing import built_once


def category(values):
    return pa.array(values, pa.string()).dictionary_encode()


def number(values):
    return pa.array(values, pa.float64(), from_pandas=True)


def drawn(columns, risk, seed=0):
    random = np.random.default_rng(seed)
    customers = random.integers(2**64, size=len(risk), dtype=np.uint64)
    return Examples(pa.table(columns), random.random(len(risk)) < risk, customers)


def subscribers(rows, seed=0):
    """Return examples and their true risk, which ignores `colour` and `noise`."""
    random = np.random.default_rng([seed, 1])
    tenure = random.integers(0, 72, rows).astype(float)
    plan = random.choice(["Monthly", "One year", "Two year"], rows)
    spend = np.where(random.random(rows) < 0.1, np.nan, random.gamma(4, 20, rows).round(2))
    risk = expit(-2.5 + 2.5 * (tenure < 12) + 1.5 * (plan == "Monthly") + 2 * np.isnan(spend))
    columns = {
        "tenure": number(tenure),
        "plan": category(plan),
        "spend": number(spend),
        "colour": category(random.choice(["red", "blue"], rows)),
        "noise": number(random.normal(size=rows)),
    }
    return drawn(columns, risk, seed), risk


def customer(**changes):
    """One subscriber at low risk, but for the changes."""
    values = {"tenure": 50, "plan": "Two year", "spend": 80, "colour": "red", "noise": 0} | changes
    kinds = {"plan": category, "colour": category}
    return pa.table({name: kinds.get(name, number)([value]) for name, value in values.items()})


@cache
def fitted(network):
    def build(folder):
        model = fit(subscribers(2000)[0], ModelSettings(network=network))
        (folder / "model").write_bytes(pickle.dumps(model))

    return pickle.loads((built_once(f"{network}-network", build) / "model").read_bytes())
