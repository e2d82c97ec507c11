"""The public data sets, read as `churn init` and `churn train` read them, and their five folds."""

import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold

from churn.drafting.contract import draft_contract
from churn.extracts.file_source import FileSource
from churn.extracts.reader import read_table
from churn.features.feature_set import FeatureSet
from churn.model.examples import Examples, labelled_examples
from churn.model.fitting import fit
from churn.model.metrics import measure
from churn.settings.model import ModelSettings
from timing import DATA


def data_sets() -> dict[str, dict]:
    manifest = DATA / "datasets.toml"
    if not manifest.exists():
        raise SystemExit(f"{manifest} is absent. Set CHURN_TEST_DATA to the public data's folder.")
    return tomllib.loads(manifest.read_text())


def load(name: str, value_map: dict[str, str] | None = None) -> Examples:
    """Read one data set with its drafted contract. `value_map` applies to every category."""
    spec = data_sets()[name]
    source = FileSource(DATA / spec["file"])
    contract = draft_contract(
        source,
        id=spec.get("id"),
        label=spec["label"],
        positive=spec["positive"],
        ignore=spec.get("ignore", ()),
    ).contract
    mapped = {
        name: column.model_copy(update={"map": value_map})
        for name, column in contract.columns.items()
        if value_map and column.type == "category"
    }
    contract = contract.model_copy(update={"columns": contract.columns | mapped})
    rows = read_table(source, contract, need_id=False, need_label=True)
    return labelled_examples(rows, FeatureSet(contract), as_of=None)


def folds(examples: Examples) -> Iterator[tuple[Examples, Examples]]:
    """Yield the training and test rows of the folds on which the rivals were measured."""
    splitter = StratifiedKFold(5, shuffle=True, random_state=0)
    for _, test_rows in splitter.split(examples.churned, examples.churned):
        tested: NDArray[np.bool_] = np.isin(np.arange(len(examples)), test_rows)
        yield examples.where(~tested), examples.where(tested)


@dataclass(frozen=True)
class Result:
    """Means over the five folds."""

    auc: float
    log_loss: float
    accuracy: float
    f1: float
    cpu_seconds: float


def cross_validate(examples: Examples, settings: ModelSettings) -> Result:
    by_fold = []
    for train, test in folds(examples):
        start = time.process_time()
        model = fit(train, settings)
        seconds = time.process_time() - start
        probability = model.predict(test.features)
        metrics = measure(test.churned, probability.astype(np.float64))
        f1 = f1_score(test.churned, probability >= 0.5)
        by_fold.append((metrics.auc, metrics.log_loss, metrics.accuracy, f1, seconds))
    return Result(*np.mean(by_fold, axis=0))


def conclude(targets: dict[str, bool]) -> None:
    """Say which targets are met, and exit with status 1 if any is not."""
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    raise SystemExit(not all(targets.values()))
