"""Scores the same customers with the champion and a challenger, and judges how far they differ."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from math import log

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit, logit
from scipy.stats import rankdata

from churn.errors import ChurnError
from churn.features.feature_set import FeatureSet
from churn.metrics import Outcomes, Probabilities
from churn.model.champion import Champion
from churn.model.fitted import Model
from churn.model.level import level_error, shift_to_match
from churn.model.metrics import row_losses
from churn.model.versions import Version
from churn.settings.retention import RetentionSettings
from churn.training.challenger import Challenger
from churn.training.champion_view import MAX_ROWS, ChampionView, predict_without
from churn.training.current_customers import CurrentCustomers
from churn.training.promotion import paired_bootstrap
from churn.training.training_set import TrainingSet
from churn.validation.checks import Check, Waiver

# Two honest fits of a few thousand customers correlate above this.
MIN_CORRELATION = 0.6
# A factor in the odds of the mean probability.
MAX_LEVEL_CHANGE = 1.25
NOISE = 2


@dataclass(frozen=True)
class SideBySide:
    """Both served models' probabilities for the same customers."""

    who: str
    challenger: Probabilities
    champion: Probabilities
    # Without the columns that are gone from the data: what they changed needs no other cause.
    champion_on_shared_columns: Probabilities
    # What a call list multiplies a probability by.
    values: NDArray[np.float64] | float = 1.0


def compare_scores(
    challenger: Challenger,
    training_set: TrainingSet,
    champion: Version,
    retention: RetentionSettings,
    waiver: Waiver,
    warn_only: Collection[str] = (),
) -> Challenger:
    """Add the comparison to the decision. A large change that nothing bears out holds it back."""
    view, decision = ChampionView(champion, training_set), challenger.decision
    scores = _score_both(view, challenger.served, retention.value)
    size = min(retention.capacity or RetentionSettings().capacity, len(scores.challenger))
    old, new = (
        _call_list(each * scores.values, size) for each in (scores.champion, scores.challenger)
    )
    shared, old_mean, new_mean = len(old & new), scores.champion.mean(), scores.challenger.mean()
    reason = (
        f"{decision.reason} On {scores.who}, its call list shares {shared:,} of {size:,} with "
        f"{champion.name}'s, and the mean probability goes from {old_mean:.1%} to {new_mean:.1%}."
    )
    checks = []
    if decision.promote:
        checks = [_check_ranking(view, scores, challenger.predictions["challenger"])]
        checks += [_check_level(view, scores)] if view.same_question else []
    checks = waiver.apply(checks, warn_only)
    if failed := [check for check in checks if check.outcome == "failed"]:
        problems = " ".join(f"[{check.name}] {check} {check.fix}" for check in failed)
        usage = waiver.usage([check.name for check in failed])
        reason += f" It is held back. {problems} If the change is right, run again with {usage}."
    evidence = {
        "call_list_overlap": {"shared": shared, "of": size},
        "mean_probability": {"champion": float(old_mean), "challenger": float(new_mean)},
        "held_back_by": [check.name for check in failed],
    }
    decision = replace(
        decision,
        promote=decision.promote and not failed,
        reason=reason,
        evidence=decision.evidence | evidence,
    )
    return replace(challenger, decision=decision, checks=checks)


