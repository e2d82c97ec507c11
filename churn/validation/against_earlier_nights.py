"""Compares each sampled customer with their own earlier nights.

A change refuses the night when it is unusual, and moves the scores or loses customers.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.settings.gate import GateSettings
from churn.validation.against_last_run import SCORE_EDGES, check_score_shift
from churn.validation.checks import Check, CheckOutcome
from churn.validation.customer_sample import Pair, Sample
from churn.validation.lost_customers import check_lost, measure_lost
from churn.validation.profile import TrainingReference
from churn.validation.unusual_columns import (
    Finding,
    find_creep,
    find_unusual_columns,
    measure_columns,
)
from churn.validation.usual_changes import NightChange, Usual, is_named_as_counter

MIN_CUSTOMERS = 30
# Fewer calls than this in the sample would say more about luck than about the list.
MIN_LIST_ROWS = 100
# An extract that differs from an old one for fewer customers than this is that file again.
MAX_COPY_DIFFERENCE = 0.005


@dataclass(frozen=True)
class EarlierNights:
    # The extracts before tonight's, the newest first: the last, and the one before it.
    recent: Sequence[Sample] = ()
    # One from about a week ago and one from about a month ago, for slow creep.
    older: Sequence[Sample] = ()
    # Those that tonight's is most likely to be a copy of.
    lookalikes: Sequence[Sample] = ()
    changes: Sequence[NightChange] = ()


@dataclass(frozen=True)
class Scoring:
    """How the sample is scored and listed. One model scores both nights, be it old or new."""

    predict: Callable[[pa.Table], NDArray[Any]]
    reference: TrainingReference
    # Each change feature's column.
    derived: Mapping[str, str]
    value: str | None
    share_called: float


@dataclass(frozen=True)
class Comparison:
    checks: Sequence[Check] = ()
    change: NightChange | None = None
    # Columns that move a lot by nature and look right tonight, so that training is no guide.
    restless: Collection[str] = ()


def measure_night(pair: Pair, reference: TrainingReference) -> NightChange:
    lost, lost_segment, _ = measure_lost(pair)
    columns = measure_columns(pair, reference) if len(pair.rows_now) >= MIN_CUSTOMERS else {}
    return NightChange(
        since=pair.then.as_of,
        as_of=pair.now.as_of,
        columns=columns,
        lost=lost,
        lost_segment=lost_segment,
    )


def compare_with_earlier_nights(
    now: Sample, earlier: EarlierNights, scoring: Scoring, gate: GateSettings
) -> Comparison:
    def compare(then: Sample, before: date = date.max) -> tuple[Pair, Usual]:
        pair, changes = Pair.of(then, now), [c for c in earlier.changes if c.as_of <= before]
        return pair, Usual(changes, measure_night(pair, scoring.reference))

    if not earlier.recent:
        return Comparison(restless=list(filter(is_named_as_counter, now.values)))
    pair, usual = compare(earlier.recent[0])
    findings = find_unusual_columns(pair, usual, gate)
    if findings and earlier.recent[1:]:
        # Last night may have been the odd one, and tonight the repair.
        still = find_unusual_columns(*compare(earlier.recent[1]), gate)
        findings = {name: finding for name, finding in findings.items() if name in still}
    checks = [*_check_copies(now, earlier), check_lost(pair, usual, gate)]
    checks += _judge_by_harm(pair, findings, scoring, gate)
    restless = [name for name in usual.tonight.columns if usual.is_restless(name)]
    for then in earlier.older:
        if any(check.outcome == "failed" for check in checks):
            break
        # What crept in since must not count as usual.
        since_then, usual_then = compare(then, before=then.as_of)
        if (lost := check_lost(since_then, usual_then, gate)).outcome == "failed":
            checks = [lost if check.name == lost.name else check for check in checks]
        creep = {
            n: found for n, found in find_creep(since_then, usual_then).items() if n not in restless
        }
        checks += [
            c for c in _judge_by_harm(since_then, creep, scoring, gate) if c.outcome == "failed"
        ]
    if not any(check.name.startswith("changed") for check in checks):
        title, compared = (
            "Each customer's values",
            f"none among {len(usual.tonight.columns)} columns",
        )
        checks.append(
            Check(
                "changed", title, "passed", f"no unusual change since {pair.then.as_of}", compared
            )
        )
    restless += [name for name in usual.tonight.columns if usual.ebbs_and_flows(name)]
    return Comparison(checks, usual.tonight, set(restless) - findings.keys())


def _judge_by_harm(
    pair: Pair, findings: Mapping[str, Finding], scoring: Scoring, gate: GateSettings
) -> list[Check]:
    """Score tonight's customers with those columns as they were, and see what that would change."""
    known_to_jump = {
        n for n in findings if not {f"units:{n}", f"changed:{n}"}.isdisjoint(gate.warn_only)
    }
    if not (findings := {n: found for n, found in findings.items() if n not in known_to_jump}):
        return []
    delivered = pair.now.columns.take(pair.rows_now)
    restored = _with_old_values(delivered, pair, findings.keys(), scoring.derived)
    new, old = (scoring.predict(table).astype(np.float64) for table in (delivered, restored))
    lost_calls = (
        1 - np.isin(_call_list(restored, old, scoring), _call_list(delivered, new, scoring)).mean()
    )
    moved = np.abs(new - old).mean() / old.mean()
    is_harmful = max(lost_calls, moved) >= gate.max_list_change
    is_harmful |= any(finding.is_fatal for finding in findings.values())
    if all(finding.is_doubtful for finding in findings.values()):
        if lost_calls < 2 * gate.max_list_change:
            return []
        is_harmful = True
    harm = f"That changes {lost_calls:.0%} of the call list, and the scores by {moved:.0%}"
    outcome: CheckOutcome = "failed" if is_harmful else "warning"
    since = f"since {pair.then.as_of}"
    checks = [
        Check(
            f"{each.kind}:{name}",
            f"{name} {since}",
            outcome,
            each.expected,
            f"{each.observed}. {each.cause} {harm}",
            "Correct the export.",
        )
        for name, each in findings.items()
    ]
    if sum(each.kind == "changed" for each in findings.values()) >= max(4, len(pair.names) / 2):
        observed = f"unusual changes in {len(findings)} of {len(pair.names)} columns. "
        observed += f"Are the ids on the wrong rows? {harm}"
        checks = [
            Check(
                "changed_customers",
                f"Each customer's values {since}",
                outcome,
                "mostly their own",
                observed,
                "See how the ids are joined to the other columns.",
            )
        ]
    before, after = (np.histogram(scores, [0, *SCORE_EDGES, 1])[0] for scores in (old, new))
    if (shift := check_score_shift(before, after, pair.then.as_of, gate)).outcome == "failed":
        checks.append(shift)
    return checks


