"""Check the first reason of the riskiest tenth of test rows against sampled Shapley values."""

import argparse

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import logit

from churn.model.fitted import Model
from churn.model.fitting import fit
from churn.settings.model import ModelSettings
from public_data import conclude, folds, load
from timing import print_row

ORDERS = 256
MIN_AGREEMENT = 0.95


def shapley_values(
    model: Model, customer: pa.Table, others: pa.Table, random: np.random.Generator
) -> dict[str, NDArray[np.float64]]:
    """Turn other customers into this one, a feature at a time, and average each feature's step."""
    names = model.feature_names
    turns = np.argsort(random.random((ORDERS, len(names))), axis=1)
    pool = pa.concat_tables([customer, others.take(random.integers(len(others), size=ORDERS))])
    turned = turns[:, None, :] < np.arange(len(names) + 1)[:, None]
    donors = np.where(turned, 0, np.arange(1, ORDERS + 1)[:, None, None])
    mixed = pa.table(
        {name: pool[name].take(donors[..., i].ravel()) for i, name in enumerate(names)}
    )
    paths = model.predict(mixed).astype(np.float64).reshape(ORDERS, -1).clip(1e-7, 1 - 1e-7)
    return {
        scale: np.take_along_axis(np.diff(values), turns, axis=1).mean(axis=0)
        for scale, values in (("log-odds", logit(paths)), ("probability", paths))
    }


def agreements(train: pa.Table, test: pa.Table, model: Model) -> list[list[bool]]:
    """For each risky customer and each scale, is the first reason among the top two features?"""
    random = np.random.default_rng(0)
    probability, reasons = model.score(test)
    texts = model.reason_texts({name: str(i) for i, name in enumerate(model.feature_names)})
    found = []
    for row in np.argsort(-probability)[: len(test) // 10]:
        first = int(texts[reasons[row, 0]].split()[0]) if reasons[row, 0] >= 0 else None
        by_scale = shapley_values(model, test.slice(row, 1), train, random)
        found.append([first in np.argsort(-values)[:2] for values in by_scale.values()])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["telco", "bank", "bigml"])
    print_row("Data", "Customers", "Agreement in log-odds", "Agreement in probability", header=True)
    targets = {}
    for name in parser.parse_args().names:
        found = []
        for train, test in folds(load(name)):
            found += agreements(train.features, test.features, fit(train, ModelSettings()))
        shares = np.mean(found, axis=0)
        print_row(name, len(found), *(f"{share:.1%}" for share in shares))
        targets[f"at least {MIN_AGREEMENT:.0%} on {name}"] = shares.min() >= MIN_AGREEMENT
    conclude(targets)


if __name__ == "__main__":
    main()
