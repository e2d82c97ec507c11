from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit

from churn.settings.retention import RetentionSettings
from churn.training.challenger import fit_challenger
from churn.training.comparability import CurrentChampion
from churn.training.score_change import compare_scores
from churn.validation.checks import Waiver
from training.training_cases import QUICK, customers, first_training, training_set

NOTHING_ACCEPTED = Waiver()


def decide(challenger, rows, waiver=NOTHING_ACCEPTED):
    champion, retention = first_training()[1], RetentionSettings(capacity=50)
    return compare_scores(challenger, training_set(rows), champion, retention, waiver).decision


def serving(change):
    """Return a challenger whose twin ties with the champion's, but whose scores differ."""
    challenger = first_training()[0]
    model = challenger.served
    served = SimpleNamespace(
        description=model.description, predict=lambda rows: change(model.predict(rows))
    )
    return replace(challenger, served=served)


def retrained(rows):
    return fit_challenger(
        training_set(rows), QUICK, CurrentChampion("v1", first_training()[1]), "v2"
    )


def test_the_decision_gives_the_overlap_of_the_call_lists():
    decision = decide(first_training()[0], customers())
    assert decision.promote and "shares 50 of 50 with v1's" in decision.reason


def test_another_ranking_that_the_outcomes_do_not_bear_out_needs_a_person():
    shuffled = serving(lambda scores: np.roll(scores, 1))
    decision = decide(shuffled, customers())
    assert not decision.promote and "--accept ranking_change" in decision.reason
    assert decide(shuffled, customers(), Waiver(("ranking_change",), "we want it")).promote


def test_another_level_that_the_outcomes_do_not_bear_out_needs_a_person():
    decision = decide(serving(lambda scores: expit(logit(scores) - 0.7)), customers())
    assert not decision.promote and decision.evidence["held_back_by"] == ["level_change"]


def test_a_large_change_that_the_outcomes_bear_out_is_promoted():
    rows = customers(first=10_000, rival=5)
    decision = decide(retrained(rows), rows)
    assert decision.promote and decision.evidence["call_list_overlap"]["shared"] < 30


def test_leaving_out_the_main_columns_is_promoted():
    rows = customers().select(["fee", "region"])
    assert decide(retrained(rows), rows).promote
