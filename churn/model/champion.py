"""A trained model, ready to score today's files."""

from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from churn.database import registry
from churn.errors import ChurnError
from churn.extracts.cells import NULL_WORDS
from churn.features.feature_set import DateFeatures, FeatureSet
from churn.model.fitted import Model
from churn.model.versions import REFERENCE_FILE, Version, load_version
from churn.project import Project
from churn.settings.contract import Contract
from churn.steps import step
from churn.text import match_key
from churn.validation.profile import Profile, TrainingReference

REASON_COLUMNS = ("reason_1", "reason_2", "reason_3")


@dataclass(frozen=True)
class Predictor:
    """A network, its features as files spell them today, and a profile of its training data."""

    model: Model
    features: FeatureSet
    reference: TrainingReference

    @property
    def reason_texts(self) -> list[str]:
        return self.model.reason_texts(self.features.captions, self.features.blank_wordings)

    def score(
        self, features: DateFeatures, rows: pa.Table, eligible: pa.Array
    ) -> tuple[dict[str, pa.Array], Profile]:
        """Return a batch's probabilities and reason codes, and the profile of its eligible rows."""
        built = features.build(rows)
        probability, codes = self.model.score(built)
        scores = {"churn_probability": pa.array(probability)}
        for place, name in enumerate(REASON_COLUMNS):
            scores[name] = pa.array(codes[:, place], mask=codes[:, place] < 0)
        return scores, self.reference.measure(built.filter(eligible))


@dataclass(frozen=True)
class Champion(Predictor):
    version: Version

    @classmethod
    def of(cls, version: Version, today: Contract) -> Self:
        reference = TrainingReference.model_validate_json(version.attachment(REFERENCE_FILE))
        contract = _reading_contract(version.features.contract, today, reference)
        return cls(version.model, replace(version.features, contract=contract), reference, version)


@step("Look for a model", retry=True)
def has_champion(project: Project) -> bool:
    return registry.champion(project.database) is not None


@step("Load the champion", retry=True)
def load_champion(project: Project) -> Champion:
    if (entry := registry.champion(project.database)) is None:
        raise ChurnError(
            f"There is no model to score with: none has been promoted in {project.database}.",
            "Run churn train first.",
        )
    version = load_version(project.models, entry.version, entry.checksum)
    return Champion.of(version, project.settings.contract)


def _reading_contract(trained: Contract, today: Contract, reference: TrainingReference) -> Contract:
    """Combine the model's features and their meaning with churn.toml's spellings of today."""
    unused = {"left_out": "the champion doesn't use it", "keep": False}
    columns = {name: column.model_copy(update=unused) for name, column in today.columns.items()}
    for name, learnt in trained.features.items():
        now = today.columns.get(name, learnt)
        known = reference.scales[name].places
        # A new spelling may be mapped at once. Merging known categories has to wait for training.
        respelt = {old: new for old, new in now.map.items() if match_key(old) not in known}
        mapping = {old: learnt.map.get(new, new) for old, new in respelt.items()} | learnt.map
        # Models of earlier releases may have learnt \N as a category.
        mapping = {word: word for word in NULL_WORDS if match_key(word) in known} | mapping
        meaning = {"type": learnt.type, "map": mapping, "placeholders": learnt.placeholders}
        columns[name] = now.model_copy(update=meaning | {"left_out": None})
    return today.with_columns(columns)
