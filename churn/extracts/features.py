"""The model's view of typed rows."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.contract import Contract


def select_features(rows: pa.Table, contract: Contract, as_of: date | None) -> pa.Table:
    """Return the feature columns, with each date as the number of days before the as-of date."""
    features = {}
    for name, column in contract.features.items():
        if column.type != "date":
            features[name] = rows[name]
        elif as_of is None:
            raise ChurnError(
                f'The date column "{name}" needs the as-of date of this data.',
                f"Give it with --as-of, or add left_out under [columns.{name}] in churn.toml.",
            )
        else:
            features[name] = pc.days_between(rows[name], pa.scalar(as_of)).cast(pa.float64())
    return pa.table(features)