def _with_old_values(
    table: pa.Table, pair: Pair, names: Collection[str], derived: Mapping[str, str]
) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns |= {name: pair.then.columns[name].take(pair.rows_then) for name in names}
    for feature, name in derived.items():
        if name in names:
            columns[feature] = pc.add(
                columns[feature], np.nan_to_num(pair.old(name) - pair.new(name))
            )
    return pa.table(columns)


def _call_list(table: pa.Table, scores: NDArray[np.float64], scoring: Scoring) -> NDArray[np.intp]:
    if scoring.value:
        scores = scores * table[scoring.value].fill_null(0).to_numpy()
    calls = min(max(round(scoring.share_called * len(scores)), MIN_LIST_ROWS), len(scores) // 5)
    return np.argsort(-scores, kind="stable")[:calls]


def _check_copies(now: Sample, earlier: EarlierNights) -> Iterator[Check]:
    """Refuse an old extract that is delivered again, even with a few cells changed."""
    since_last = _difference(earlier.recent[0], now) if earlier.lookalikes else 0
    for then in earlier.lookalikes:
        difference = _difference(then, now)
        is_last = then is earlier.recent[0]
        if (
            difference == 0
            if is_last
            else difference <= min(MAX_COPY_DIFFERENCE, since_last / 5) and since_last
        ):
            observed = (
                f"that {1 - difference:.1%} of the customers are as they were on {then.as_of}"
            )
            fix = f"Deliver today's extract, or give {then.as_of} as the as-of date of this one."
            yield Check(
                "old_data", "An old extract, delivered again", "failed", "new data", observed, fix
            )
            return


def _difference(then: Sample, now: Sample) -> float:
    """Return the share of the customers that only one sample has, or whose values differ."""
    last = min(each.hashes.max(initial=0) for each in (then, now))
    everyone = len(np.union1d(then.hashes[then.hashes <= last], now.hashes[now.hashes <= last]))
    _, before, after = np.intersect1d(then.hashes, now.hashes, True, return_indices=True)
    same = np.ones(len(before), np.bool_)
    for name in then.values.keys() & now.values.keys():
        old, new = then.values[name][before], now.values[name][after]
        # A date's feature counts the days up to each extract's own date.
        moved_on = new == old + (now.as_of - then.as_of).days if name in now.dates else old == new
        same &= moved_on | (np.isnan(old) & np.isnan(new)) | np.isnan(old).all()
    return 1 - float(same.sum() / max(everyone, 1))
