"""Checks a training set's labels against what the champion learned from.

Customers do change their ways, so the limits are wide wherever time has passed. Rows that haven't
changed at all can't have a new outcome, and get narrow ones.
"""

from collections.abc import Iterator
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from churn.metrics import Outcomes, Probabilities, auc_and_lift, auc_error, has_both_classes
from churn.model.baseline import baseline_predictions
from churn.model.examples import FOLDS
from churn.model.level import level_error, shift_to_match
from churn.model.membership import FALSE_MATCHES
from churn.training.champion_view import ChampionView
from churn.validation.checks import Check

# Every check must also clear this many standard errors.
NOISE = 3
# Factors in the odds of leaving. Lost records make it fall, and a real shock more often rise.
MAX_FALL, MAX_RISE, MAX_ON_SAME_ROWS = 1.5, 2.5, 1.15
# Shares of the champion's skill, which is its ROC-AUC less 0.5.
COLLAPSE, MAX_LOSS_TO_NOISE, MAX_LOSS_ON_SAME_ROWS = 0.5, 0.25, 0.1
# Of the champion's leavers. Some do come back.
MAX_LOST_LEAVERS = 0.2
# Of the table's rows or of the champion's, for the two to count as one export.
MIN_SAME_ROWS = 0.9
MAX_MISPLACED_ROWS = 0.3

COLLAPSE_CHECK = "champion_collapse"


def check_labels(view: ChampionView) -> Iterator[Check]:
    yield from _collapse(view)
    if view.same_question:
        yield _churn_rate(view)
    if view.same_question and not view.training_set.record:
        yield from _changed_labels(view)
        yield from _label_noise(view)
    if not (view.version.record or view.training_set.record):
        yield from _shifted_ids(view)


def _collapse(view: ChampionView) -> Iterator[Check]:
    """Check that the champion still tells leavers from stayers."""
    churned, name = view.training_set.split.judged.churned, view.version.name
    then = view.recorded("challenger").auc
    if then is None or not has_both_classes(churned):
        return
    now, error = auc_and_lift(churned, view.twin_on_judged)[0], _auc_error(churned)
    # With another label, or without some of its columns, it need only point the right way.
    collapsed = then > 0.5 and now < 0.5 - NOISE * error
    if view.same_question and not view.lacking:
        lost, error = _skill_lost(view, "challenger", view.twin_on_judged)
        collapsed |= lost > max(COLLAPSE * (then - 0.5) + error, NOISE * error)
    cause = (
        "Are the label's values the wrong way round? Check them, and positive in churn.toml."
        if now < 0.5 - 2 * error
        else "Are the labels those of other customers, as after a bad join or a shift of rows?"
    )
    yield Check.that(
        not collapsed,
        COLLAPSE_CHECK,
        f"How well {name} tells these leavers from stayers",
        f"a ROC-AUC near its own {then:.2f}",
        f"{now:.2f}",
        cause,
    )


def _churn_rate(view: ChampionView) -> Check:
    then, now = view.trained_on, view.newest.churned
    shift = _rate_shift(view, now, view.on_newest)
    error = np.hypot(level_error(then), level_error(now))
    limit = log(MAX_RISE if shift > 0 else MAX_FALL)
    record = view.training_set.record
    source = "the churn events" if record else "the export"
    return Check.that(
        abs(shift) <= max(limit + error, NOISE * error),
        "churn_rate",
        f"The churn rate of {record.judged_date}" if record else "The churn rate",
        f"about {then.mean():.1%}, as in {view.version.name}'s training data",
        f"{now.mean():.1%}",
        f"Find out whether {source} counted stayers as leavers, or left stayers out."
        if shift > 0
        else f"Find out whether {source} lost leavers, or is too early to know of them.",
    )


def _changed_labels(view: ChampionView) -> Iterator[Check]:
    """Check that the customers whom the champion learned from still have their labels."""
    known_ids, same = view.known_ids(), view.known_rows()
    if known_ids is not None:
        same = same & known_ids
    found = _on_same_rows(view, same)
    if found is None and known_ids is not None:
        found = _lost_leavers(view, known_ids)
    yield Check.that(
        found is None,
        "changed_labels",
        f"The customers that {view.version.name} learned from",
        "the labels that they had",
        found or "no sign of a change",
        "Compare the labels with the last training file's: are some lost, flipped or left out?",
    )


