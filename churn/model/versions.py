"""A model version: one folder, written once and checked at every load."""

import json
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from churn.errors import ChurnError
from churn.features.changes import Change
from churn.features.feature_set import FeatureSet
from churn.files import make_private_folder, move_into_place, sha256_of
from churn.model.examples import Examples, Split
from churn.model.fitted import Model
from churn.model.membership import Sketch, membership_keys
from churn.model.record import TrainingRecord
from churn.model.samples import sample_table, synthetic_rows
from churn.settings.contract import Contract
from churn.settings.model import ModelSettings

FORMAT = 2
MANIFEST = "manifest.json"
# The attachments: the gate's view of the training data, its content hash, and its dates.
REFERENCE_FILE, CONTENT_FILE, RECORD_FILE = "reference.json", "content.json", "outcomes.json"
UNFINISHED = ".unfinished-"
# Processors round float32 sums differently; a changed model moves probabilities far more.
TOLERANCE = 1e-4
LIBRARIES = (
    "churn-scoring",
    "keras",
    "numpy",
    "onnxruntime",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "tensorflow",
    "tensorflow-cpu",
)
USE_ANOTHER = (
    "Go back to the previous model with `churn rollback --model`, "
    "or choose one from `churn models` with `churn promote VERSION`."
)

Role = Literal["served", "twin"]


def require_finite(probability: NDArray[np.float64]) -> NDArray[np.float64]:
    if not np.isfinite(probability).all():
        raise ChurnError(
            "Training diverged: the model's probabilities are not numbers.",
            "Lower learning_rate under [model] in churn.toml, or return to the default settings.",
        )
    return probability


@dataclass(frozen=True)
class Manifest:
    """What a version says about itself."""

    format: int
    version: str
    created_at: str
    feature_names: list[str]
    contract: dict[str, Any]
    changes: list[dict[str, Any]]
    settings: dict[str, Any]
    metrics: dict[str, Any]
    libraries: dict[str, str]
    # The SHA-256 of every other file in the folder. The manifest's own is the version's checksum.
    files: dict[str, str]


@dataclass(frozen=True)
class Version:
    """A version whose files are intact and whose served model is loaded."""

    name: str
    model: Model
    features: FeatureSet
    folder: Path
    checksum: str
    manifest: Manifest

    @property
    def record(self) -> TrainingRecord | None:
        """The dates that it learned from, or None if it learned from a labelled table."""
        if f"attachments/{RECORD_FILE}" not in self.manifest.files:
            return None
        return TrainingRecord.model_validate_json(self.attachment(RECORD_FILE))

    def load_twin(self) -> Model:
        return _load_model(self.folder, "twin")

    def attachment(self, name: str) -> str:
        if f"attachments/{name}" not in self.manifest.files:
            raise ChurnError(f'Model {self.name} was saved without "{name}".', USE_ANOTHER)
        return (self.folder / "attachments" / name).read_bytes().decode()

    def fitted_on(self, examples: Examples, role: Role) -> NDArray[np.bool_]:
        """Mark the rows of customers that the served model, or the twin, may have learnt from."""
        found = (
            self.recognises(hashes, role, key) for key, hashes in self.keys_of(examples).items()
        )
        return next(marks for marks in found if marks is not None)

    def keys_of(self, examples: Examples) -> dict[str, NDArray[np.uint64]]:
        """Hash the rows in each way that it could recognise them by, best first."""
        return membership_keys(examples.select(self.manifest.feature_names), self.features.contract)

    def recognises(
        self, hashes: NDArray[np.uint64], role: Role, key: str
    ) -> NDArray[np.bool_] | None:
        """Mark the hashes that it may have been fitted on. None if it kept none of that kind."""
        with np.load(self.folder / "membership.npz") as sketches:
            if f"{role}_{key}" not in sketches:
                return None
            return Sketch(np.unpackbits(sketches[f"{role}_{key}"]).astype(np.bool_)).members(hashes)


def save_version(
    models: Path,
    version: str,
    *,
    served: Model,
    twin: Model,
    split: Split,
    features: FeatureSet,
    settings: ModelSettings,
    metrics: dict[str, Any],
    attachments: Mapping[str, str],
) -> str:
    """Write the version, whole or not at all, and return its checksum."""
    names = list(served.feature_names)
    rows = synthetic_rows(split.served.features.select(names))
    samples: dict[str, Any] = {"rows": rows}
    sketches: dict[str, Any] = {}
    with _new_folder(models, version) as folder:
        for role, model, examples in (("served", served, split.served), ("twin", twin, split.twin)):
            (folder / role).mkdir()
            model.save(folder / role)
            samples[role] = require_finite(_sample_predictions(model, rows)).tolist()
            for key, hashes in membership_keys(examples.select(names), features.contract).items():
                sketches[f"{role}_{key}"] = np.packbits(Sketch.of(hashes).bits)
        np.savez(folder / "membership.npz", **sketches)
        (folder / "samples.json").write_text(json.dumps(samples))
        (folder / "attachments").mkdir()
        for name, text in attachments.items():
            (folder / "attachments" / _plain_name(name)).write_bytes(text.encode())
        manifest = Manifest(
            format=FORMAT,
            version=version,
            created_at=datetime.now(UTC).isoformat(timespec="seconds"),
            feature_names=names,
            contract=features.contract.model_dump(mode="json"),
            changes=[change.model_dump() for change in features.changes],
            settings=settings.model_dump(mode="json"),
            metrics=metrics,
            libraries=_library_versions(),
            files={
                path.relative_to(folder).as_posix(): sha256_of(path)
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            },
        )
        (folder / MANIFEST).write_text(json.dumps(asdict(manifest), indent=2))
        return sha256_of(folder / MANIFEST)


