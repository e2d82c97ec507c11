"""The customers of the newest snapshot: those whom a promoted model would score next."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.features.feature_set import FeatureSet
from churn.outcomes.history import Leavers
from churn.settings.contract import CHURNED, FAULT, Contract
from churn.snapshots.files import read_snapshot


@dataclass(frozen=True)
class CurrentCustomers:
    as_of: date
    snapshots: Mapping[date, Path]
    # The dates whose extracts passed the nightly gate. The others were imported.
    published: Collection[date] = ()
    left: Leavers | None = None

    def features(self, feature_set: FeatureSet) -> Iterator[pa.Table]:
        """Yield batches of their features. The rows are the same for every feature set."""
        contract, built = feature_set.contract, feature_set.as_of(self.as_of, self.snapshots)
        return map(built.build, self._rows(contract, contract.features))

    def values(self, contract: Contract, name: str) -> NDArray[np.float64]:
        """Return a column of numbers, with zero for a blank."""
        parts = [rows[name].fill_null(0).to_numpy() for rows in self._rows(contract, [name])]
        return np.concatenate(parts)

    def _rows(self, contract: Contract, names: Collection[str]) -> Iterator[pa.Table]:
        for rows in read_snapshot(self.snapshots[self.as_of], contract, names):
            rows = rows.filter(rows[FAULT].is_null())
            if CHURNED in rows.column_names:
                rows = rows.filter(pc.invert(rows[CHURNED].fill_null(False)))
            yield rows.filter(~self.left.among(rows[contract.id])) if self.left else rows
