"""What a champion remembers of its training data, and what it makes of a new training set.

It uses only what every version has stored, so a model of any release is a yardstick.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churn.metrics import Probabilities
from churn.model.encoder import NumberBins
from churn.model.examples import Examples
from churn.model.fitted import Model
from churn.model.metrics import Metrics
from churn.model.versions import REFERENCE_FILE, Role, Version
from churn.training.comparability import is_read_differently
from churn.training.training_set import TrainingSet
from churn.validation.profile import TrainingReference

# Shares and rates are steady well before this.
MAX_ROWS = 100_000
# Of the rows. With fewer distinct ones, a row's content doesn't tell whose it is.
MIN_DISTINCT = 0.8


@dataclass(frozen=True)
class ChampionView:
    version: Version
    training_set: TrainingSet

    @cached_property
    def reference(self) -> TrainingReference:
        return TrainingReference.model_validate_json(self.version.attachment(REFERENCE_FILE))

    @cached_property
    def trained_on(self) -> NDArray[np.bool_]:
        """The outcomes that it learned from, in no customer's order."""
        rows, stayers = (
            next(iter(profile.values())).rows
            for profile in (self.reference.everyone, self.reference.stayers)
        )
        return np.arange(rows) >= stayers

    def recorded(self, model: str) -> Metrics:
        """Return how its twin ("challenger") or its "baseline" did when it was judged."""
        return Metrics(**self.version.manifest.metrics["metrics"][model])

    @cached_property
    def same_question(self) -> bool:
        """Whether the new labels mean what its own did, so that their rates can be compared."""
        then, now = self.version.record, self.training_set.record
        if then or now:
            return bool(then and now and then.horizon_days == now.horizon_days)
        old, new = self.version.features.contract, self.training_set.features.contract
        return (old.label, old.positive) == (new.label, new.positive)

    @cached_property
    def lacking(self) -> list[str]:
        """Its features that the new data doesn't have, or reads in another way."""
        old, new = self.version.features.contract, self.training_set.features.contract
        given = self.training_set.split.judged.features.column_names
        return [
            name
            for name in self.version.manifest.feature_names
            if name not in given or (name in old.features and is_read_differently(name, old, new))
        ]

    @cached_property
    def newest(self) -> Examples:
        return self.training_set.newest.sample(MAX_ROWS)

    @cached_property
    def on_newest(self) -> Probabilities:
        return predict_without(self.lacking, self.version.model, self.newest.features)

    @cached_property
    def twin_on_judged(self) -> Probabilities:
        judged = self.training_set.split.judged
        return predict_without(self.lacking, self.version.load_twin(), judged.features)

    def known_ids(self) -> NDArray[np.bool_] | None:
        """Mark the table's customers that it was fitted on. None if ids can't tell."""
        table, old = self.training_set.split.served, self.version.features.contract
        if not table.has_ids or old.id != self.training_set.features.contract.id:
            return None
        return self.version.recognises(table.customers, "served", "id")

    def known_rows(self, role: Role = "served") -> NDArray[np.bool_]:
        """Mark the table's rows that it was fitted on just as they are, labels and ids aside."""
        hashes = self._content_hashes
        found = None if hashes is None else self.version.recognises(hashes, role, "content")
        return np.zeros(len(self.training_set.split.served), np.bool_) if found is None else found

    @cached_property
    def _content_hashes(self) -> NDArray[np.uint64] | None:
        if self.lacking:
            return None
        hashes = self.version.keys_of(self.training_set.split.served)["content"]
        return hashes if len(np.unique(hashes)) >= MIN_DISTINCT * len(hashes) else None


def predict_without(names: Collection[str], model: Model, features: pa.Table) -> Probabilities:
    """Predict with these features blank, whether or not the rows have them."""
    columns = {}
    for feature in model.description.encoder.features:
        is_number = isinstance(feature, NumberBins)
        kind = pa.float64() if is_number else pa.dictionary(pa.int32(), pa.string())
        is_blank = feature.name in names
        columns[feature.name] = (
            pa.nulls(len(features), kind) if is_blank else features[feature.name]
        )
    return model.predict(pa.table(columns)).astype(np.float64)
