"""The champion at work on a night's batches."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

from churn.database import registry
from churn.errors import ChurnError
from churn.extracts.contract import CHURNED, Contract
from churn.extracts.features import select_features
from churn.extracts.text import fold
from churn.model.versions import Version, load_version
from churn.nightly.carrying import carry_along
from churn.outcomes.changes import ChangeFeatures, with_change_columns
from churn.outcomes.history import Leavers
from churn.outcomes.record import changes_of, record_of
from churn.project import Project
from churn.validation.accounts import LEFT
from churn.validation.profile import Profile, Reference

# What the weekly job stores with each version.
REFERENCE_FILE = "reference.json"
CONTENT_FILE = "content.json"

REASON_COLUMNS = ("reason_1", "reason_2", "reason_3")


class Champion:
    """A loaded version, with the contract under which today's files are read for it."""

    def __init__(self, version: Version, today: Contract) -> None:
        self.version = version
        self.reference = Reference.model_validate_json(version.attachment(REFERENCE_FILE))
        self.record = record_of(version)
        contract = _reading_contract(version.contract, today, self.reference)
        self.contract = with_change_columns(contract, changes_of(version))

    def changes(
        self, snapshots: Mapping[date, Path], as_of: date, only: pa.Array | None = None
    ) -> ChangeFeatures:
        return ChangeFeatures(changes_of(self.version), snapshots, self.contract, as_of, only)

    def features(self, rows: pa.Table, as_of: date | None) -> pa.Table:
        return select_features(rows, self.contract, as_of)

    @property
    def reason_texts(self) -> list[str]:
        return self.version.model.reason_texts(self.contract.captions)


@dataclass(frozen=True)
class NightScorer:
    champion: Champion
    as_of: date
    changes: ChangeFeatures
    leavers: Leavers | None
    carried: Mapping[str, str]

    def excuses(self, rows: pa.Table) -> dict[str, pa.Array]:
        left = np.zeros(len(rows), np.bool_)
        if CHURNED in rows.column_names:
            left |= rows[CHURNED].fill_null(False).to_numpy()
        if self.leavers:
            left |= self.leavers.among(rows[self.champion.contract.id])
        return {LEFT: pa.array(left)} if left.any() else {}

    def score(self, rows: pa.Table, eligible: pa.Array) -> tuple[Mapping[str, pa.Array], Profile]:
        features = self.champion.features(rows, self.as_of)
        features = self.changes.add_to(features, rows[self.champion.contract.id])
        probability, codes = self.champion.version.model.score(features)
        scores = {"churn_probability": pa.array(probability)}
        for place, name in enumerate(REASON_COLUMNS):
            scores[name] = pa.array(codes[:, place], mask=codes[:, place] < 0)
        scores |= carry_along(rows, self.carried)
        return scores, self.champion.reference.measure(features.filter(eligible))


def find_champion(project: Project) -> Champion | None:
    entry = registry.champion(project.database)
    if entry is None:
        return None
    version = load_version(project.models, entry.version, entry.checksum)
    return Champion(version, project.settings.contract)


def require_champion(project: Project) -> Champion:
    if champion := find_champion(project):
        return champion
    raise ChurnError(
        f"There is no model to score with: none has been promoted in {project.database}.",
        "Run churn train first.",
    )


def _reading_contract(trained: Contract, today: Contract, reference: Reference) -> Contract:
    """The model fixes its features and their meaning; churn.toml says how they are spelt today."""
    unused = {"left_out": "the champion doesn't use it", "keep": False}
    columns = {name: column.model_copy(update=unused) for name, column in today.columns.items()}
    for name, learnt in trained.features.items():
        now = today.columns.get(name, learnt)
        known = reference.scales[name].places
        # A new spelling may be mapped at once. Merging known categories has to wait for training.
        respelt = {old: new for old, new in now.map.items() if fold(old) not in known}
        mapping = {old: learnt.map.get(new, new) for old, new in respelt.items()} | learnt.map
        meaning = {"type": learnt.type, "map": mapping, "left_out": None}
        columns[name] = now.model_copy(update=meaning)
    return today.model_copy(update={"columns": columns})
