from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from churn.demo.company import ID, Company
from churn.model.metrics import measure
from churn.outcomes.decay import detect_decay
from churn.outcomes.history import History
from churn.outcomes.performance import Performance, realised_performance
from outcomes.made_history import (
    SMALL,
    TELECOM,
    company_history,
    day,
    events,
    settings,
    snapshot,
)

USUAL = Performance(day(0), 30, None, 20_000, 1000, 0.05, 0.05, 0.8, 3.0, 0.04)


def judged(tmp_path, zones, left, scores, **options):
    ids = [str(n) for n in range(len(zones))]
    table = {"id": ids, "fee": [1] * len(ids), "zone": zones}
    snapshots = {day(0): snapshot(tmp_path / "s.parquet", table, extra=["zone"])}
    chosen = settings(completeness="calendar", segment="zone")
    history = History(snapshots, events(*left), chosen, day(40))
    rows = realised_performance(
        history, SMALL, day(0), pa.array(ids[::-1]), scores[::-1], **options
    )
    return {row.segment: row for row in rows}


def test_figures_match_a_worked_example_and_ignore_who_had_already_left(tmp_path):
    zones = ["North", "north", "North", "South", None, "South"]
    left = [("0", 30), ("2", 1), ("3", 31), ("5", 0)]
    rows = judged(tmp_path, zones, left, [0.8, 0.6, 0.4, 0.1, 0.1, 0.99])
    assert {name: (row.customers, row.leavers) for name, row in rows.items()} == {
        None: (5, 2),
        "North": (3, 2),
        "South": (1, 0),
        "(blank)": (1, 0),
    }
    row = rows[None]
    figures = (row.predicted_rate, row.actual_rate, row.auc, row.top_decile_lift, row.brier_score)
    assert figures == pytest.approx((0.4, 0.4, 5 / 6, 2.5, 0.156))
    assert rows["South"].auc is None


@pytest.mark.parametrize("levels", [1, 3, 10_000])
def test_figures_equal_those_of_the_training_report_ties_included(tmp_path, levels):
    random = np.random.default_rng(0)
    scores = (random.integers(0, levels, 997) + 0.5) / levels
    churned = random.random(997) < scores
    row = judged(tmp_path, ["a"] * 997, [(str(n), 1) for n in np.flatnonzero(churned)], scores)[
        None
    ]
    expected = measure(churned, scores)
    for name in ("auc", "top_decile_lift", "brier_score", "predicted_rate", "actual_rate"):
        assert getattr(row, name) == pytest.approx(getattr(expected, name))


def test_small_segments_beyond_the_fiftieth_are_pooled(tmp_path):
    rows = judged(tmp_path, [f"zone {n}" for n in range(60)], [("0", 1)], [0.1] * 60)
    assert (len(rows), rows["(other)"].customers) == (52, 10)


def test_the_caller_can_keep_rows_out(tmp_path):
    def keep(as_of, ids):
        return np.array(ids) != "0"

    assert judged(tmp_path, ["a"] * 3, [("0", 1)], [0.1] * 3, row_weights=keep)[None].leavers == 0


def test_true_probabilities_raise_no_alarm_and_a_change_of_behaviour_does():
    def verdicts(company):
        history, series = company_history(company, {}, 300), []
        for as_of in map(day, range(0, 250, 7)):
            stale = steady.true_probability(as_of).tolist()
            score_of = dict(zip(steady.extract(as_of)[ID].to_pylist(), stale, strict=True))
            scores = np.array(
                [score_of.get(id, np.nan) for id in company.extract(as_of)[ID].to_pylist()]
            )
            ids = company.extract(as_of)[ID].filter(~np.isnan(scores))
            series += realised_performance(history, TELECOM, as_of, ids, scores[~np.isnan(scores)])
            yield detect_decay(series).decayed

    steady = Company(4000)
    assert not any(verdicts(steady))
    changed = list(verdicts(Company(4000, change_on=day(140))))
    assert not any(changed[:16])
    assert all(changed[20:24])


@pytest.mark.parametrize(
    ("newest", "decayed", "words"),
    [
        ({"auc": 0.7}, True, "fell from 0.800 to 0.700"),
        ({"actual_rate": 0.03, "leavers": 600}, True, "3.0% left within 30 days"),
        ({"auc": 0.7, "customers": 400, "leavers": 30, "actual_rate": 0.075}, False, "No sign"),
        (
            {"auc": 0.79, "customers": 10**7, "leavers": 520_000, "actual_rate": 0.052},
            False,
            "No s",
        ),
        ({"auc": None, "customers": 50, "leavers": 0, "actual_rate": 0}, False, "Too few"),
    ],
)
def test_decay_must_be_beyond_noise_and_large_enough_to_matter(newest, decayed, words):
    verdict = detect_decay([replace(USUAL, as_of_date=day(60), **newest), USUAL])
    assert verdict.decayed == decayed
    assert words in verdict.summary
