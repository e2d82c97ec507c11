"""One mature date's customers, with what became of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.extracts.contract import CHURNED, Contract
from churn.extracts.features import select_features
from churn.extracts.repeats import usable_rows
from churn.model.examples import Examples, hash_customers
from churn.outcomes.changes import Change, ChangeFeatures
from churn.outcomes.history import History, Keep
from churn.outcomes.ids import Ids, hash_ids
from churn.outcomes.snapshots import count_rows, read_ids, read_snapshot

# Of training rows, so that the model learns what to do on a night with no earlier snapshot.
SHARE_WITHOUT_CHANGES = 0.05


@dataclass(frozen=True)
class Cohort:
    """Customers who could be scored on one date, and whether each left within the horizon."""

    as_of: date
    ids: Ids
    examples: Examples

    def with_changes(
        self, changes: Iterable[Change], history: History, contract: Contract, training: bool
    ) -> Examples:
        changes = list(changes)
        if not changes:
            return self.examples
        source = ChangeFeatures(changes, history.snapshots, contract, self.as_of, only=self.ids)
        features = source.add_to(self.examples.features, self.ids)
        if training:
            shown = _draw(self.ids, self.as_of, purpose=1) >= SHARE_WITHOUT_CHANGES
            for change in changes:
                place = features.column_names.index(change.name)
                column = pc.if_else(shown, features[place], None)
                features = features.set_column(place, change.name, column)
        return replace(self.examples, features=features)


def label_cohort(
    history: History, contract: Contract, as_of: date, most_rows: int, keep: Keep | None = None
) -> Cohort:
    """Label the date's eligible customers, or a sample of them drawn by id."""
    leaving = history.left_within_horizon(as_of)
    path, id = history.snapshots[as_of], str(contract.id)
    share = most_rows / max(count_rows(path), 1)
    sampled = [
        rows.filter(copies_of(rows[id], as_of, keep, share) > 0)
        for rows in read_snapshot(path, contract, contract.features)
    ]
    rows = usable_rows(pa.concat_tables(sampled).unify_dictionaries(), contract)
    if CHURNED in rows.column_names:
        rows = rows.filter(pc.invert(rows[CHURNED].fill_null(False)))
    rows = rows.filter(~history.already_left(as_of).among(rows[id]))
    rows = rows.sort_by(id)
    rows = rows.take(np.repeat(np.arange(len(rows)), copies_of(rows[id], as_of, keep, share)))
    features = select_features(rows, contract, as_of)
    return Cohort(
        as_of, rows[id], Examples(features, leaving.among(rows[id]), hash_customers(rows[id]))
    )


def copies_of(ids: Ids, as_of: date, keep: Keep | None, share: float = 1) -> NDArray[np.int32]:
    """Round each row's weight at random. In a sample, a heavy row is drawn more, not repeated."""
    expected = min(share, 1) * (keep(as_of, ids) if keep else 1)
    return np.ceil(expected - _draw(ids, as_of, purpose=0)).clip(min=0).astype(np.int32)


def require_matching_ids(history: History, as_of: date) -> None:
    """Refuse events whose ids are spelt otherwise than the extract's: those leavers would stay."""
    leaving = history.ids_leaving_after(as_of).unique()
    loose = _loosely(leaving)
    similar = pa.chunked_array(
        [ids.filter(pc.is_in(_loosely(ids), loose)) for ids in read_ids(history.snapshots[as_of])],
        pa.string(),
    )
    matched = similar.filter(pc.is_in(similar, leaving))
    # An id also spelt rightly is no loss: the kept copy may hold an earlier, wrong export.
    exact = len(_loosely(matched).unique())
    misspelt = len(_loosely(similar).unique()) - exact
    if misspelt > max(2, 0.02 * exact):
        raise ChurnError(
            f"{misspelt:,} customers who left after {as_of} have an id in the churn events that "
            "differs from the extract's in its leading zeros or its letter case.",
            "Export the ids as text, spelt the same way in both.",
        )
    if len(leaving) and not exact:
        raise ChurnError(
            f"None of the {len(leaving):,} customers who left after {as_of} is in that day's "
            "extract.",
            "Check that id under [outcomes] in churn.toml names the column with the same ids, and "
            "that past extracts still hold the customers who have left since.",
        )


def leave_out(contract: Contract, reasons: dict[str, str]) -> Contract:
    left_out = {
        name: contract.columns[name].model_copy(update={"left_out": reason, "keep": False})
        for name, reason in reasons.items()
    }
    return contract.model_copy(update={"columns": contract.columns | left_out})


def _loosely(ids: Ids) -> Ids:
    return pc.utf8_ltrim(pc.utf8_lower(ids), "0")


def _draw(ids: Ids, as_of: date, purpose: int) -> NDArray[np.float64]:
    """Give each id a number in [0, 1) that is the same in every run, and new for each date."""
    random = np.random.default_rng([as_of.toordinal(), purpose])
    odd = random.integers(2**64, dtype=np.uint64) | np.uint64(1)
    return np.asarray(hash_ids(ids) * odd / 2.0**64, np.float64)
