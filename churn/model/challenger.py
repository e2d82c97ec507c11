"""The weekly job: fit a challenger, judge it, and store it with its evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from churn.errors import ChurnError
from churn.extracts.contract import Contract
from churn.extracts.leaks import find_leaks
from churn.model.baseline import baseline_predictions
from churn.model.evaluation import importance_of, predictions_of
from churn.model.examples import Examples, Split, require_both_classes
from churn.model.metrics import Figures
from churn.model.promotion import decide, quoted, why_incomparable
from churn.model.settings import ModelSettings
from churn.model.training import fit
from churn.model.versions import Version, save_version
from churn.progress import Say
from churn.reports.model import Verdict, write_model_report


@dataclass(frozen=True)
class Challenger:
    """A saved version, and whether it should become the champion."""

    version: str
    checksum: str
    promote: bool
    reason: str
    evidence: dict[str, Any]
    figures: list[Figures]


def train_challenger(
    split: Split,
    contract: Contract,
    settings: ModelSettings,
    *,
    feature_names: Sequence[str],
    models: Path,
    version: str,
    champion: Version | None,
    attachments: Mapping[str, str],
    report: Path,
    notes: Sequence[str] = (),
    progress: Say | None = None,
    performance: Sequence[Mapping[str, Any]] = (),
) -> Challenger:
    """Fit, judge and save a version, and write its report. The caller registers and promotes it."""
    say = progress or (lambda _: None)
    _require_a_fair_test(split)
    names = list(feature_names)
    learnt, everyone, judged = split.twin.select(names), split.served.select(names), split.judged

    say("Checking for leaks")
    leaks = _unvouched_leaks(split.served, contract)
    say(f"Fitting the evaluation twin on {len(learnt):,} rows")
    twin = fit(learnt, settings, progress)

    say(f"Judging on {len(judged):,} held-out rows")
    predictions = {"challenger": predictions_of(twin, judged)}
    incomparable = why_incomparable(champion, split, contract, leaks) if champion else None
    if champion and not incomparable:
        predictions["champion"] = predictions_of(champion.load_twin(), judged)
    predictions["baseline"] = baseline_predictions(learnt, judged.features)
    decision = decide(
        judged,
        predictions,
        learnt_rate=float(learnt.churned.mean()),
        leaks={name: why for name, why in leaks.items() if name in names},
        incomparable=incomparable,
    )
    reason = decision.reason
    if champion and decision.lost_to_champion:
        reason += _dropped_columns_advice(champion, names, version)
    evidence = decision.evidence | {"champion": champion.name if champion else None}

    say(f"Fitting the served model on {len(everyone):,} rows")
    served = fit(everyone, settings, progress)

    say("Writing the report and saving the version")
    write_model_report(
        report,
        title=f"Training report: {version}",
        verdict=Verdict(decision.promote, reason),
        facts={
            "Served model": f"{len(everyone):,} rows, {len(names):,} features",
            "Evaluation twin": f"{len(learnt):,} rows",
            "Judged on": f"{len(judged):,} held-out rows",
            "Champion": champion.name if champion else "none yet",
        },
        notes=notes,
        examples=everyone,
        captions=contract.captions,
        churned=judged.churned,
        predictions=predictions,
        metrics=decision.metrics,
        importance=importance_of(twin, judged),
        history=twin.history,
        performance=performance,
    )
    checksum = save_version(
        models,
        version,
        served=served,
        twin=twin,
        split=split,
        contract=contract,
        settings=settings,
        metrics=evidence | {"promote": decision.promote, "reason": reason},
        attachments=attachments,
    )
    figures = [decision.metrics[name].figures(name) for name in predictions]
    return Challenger(version, checksum, decision.promote, reason, evidence, figures)


def _require_a_fair_test(split: Split) -> None:
    if not len(split.judged):
        raise ChurnError(
            "There are too few customers to hold any out and judge a model on them.",
            "Train on more customers: a few hundred at least.",
        )
    require_both_classes(split.twin.churned, 2, "The data left after holding customers out")


def _unvouched_leaks(examples: Examples, contract: Contract) -> dict[str, str]:
    vouched = {name for name, column in contract.columns.items() if column.keep}
    names = [name for name in examples.features.column_names if name not in vouched]
    return find_leaks(examples.features.select(names), examples.churned) if names else {}


def _dropped_columns_advice(champion: Version, names: list[str], version: str) -> str:
    dropped = [name for name in champion.manifest.feature_names if name not in names]
    if not dropped:
        return ""
    return (
        f" The champion still uses {quoted(dropped)}. "
        f"To stop that at this cost in accuracy, run `churn promote {version}`."
    )
