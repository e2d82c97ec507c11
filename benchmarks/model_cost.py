"""Time fitting and scoring on Telco's rows, resampled. The copies say nothing about accuracy."""

import argparse
import resource
import statistics
import time

import numpy as np
import pyarrow as pa

from churn.model.examples import Examples
from churn.model.fitting import fit
from churn.settings.model import ModelSettings
from public_data import load

BATCH_ROWS = 65_536


def enlarged(real: Examples, rows: int) -> Examples:
    """Jitter the numbers that have many values, so that rows do not repeat."""
    random = np.random.default_rng(0)
    chosen = random.integers(len(real), size=rows)
    columns = {}
    for name, column in zip(real.features.column_names, real.features.columns, strict=True):
        columns[name] = column.take(chosen)
        if pa.types.is_floating(column.type) and len(column.unique()) > 100:
            jittered = columns[name].to_numpy() * random.normal(1, 0.02, rows)
            columns[name] = pa.array(jittered.round(2), from_pandas=True)
    customers = random.integers(2**64, size=rows, dtype=np.uint64)
    return Examples(pa.table(columns), real.churned[chosen], customers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="telco")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    examples = enlarged(load(arguments.data), arguments.rows)

    start = time.process_time()
    model = fit(
        examples,
        ModelSettings(),
        lambda step: print(f"{time.process_time() - start:4.0f} s  {step}"),
    )
    print(f"Fit: {time.process_time() - start:.0f} CPU seconds")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")

    seconds = []
    for _ in range(5):
        start = time.process_time()
        for at in range(0, len(examples), BATCH_ROWS):
            model.score(examples.features.slice(at, BATCH_ROWS))
        seconds.append((time.process_time() - start) * 1e6 / len(examples))
    print(f"Score with reasons: {statistics.median(seconds):.2f} CPU seconds for a million rows")


if __name__ == "__main__":
    main()
