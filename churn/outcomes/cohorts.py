"""One mature date's customers, with what became of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.extracts.id_index import Ids, Mask, hash_ids
from churn.extracts.repeats import usable_rows
from churn.features.feature_set import FeatureSet
from churn.model.examples import Examples, hash_customers
from churn.outcomes.history import History, RowWeights
from churn.settings.contract import CHURNED, Contract

# Of training rows, so that the model learns what to do on a night with no earlier snapshot.
SHARE_WITHOUT_CHANGES = 0.05


@dataclass(frozen=True)
class Cohort:
    """Customers who could be scored on one date, and whether each left within the horizon."""

    as_of: date
    ids: Ids
    rows: pa.Table
    churned: Mask

    def examples(self, features: FeatureSet, snapshots: Mapping[date, Path]) -> Examples:
        built = features.as_of(self.as_of, snapshots, only=self.ids).build(self.rows)
        return Examples(built, self.churned, hash_customers(self.ids))

    def training_examples(self, features: FeatureSet, snapshots: Mapping[date, Path]) -> Examples:
        """Return the examples, with the change features of a few rows hidden."""
        examples = self.examples(features, snapshots)
        built, shown = examples.features, _draw(self.ids, self.as_of, 1) >= SHARE_WITHOUT_CHANGES
        for name in (change.name for change in features.changes):
            place = built.column_names.index(name)
            built = built.set_column(place, name, pc.if_else(shown, built[place], None))
        return replace(examples, features=built)


def label_cohort(
    history: History,
    contract: Contract,
    as_of: date,
    max_rows: int,
    row_weights: RowWeights | None = None,
) -> Cohort:
    """Label the date's eligible customers, or a sample of them drawn by id."""
    leaving = history.left_within_horizon(as_of)
    id = str(contract.id)
    share = max_rows / max(history.population.size(as_of), 1)
    sampled = [
        rows.filter(copies_of(rows[id], as_of, row_weights, share) > 0)
        for rows in history.population.rows(as_of, contract)
    ]
    rows = usable_rows(pa.concat_tables(sampled).unify_dictionaries(), contract)
    if CHURNED in rows.column_names:
        rows = rows.filter(pc.invert(rows[CHURNED].fill_null(False)))
    rows = rows.filter(~history.already_left(as_of).among(rows[id]))
    rows = rows.sort_by(id)
    rows = rows.take(
        np.repeat(np.arange(len(rows)), copies_of(rows[id], as_of, row_weights, share))
    )
    return Cohort(as_of, rows[id], rows, leaving.among(rows[id]))


def copies_of(
    ids: Ids, as_of: date, row_weights: RowWeights | None, share: float = 1
) -> NDArray[np.int32]:
    """Return how often each row is used: its weight times the share, rounded at random."""
    expected = min(share, 1) * (row_weights(as_of, ids) if row_weights else 1)
    return np.ceil(expected - _draw(ids, as_of, purpose=0)).clip(min=0).astype(np.int32)


def _draw(ids: Ids, as_of: date, purpose: int) -> NDArray[np.float64]:
    """Give each id a number in [0, 1) that is the same in every run, and new for each date."""
    random = np.random.default_rng([as_of.toordinal(), purpose])
    odd = random.integers(2**64, dtype=np.uint64) | np.uint64(1)
    return np.asarray(hash_ids(ids) * odd / 2.0**64, np.float64)