def _check_ranking(view: ChampionView, scores: SideBySide, twin: Probabilities) -> Check:
    step = max(1, len(scores.challenger) // MAX_ROWS)
    pair = np.array([scores.champion_on_shared_columns[::step], scores.challenger[::step]])
    # Ranks alone would count the order among the safest, which nobody acts on.
    correlation = max(_correlation(pair), _correlation(rankdata(pair, axis=1)))
    is_large = correlation < MIN_CORRELATION
    borne_out = is_large and _ranks_better(view, twin)
    return Check.that(
        borne_out or not is_large,
        "ranking_change",
        "The ranking of the same customers",
        f"a correlation with {view.version.name}'s of {MIN_CORRELATION} or more, or outcomes that "
        "show the new one to be better",
        f"{correlation:.2f}" + f", and outcomes that {'do' if borne_out else 'do not'}" * is_large,
        "Check what has changed in the training data and in churn.toml.",
    )


def _ranks_better(view: ChampionView, twin: Probabilities) -> bool:
    """Say whether the challenger's twin beats the champion's beyond noise, levels aside."""
    judged = view.training_set.split.judged
    new, old = (_losses_at_true_level(judged.churned, each) for each in (twin, view.twin_on_judged))
    return paired_bootstrap(new - old, judged.customers).high < 0


def _check_level(view: ChampionView, scores: SideBySide) -> Check:
    churned = view.newest.churned
    means = scores.champion_on_shared_columns.mean(), scores.challenger.mean()
    old, new, rate, old_rate = logit([*means, churned.mean(), view.trained_on.mean()])
    # The new level may be the old one, the newest outcomes', or the old one moved as they moved.
    plausible = old, rate, old + rate - old_rate
    miss = abs(new - np.clip(new, min(plausible), max(plausible)))
    return Check.that(
        miss <= max(log(MAX_LEVEL_CHANGE), NOISE * level_error(churned)),
        "level_change",
        "The mean probability of the same customers",
        f"about {view.version.name}'s {means[0]:.1%}, or a move like the churn rate's, from "
        f"{view.trained_on.mean():.1%} to {churned.mean():.1%}",
        f"{means[1]:.1%}",
        "Check that the training data's columns mean what the nightly extracts' do.",
    )


def _score_both(view: ChampionView, challenger: Model, value: str | None) -> SideBySide:
    """Score the newest snapshot, or the newest training rows if that lacks a model's column."""
    if current := view.training_set.current:
        # A damaged snapshot must not stop a training that doesn't need it.
        with suppress(ChurnError):
            if scores := _score_snapshot(view, current, challenger, value):
                return scores
    rows = view.newest.features
    who = f"{len(rows):,} customers of the training data"
    return SideBySide(who, predict_without((), challenger, rows), view.on_newest, view.on_newest)


def _score_snapshot(
    view: ChampionView, current: CurrentCustomers, challenger: Model, value: str | None
) -> SideBySide | None:
    def score(model: Model, features: FeatureSet, without: Collection[str] = ()) -> Probabilities:
        parts, unseen = [np.empty(0)], set(features.contract.features) - set(without)
        for batch in current.features(features):
            parts.append(predict_without(without, model, batch))
            unseen -= _filled_columns(batch)
        return np.empty(0) if unseen - _blank_in_training(view) else np.concatenate(parts)

    features, contract = view.training_set.features, view.training_set.features.contract
    champion = Champion.of(view.version, contract)
    new, old = score(challenger, features), score(champion.model, champion.features)
    if not (len(new) and len(old)):
        return None
    scores = SideBySide(f"the {len(new):,} customers of {current.as_of}", new, old, old)
    if view.lacking:
        shared = score(champion.model, champion.features, view.lacking)
        scores = replace(scores, champion_on_shared_columns=shared)
    if value in contract.columns and contract.columns[value].type == "number":
        scores = replace(scores, values=current.values(contract, value))
    return scores


def _filled_columns(rows: pa.Table) -> set[str]:
    return {name for name in rows.column_names if rows[name].null_count < len(rows)}


def _blank_in_training(view: ChampionView) -> set[str]:
    rows = view.newest.features
    return set(rows.column_names) - _filled_columns(rows)


def _call_list(priority: NDArray[np.float64], size: int) -> set[int]:
    return set(np.argsort(-priority, kind="stable")[:size].tolist())


def _correlation(pair: NDArray[np.float64]) -> float:
    """Return the two rows' correlation. A model that gives everyone one score has none."""
    return float(np.corrcoef(pair).min()) if np.ptp(pair, axis=1).all() else 0.0


def _losses_at_true_level(churned: Outcomes, probability: Probabilities) -> NDArray[np.float64]:
    log_odds = logit(probability)
    return row_losses(churned, expit(log_odds + shift_to_match(log_odds, churned)))
