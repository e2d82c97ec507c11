"""Show the training gate damaged tables and sound ones, and print the checks that each fails.

A champion learns from half of each public data set. Damage is planted in those same rows, and in
the other half, whose customers are all new. Simulated companies add tables of later dates.
"""

import argparse
import tempfile
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.demo.company import ID, LABEL, Company
from churn.drafting.contract import draft_contract
from churn.extracts.frame_source import FrameSource
from churn.extracts.reader import read_table
from churn.features.feature_set import FeatureSet
from churn.model.examples import labelled_examples, split_by_customer
from churn.model.versions import load_version
from churn.settings.contract import Column, Contract
from churn.settings.gate import GateSettings
from churn.settings.model import ModelSettings
from churn.training.challenger import fit_challenger, save_challenger
from churn.training.comparability import CurrentChampion
from churn.training.evaluation import importance_of
from churn.training.gate import check_against_champion
from churn.training.training_set import TrainingSet
from public_data import data_sets, load

QUICK = ModelSettings(network="plain", layers=(16,), epochs=20, batch_size=128, learning_rate=0.01)
START = date(2024, 1, 1)


def is_number(examples, name):
    return pa.types.is_floating(examples.features[name].type)


def training_set(examples):
    columns = {
        name: Column(type="number" if is_number(examples, name) else "category")
        for name in examples.features.column_names
    }
    contract = Contract(id="id" if examples.has_ids else None, label="left", columns=columns)
    return TrainingSet(split_by_customer(examples), FeatureSet(contract))


def train(examples, folder):
    given, models = training_set(examples), Path(tempfile.mkdtemp(dir=folder))
    save_challenger(fit_challenger(given, QUICK, CurrentChampion(), "v1"), given, QUICK, models)
    return load_version(models, "v1")


def with_columns(examples, columns):
    return replace(examples, features=pa.table(dict(columns_of(examples)) | columns))


def columns_of(examples):
    return zip(examples.features.column_names, examples.features.columns, strict=True)


def damaged(rows, leading, numbers):
    """Yield each kind of damage. Columns are given in the order of their importance."""
    luck, left, cells = np.random.default_rng(0).random(len(rows)), rows.churned, rows.features
    (first, second, *_), shifted = numbers, np.roll(np.arange(len(rows)), 1)
    yield "labels flipped", replace(rows, churned=~left)
    yield "labels shifted by a row", replace(rows, churned=left[shifted])
    yield "20% of labels flipped", replace(rows, churned=left ^ (luck < 0.2))
    yield "80% of leavers stay", replace(rows, churned=left & (luck > 0.8))
    yield "50% of leavers stay", replace(rows, churned=left & (luck > 0.5))
    yield "60% of leavers missing", rows.where(~left | (luck > 0.6))
    yield "75% of stayers missing", rows.where(left | (luck > 0.75))
    yield "numbers swapped", with_columns(rows, {first: cells[second], second: cells[first]})
    yield "number doubled", with_columns(rows, {first: pc.multiply(cells[first], 2)})
    yield "number in cents", with_columns(rows, {first: pc.multiply(cells[first], 100)})
    yield "40% zeros", with_columns(rows, {first: pc.if_else(luck < 0.4, 0.0, cells[first])})
    yield "column shifted by a row", with_columns(rows, {leading: cells[leading].take(shifted)})


def sound(rows, leading, numbers):
    dearer = pc.multiply(rows.features[numbers[0]], 1.2)
    yield "as it is", rows
    yield "a third of it", rows.where(np.random.default_rng(0).random(len(rows)) < 1 / 3)
    yield "a number 20% up", with_columns(rows, {numbers[0]: dearer})
    yield "a column left out", replace(rows, features=rows.features.drop_columns(leading))


def public_cases(name, folder):
    """Yield the champion, what a table is, whether it is damaged, and its rows."""
    everyone = load(name)
    everyone = replace(everyone, features=everyone.features.combine_chunks())
    is_old = (everyone.customers >> np.uint64(40)) % 2 == 0
    old, new = everyone.where(is_old), everyone.where(~is_old)
    champion = train(old, folder)
    importance = importance_of(champion.model, old)
    ranked = sorted(importance, key=importance.get, reverse=True)
    numbers = [column for column in ranked if is_number(old, column)]
    yield champion, "twice the customers", False, everyone
    for who, rows in (("same rows", old), ("new customers", new)):
        for is_damaged, cases in ((True, damaged), (False, sound)):
            for what, table in cases(rows, ranked[0], numbers):
                yield champion, f"{what}, {who}", is_damaged, table


def simulated_cases(customers, horizon, seed, folder):
    def table(company, days):
        source = FrameSource(company.labelled(START + timedelta(days), horizon))
        contract = draft_contract(source, id=ID, label=LABEL, positive="Yes").contract
        rows = read_table(source, contract, need_id=True, need_label=True)
        return labelled_examples(rows, FeatureSet(contract), None)

    steady, changed = (
        Company(customers, start=START, days=900, seed=seed, change_on=day, price_rise_effect=3)
        for day in (None, START + timedelta(horizon + 31))
    )
    champion = train(table(steady, 30), folder)
    for days in (37, 60, 60 + horizon, 400 + horizon):
        yield champion, f"{days - 30} days on", False, table(steady, days)
        yield champion, f"{days - 30} days on, changed behaviour", False, table(changed, days)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*data_sets(), "simulated"])
    tally = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder:
        names = parser.parse_args().names
        groups = {name: public_cases(name, folder) for name in names if name != "simulated"}
        if "simulated" in names:
            sizes = [(size, horizon) for size in (2000, 6000, 20_000) for horizon in (30, 90, 365)]
            for seed, (size, horizon) in enumerate(sizes):
                groups[f"{size} for {horizon} days"] = simulated_cases(size, horizon, seed, folder)
        for name, cases in groups.items():
            for champion, what, is_damaged, rows in cases:
                checks = check_against_champion(training_set(rows), champion, GateSettings())
                failed = [check.name for check in checks if check.outcome == "failed"]
                tally[is_damaged].append(bool(failed))
                verdict = "ok   " if bool(failed) == is_damaged else "WRONG"
                print(verdict, f"{name}: {what}:", ", ".join(failed) or "passed", flush=True)
    for is_damaged, refused in tally.items():
        print(f"{'Damaged' if is_damaged else 'Sound'}: {sum(refused)} of {len(refused)} refused")


if __name__ == "__main__":
    main()
