"""Fits several models: in this process, or each in a process of its own.

Training needs TensorFlow on one thread and deterministic, and those settings hold for a whole
process. A notebook's process is the user's, so the Python API trains outside it.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass

from churn.errors import ChurnError
from churn.model.examples import Examples
from churn.model.fitted import Model
from churn.settings.model import ModelSettings


@dataclass(frozen=True)
class Recipe:
    """All that decides one model."""

    examples: Examples
    # None asks for the logistic baseline.
    settings: ModelSettings | None
    # The outcomes that set its level, the newest period first.
    recent: Sequence[Examples] = ()


Fitter = Callable[[Sequence[Recipe]], list[Model]]


def fit_here(recipes: Sequence[Recipe]) -> list[Model]:
    # Late, because importing TensorFlow takes seconds.
    from churn.model.fitting import fit, fit_baseline_network

    return [
        fit(each.examples, each.settings, each.recent)
        if each.settings
        else fit_baseline_network(each.examples, each.recent)
        for each in recipes
    ]


def fit_in_subprocesses(recipes: Sequence[Recipe]) -> list[Model]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_fit_in_subprocess, recipes))


def _fit_in_subprocess(recipe: Recipe) -> Model:
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps(recipe),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace")[-2000:]
        raise RuntimeError(f"Training ended with status {done.returncode}.\n{cause}")
    result: Model | ChurnError = pickle.loads(done.stdout)
    if isinstance(result, ChurnError):
        raise result
    return result


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        try:
            answer: Model | ChurnError = fit_here([pickle.load(sys.stdin.buffer)])[0]
        except ChurnError as error:
            answer = error
    pickle.dump(answer, sys.stdout.buffer)
