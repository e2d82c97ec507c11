"""Keeps a probability meaning "if we do nothing": controls stand in for the treated.

Dropping the contacted customers would be biased, since only those who stay long enough are
contacted. So everyone who was listed is dropped, and the controls who were selected beside them
are weighted up to take their place.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import compress

import numpy as np
import pyarrow as pa

from churn.database import call_lists
from churn.database.connection import Database
from churn.extracts.id_index import IdIndex, Ids, hash_ids
from churn.outcomes.history import History, Weights


@dataclass(frozen=True)
class ControlWeights:
    database: Database
    history: History
    cool_down_days: int
    # Each date is looked up once, so a contact recorded meanwhile can't split a date's rows.
    _known: dict[date, tuple[IdIndex, Weights]] = field(default_factory=dict)

    def __call__(self, as_of: date, ids: Ids) -> Weights:
        if as_of not in self._known:
            selected = self._weights(as_of)
            index = IdIndex(hash_ids(pa.array(list(selected), pa.string())))
            # The last place is where a customer who isn't found lands.
            self._known[as_of] = index, np.array([*selected.values(), 1], np.float32)
        index, weights = self._known[as_of]
        return weights[index.find_ids(ids)] if len(weights) > 1 else np.ones(len(ids), np.float32)

    @property
    def notes(self) -> list[str]:
        """What a run's summary should say about the dates that were asked for."""
        weighted = [day for day, (_, weights) in self._known.items() if len(weights) > 1]
        unaided = [day for day in self._known if day not in weighted and self._has_calls(day)]
        notes = []
        if weighted:
            notes.append(f"On {len(weighted)} dates, controls stand in for the listed customers.")
        if unaided:
            notes.append(
                f"Customers were contacted around {len(unaided)} dates that have no control group. "
                "Any who were saved then count as never having been at risk."
            )
        return notes

    def _period(self, as_of: date) -> tuple[date, date]:
        horizon = self.history.settings.horizon_days
        # An earlier call is taken to have worn off, and its cool-down is over too.
        return as_of - timedelta(max(horizon, self.cool_down_days)), as_of + timedelta(horizon)

    def _has_calls(self, as_of: date) -> bool:
        return call_lists.has_contacts(self.database, *self._period(as_of))

    def _weights(self, as_of: date) -> dict[str, float]:
        if not self._has_calls(as_of):
            return {}
        selected = call_lists.first_selections(self.database, *self._period(as_of))
        gone = self.history.already_left(as_of).among(pa.array(list(selected), pa.string()))
        # Earlier calls have already kept some customers, so the arms' sizes differ between the
        # two groups. Each group keeps its own total.
        groups: dict[bool, dict[str, bool]] = {False: {}, True: {}}
        for id, (day, is_control) in compress(selected.items(), ~gone):
            groups[day < as_of][id] = is_control
        weights: dict[str, float] = {}
        for group in groups.values():
            if controls := sum(group.values()):
                each = len(group) / controls
                weights |= {id: each * is_control for id, is_control in group.items()}
        return weights
