"""Who the customers were on past dates. Cohorts are drawn from this, wherever it comes from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from churn.settings.contract import Contract
from churn.snapshots.files import count_rows, read_ids, read_snapshot


class Population(Protocol):
    def dates(self) -> Iterable[date]: ...

    def size(self, as_of: date) -> int: ...

    def ids(self, as_of: date) -> Iterator[pa.Array]: ...

    def rows(self, as_of: date, contract: Contract) -> Iterator[pa.Table]:
        """Yield the id, the contract's features and FAULT, as known on that date."""


@dataclass(frozen=True)
class SnapshotPopulation:
    snapshots: Mapping[date, Path]

    def dates(self) -> Iterable[date]:
        return self.snapshots.keys()

    def size(self, as_of: date) -> int:
        return count_rows(self.snapshots[as_of])

    def ids(self, as_of: date) -> Iterator[pa.Array]:
        return read_ids(self.snapshots[as_of])

    def rows(self, as_of: date, contract: Contract) -> Iterator[pa.Table]:
        return read_snapshot(self.snapshots[as_of], contract, contract.features)