def _on_same_rows(view: ChampionView, same: NDArray[np.bool_]) -> str | None:
    """Describe how the labels differ, if the table is much the same export as the champion's."""
    then, table = view.trained_on, view.training_set.split.served
    if same.sum() < MIN_SAME_ROWS * min(len(table), len(then)):
        return None
    # The rows that both have bring no noise.
    unshared = sqrt(1 - min(same.sum(), len(then)) / max(len(table), len(then)))
    now, sampled = table.churned[same], same[np.isin(table.customers, view.newest.customers)]
    shift = _rate_shift(view, view.newest.churned[sampled], view.on_newest[sampled])
    if abs(shift) > max(log(MAX_ON_SAME_ROWS), NOISE * unshared * level_error(now)):
        return f"{now.mean():.1%} leavers among unchanged rows, where it had {then.mean():.1%}"
    lost, error = _skill_lost(view, "challenger", view.twin_on_judged)
    auc = view.recorded("challenger").auc or 0.5
    if lost > max(MAX_LOSS_ON_SAME_ROWS * (auc - 0.5), NOISE * unshared * error, error):
        return (
            f"other labels on unchanged rows: its ROC-AUC fell from {auc:.2f} to {auc - lost:.2f}"
        )
    return None


def _lost_leavers(view: ChampionView, known: NDArray[np.bool_]) -> str | None:
    """Describe how many former leavers are now listed as staying, if they are too many."""
    then, churned = view.trained_on, view.training_set.split.served.churned
    strangers = (~known).sum() / (1 - FALSE_MATCHES)
    absent = max(len(then) - (len(known) - strangers), 0)
    # The fewest that it can be: as if all the absent had left, and nobody else has since.
    lost = then.sum() - absent - churned[known].sum()
    error = sqrt(2 * then.sum() + FALSE_MATCHES * strangers)
    if lost > max(MAX_LOST_LEAVERS * then.sum(), NOISE * error):
        return f"at least {lost / then.sum():.0%} of its leavers listed as staying"
    return None


def _label_noise(view: ChampionView) -> Iterator[Check]:
    """Tell wrong labels from a change of behaviour: a fresh model can learn only the second."""
    split, names = view.training_set.split, view.version.manifest.feature_names
    then = view.recorded("challenger").auc
    if view.lacking or then is None:
        return

    def has_fallen(model: str, predictions: Probabilities, noise: float) -> bool:
        lost, error = _skill_lost(view, model, predictions)
        skill = (view.recorded(model).auc or 0.5) - 0.5
        return lost > max(MAX_LOSS_TO_NOISE * skill, noise * error)

    noisy = has_fallen("challenger", view.twin_on_judged, NOISE) and has_fallen(
        "baseline", baseline_predictions(split.twin.select(names), split.judged.features), 2
    )
    lost, _ = _skill_lost(view, "challenger", view.twin_on_judged)
    yield Check.that(
        not noisy,
        "label_noise",
        "How far the columns explain the labels",
        f"about as far as for {view.version.name}, whose ROC-AUC was {then:.2f}",
        f"{then - lost:.2f}" + ", and a model fitted afresh has fallen too" * noisy,
        "Find out whether some labels are wrong, or some rows are joined to other customers'.",
    )


def _shifted_ids(view: ChampionView) -> Iterator[Check]:
    """Look for rows that the champion's twin was fitted on, under ids that it never saw."""
    if (known := view.known_ids()) is None:
        return
    held_out = known & (view.training_set.split.served.customers % FOLDS == 0)
    misplaced = (view.known_rows("twin") & held_out).sum()
    by_chance = FALSE_MATCHES * held_out.sum()
    limit = max(MAX_MISPLACED_ROWS * held_out.sum(), by_chance + 2 * NOISE * sqrt(by_chance + 1))
    yield Check.that(
        misplaced <= limit,
        "shifted_ids",
        f"The rows that {view.version.name} learned from",
        "each under its own id",
        "many under other customers' ids" if misplaced > limit else "no sign of a shift",
        "Find out whether the id column was shifted, sorted on its own, or numbered afresh.",
    )


def _rate_shift(view: ChampionView, churned: Outcomes, predicted: Probabilities) -> float:
    """Return the change in the log-odds of leaving that another mix of customers doesn't explain.

    It is the lesser of two: against the champion's training data, and against its predictions.
    """
    raw = shift_to_match(np.full(len(churned), logit(view.trained_on.mean())), churned)
    unexplained = raw if view.lacking else shift_to_match(logit(predicted), churned)
    return float(np.median([raw, unexplained, 0]))


def _skill_lost(view: ChampionView, model: str, predictions: Probabilities) -> tuple[float, float]:
    """Return the fall in ROC-AUC since the champion was judged, and its standard error."""
    then, churned = view.recorded(model), view.training_set.split.judged.churned
    if then.auc is None or not has_both_classes(churned):
        return 0, 1
    error = np.hypot(auc_error(then.rows, round(then.rows * then.actual_rate)), _auc_error(churned))
    return then.auc - auc_and_lift(churned, predictions)[0], float(error)


def _auc_error(churned: Outcomes) -> float:
    return auc_error(len(churned), int(churned.sum()))