def read_manifest(models: Path, version: str, checksum: str | None = None) -> Manifest:
    """Read a version's description, without loading a model."""
    folder = models / _plain_name(version)
    _check_file(folder, MANIFEST, checksum)
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored["format"] > FORMAT:
            raise ChurnError(
                f"Model {version} was saved by a newer release, in format {stored['format']}. "
                f"This release reads up to format {FORMAT}.",
                "Upgrade churn-scoring, or choose an older model with `churn promote VERSION`.",
            )
        return Manifest(**(_from_format_1(stored) if stored["format"] == 1 else stored))
    except (ValueError, KeyError, TypeError):
        raise _refusal(folder, MANIFEST, "damaged") from None


def load_version(models: Path, version: str, checksum: str | None = None) -> Version:
    """Check every file, load the served model, and make it reproduce its sample predictions."""
    manifest = read_manifest(models, version, checksum)
    folder = models / version
    for name, expected in manifest.files.items():
        _check_file(folder, name, expected)
    return Version(
        name=version,
        model=_load_model(folder, "served"),
        features=FeatureSet(
            Contract.model_validate(manifest.contract),
            tuple(map(Change.model_validate, manifest.changes)),
        ),
        folder=folder,
        checksum=sha256_of(folder / MANIFEST),
        manifest=manifest,
    )


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a manifest of format 1, which listed change features as left-out columns."""
    columns = stored["contract"]["columns"]
    derived = {n for n, c in columns.items() if c["left_out"] == "derived from snapshots"}
    stored["contract"]["columns"] = {n: c for n, c in columns.items() if n not in derived}
    names = (name for name in stored["feature_names"] if name in derived)
    parts = (name.removesuffix("-day change)").rpartition(" (") for name in names)
    return stored | {"changes": [{"column": name, "days": days} for name, _, days in parts]}


def _load_model(folder: Path, role: Role) -> Model:
    model = Model.load(folder / role)
    samples = json.loads((folder / "samples.json").read_bytes())
    gap = np.abs(_sample_predictions(model, samples["rows"]) - samples[role]).max()
    if not gap <= TOLERANCE:
        raise ChurnError(
            f"Model {folder.name} no longer reproduces its sample predictions: off by {gap:.2g}.",
            f"Install the library versions listed in {folder / MANIFEST}, or run `churn train`. "
            + USE_ANOTHER,
        )
    return model


def _sample_predictions(model: Model, rows: dict[str, Any]) -> NDArray[np.float64]:
    return model.predict(sample_table(rows)).astype(np.float64)


@contextmanager
def _new_folder(models: Path, version: str) -> Iterator[Path]:
    final = models / _plain_name(version)
    make_private_folder(models)
    # The lock dies with its holder, so whatever is unfinished under it was left by a killed run.
    with FileLock(models / ".lock", mode=0o600):
        for leftover in models.glob(f"{UNFINISHED}*"):
            shutil.rmtree(leftover)
        if final.exists():
            raise ChurnError(
                f"Model {version} already exists, and a version is never overwritten.",
                "Run `churn train` again.",
            )
        folder = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=models))
        try:
            yield folder
            move_into_place(folder, final)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _check_file(folder: Path, name: str, checksum: str | None) -> None:
    try:
        found = sha256_of(folder / name)
    except FileNotFoundError:
        raise _refusal(folder, name, "missing") from None
    except OSError as error:
        raise _refusal(folder, name, f"unreadable ({error.strerror})") from None
    if checksum is not None and found != checksum:
        raise _refusal(folder, name, "damaged")


def _refusal(folder: Path, name: str, state: str) -> ChurnError:
    return ChurnError(
        f"Model {folder.name} can't be used: {folder / name} is {state}.", USE_ANOTHER
    )


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise ChurnError(f"{name!r} can't name a model or its files.", "See `churn models`.")
    return name


def _library_versions() -> dict[str, str]:
    installed = {
        name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)
    }
    return {"python": platform.python_version(), **installed}
