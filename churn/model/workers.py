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
from functools import partial

from churn.errors import ChurnError
from churn.model.examples import Examples
from churn.model.fitted import Model
from churn.settings.model import ModelSettings

Fitter = Callable[[Sequence[Examples], ModelSettings], list[Model]]


def fit_here(example_sets: Sequence[Examples], settings: ModelSettings) -> list[Model]:
    # Late, because importing TensorFlow takes seconds.
    from churn.model.fitting import fit

    return [fit(examples, settings) for examples in example_sets]


def fit_in_subprocesses(example_sets: Sequence[Examples], settings: ModelSettings) -> list[Model]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(partial(_fit_in_subprocess, settings=settings), example_sets))


def _fit_in_subprocess(examples: Examples, settings: ModelSettings) -> Model:
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((examples, settings)),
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
            examples, settings = pickle.load(sys.stdin.buffer)
            answer: Model | ChurnError = fit_here([examples], settings)[0]
        except ChurnError as error:
            answer = error
    pickle.dump(answer, sys.stdout.buffer)
