"""Made-up rows on which a saved model shows that it still gives the same answers."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROWS = 32
# A rarer value could point to a customer.
MIN_CUSTOMERS = 20


def synthetic_rows(features: pa.Table) -> dict[str, Any]:
    """Draw each column on its own from its summary, so that no row is any customer's."""
    random = np.random.default_rng(0)
    columns: dict[str, Any] = {}
    for name in features.column_names:
        column = features[name]
        if pa.types.is_dictionary(column.type):
            counts = pc.value_counts(column.cast(pa.string()))
            common = counts.field("values").filter(
                pc.greater_equal(counts.field("counts"), MIN_CUSTOMERS)
            )
            choices = [*common.to_pylist(), "(never seen)"]
            values = [choices[index] for index in random.integers(len(choices), size=ROWS)]
            columns[name] = {"type": "category", "values": [*values, None]}
        else:
            is_common = len(column) - column.null_count >= MIN_CUSTOMERS
            low, high = pc.quantile(column, [0.05, 0.95]).to_pylist() if is_common else (0, 1)
            values = random.uniform(low, high, ROWS).tolist()
            columns[name] = {"type": "number", "values": [*values, None]}
    return columns


def sample_table(columns: dict[str, Any]) -> pa.Table:
    return pa.table(
        {
            name: pa.array(column["values"], pa.float64())
            if column["type"] == "number"
            else pa.array(column["values"], pa.string()).dictionary_encode()
            for name, column in columns.items()
        }
    )
