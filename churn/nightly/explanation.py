"""Works one customer's published score out again, from the run's snapshot and model."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from churn.database import customers, registry, runs
from churn.errors import ChurnError
from churn.jobs.past import snapshots_of
from churn.model.versions import load_version
from churn.nightly.champion import Champion
from churn.outcomes.snapshots import read_snapshot, unreadable_snapshot
from churn.project import Project

TOLERANCE = 1e-5
# Less than a one-percent change in the odds.
NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Explanation:
    history: list[tuple[date, float, int, str]]
    headline: str
    contributions: list[tuple[str, object, float, str]]
    warnings: list[str]


def explain_customer(project: Project, customer_id: str, as_of: date | None) -> Explanation:
    database = project.database
    history = customers.score_history(database, customer_id)
    published = {row[0]: row for row in history if as_of in (None, row[0])}
    why_not = customers.why_unscored(database, customer_id)
    if not published:
        raise ChurnError(
            f"{customer_id} has no published score{f' as of {as_of}' if as_of else ''}"
            + (f": in the live extract, {why_not}." if why_not else "."),
            "Give the id exactly as churn_scores spells it, leading zeros included.",
        )
    day, probability, rank, version = published[max(published)]
    checksums = {model.version: model.checksum for model in registry.registered_models(database)}
    champion = Champion(
        load_version(project.models, version, checksums[version]), project.settings.contract
    )
    features = _features(project, champion, customer_id, day)
    model, captions = champion.version.model, champion.contract.captions
    parts = zip(model.feature_names, model.contributions(features)[0].tolist(), strict=True)
    warnings = [f"In the live extract, {why_not}."] if why_not else []
    if abs((again := float(model.predict(features)[0])) - probability) > TOLERANCE:
        warnings.append(f"The kept data now gives {again:.4f}: a snapshot has been replaced since.")
    scored = runs.shown_runs(runs.published_runs(database))[day].rows_scored
    return Explanation(
        history,
        f"As of {day}, model {version} gave {customer_id} a probability of {probability:.1%}: "
        f"rank {rank:,} of {scored:,}. Against an average customer:",
        [
            (captions[name], _shown(features[name][0].as_py()), part, _effect(part))
            for name, part in sorted(parts, key=lambda pair: -pair[1])
        ],
        warnings,
    )


def _features(project: Project, champion: Champion, customer_id: str, day: date) -> pa.Table:
    contract, snapshots = champion.contract, snapshots_of(project)
    for rows in read_snapshot(snapshots[day], contract, contract.features):
        row = rows.filter(pc.equal(rows[contract.id], customer_id)).slice(0, 1)
        if len(row):
            changes = champion.changes(snapshots, day, only=row[contract.id])
            return changes.add_to(champion.features(row, day), row[contract.id])
    raise unreadable_snapshot(snapshots[day])


def _shown(value: object) -> object:
    return "(blank)" if value is None else f"{value:.10g}" if isinstance(value, float) else value


def _effect(part: float) -> str:
    return "" if abs(part) < NEGLIGIBLE else "raises the risk" if part > 0 else "lowers the risk"
