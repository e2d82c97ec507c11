"""Checks a training set's columns against what the champion learned from.

A column may drift as far as it likes. What fails is the mark of a broken export: another column's
values, other units, a default, or no link with the label any more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import exp, log, sqrt

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.model.examples import Examples
from churn.settings.gate import GateSettings
from churn.text import quoted
from churn.training.champion_view import ChampionView
from churn.validation.against_training import compare_with_training
from churn.validation.checks import Check
from churn.validation.profile import Bins, FeatureStats, psi, psi_by_chance

# A column is a suspect from this PSI on, and a swap explains it if it cuts that to this share.
MIN_MISFIT, EXPLAINED = 0.04, 0.25
MAX_SUSPECTS = 20
# A price rise stays under this factor. A change of units leaves the spread of the logarithms alone.
MIN_RESCALING, MAX_SPREAD_CHANGE = 1.75, 1.15
MAX_NEW_DEFAULTS = 0.2
FEW_VALUES = 4
MIN_KNOWN = 0.25
NOISE = 5
# As a chi-squared statistic: a weaker link with the label could vanish by chance.
MIN_LINK = 80
MIN_LINK_KEPT = 0.1

# Two histograms: of the stayers, then of the leavers.
Counts = NDArray[np.int64]


@dataclass(frozen=True)
class ColumnComparison:
    """One column, in the champion's training data and in the new rows."""

    name: str
    bins: Bins
    everyone: FeatureStats
    stayers: FeatureStats
    rows: Examples

    @cached_property
    def then(self) -> Counts:
        stayers = np.array(self.stayers.counts)
        return np.array([stayers, self.everyone.counts - stayers])

    @cached_property
    def now(self) -> Counts:
        return self.counts_of(self.name)

    @cached_property
    def stats(self) -> FeatureStats:
        return self.bins.measure(self.rows.features[self.name].combine_chunks())

    def counts_of(self, name: str) -> Counts:
        """Count a column of the new rows in this one's bins."""
        cells, churned = self.rows.features[name].combine_chunks(), self.rows.churned
        return np.array([self.bins.measure(cells.filter(c)).counts for c in (~churned, churned)])

    def misfit(self, counts: Counts) -> float:
        return sum(map(psi, self.then, counts))

    @cached_property
    def is_suspect(self) -> bool:
        return self.misfit(self.now) > MIN_MISFIT + sum(map(psi_by_chance, self.then, self.now))

    def is_explained_by(self, counts: Counts) -> bool:
        """Say whether these counts are much more like the champion's data than its own are."""
        by_chance = sum(map(_usual_psi, self.then, counts))
        return self.misfit(counts) - by_chance < EXPLAINED * (self.misfit(self.now) - by_chance)

    def is_nearer_to(self, tonight: FeatureStats) -> bool:
        """Say whether the current customers are clearly more like the new rows than the old."""
        to_new, to_old = (
            min(psi(counts, tonight.counts) for counts in (both[0], both.sum(axis=0)))
            for both in (self.now, self.then)
        )
        return to_old > 2 * to_new + psi_by_chance(self.everyone.counts, tonight.counts)


def compare_columns(view: ChampionView) -> list[ColumnComparison]:
    """Pair up the columns that both models use, and read in the same way."""
    reference, used = view.reference, view.training_set.features.names
    return [
        ColumnComparison(name, bins, reference.everyone[name], reference.stayers[name], view.newest)
        for name, bins in reference.scales.items()
        if name in used and name not in view.lacking
    ]


def check_values(
    view: ChampionView, columns: list[ColumnComparison], settings: GateSettings
) -> Iterator[Check]:
    """Yield the failures that a column shows on its own."""
    contract, profile = view.version.features.contract, {c.name: c.stats for c in columns}
    # A training set has leavers in it, unlike a night's extract.
    reference = view.reference.model_copy(update={"stayers": view.reference.everyone})
    for check in compare_with_training(profile, reference, contract, settings)[0]:
        if check.outcome == "failed":
            yield replace(check, fix=_SAME_UNITS) if check.name.startswith("units:") else check
    # One date of a history is expected to differ from the average of a year's.
    if view.training_set.record or view.version.record:
        return
    # A wave of new customers has numbers of its own, so judge the others if there are enough.
    known = view.known_ids()
    rows = view.newest
    if known is not None and known.mean() > MIN_KNOWN:
        rows = view.training_set.split.served.where(known).sample(len(rows))
    for column in (replace(each, rows=rows) for each in columns):
        if contract.columns[column.name].type == "number":
            yield from _rescaled(column, settings)
            yield from _filled_with_default(column)


def check_swapped_columns(columns: list[ColumnComparison]) -> Iterator[Check]:
    """Yield a failure for each column in a ring that hold each other's values."""
    suspects = sorted((c for c in columns if c.is_suspect), key=lambda c: -c.misfit(c.now))
    suspects, holder = suspects[:MAX_SUSPECTS], {}
    for column in suspects:
        is_number = column.bins.categories is None
        alike = [other.name for other in suspects if (other.bins.categories is None) == is_number]
        best = min(alike, key=lambda name: column.misfit(column.counts_of(name)))
        if best != column.name and column.is_explained_by(column.counts_of(best)):
            holder[column.name] = best
    while loose := [name for name, other in holder.items() if other not in holder]:
        del holder[loose[0]]
    for name, other in holder.items():
        if name in holder.values():
            yield Check(
                f"swapped:{name}",
                f"{name} seems to be swapped with another column",
                "failed",
                "values like those of the champion's training data",
                f"such values under {quoted(other)}",
                "Check the order of the export's columns against its header.",
            )


def check_flipped_values(columns: list[ColumnComparison]) -> Iterator[Check]:
    """Yield a failure for each column in which two values have changed places."""
    for column in columns:
        then, now = column.then, column.now
        # A value that has gone was replaced, as by a new plan or price, and not flipped.
        values = np.flatnonzero(then.sum(axis=0)[:-1] * now.sum(axis=0)[:-1])
        is_flag = np.count_nonzero(column.everyone.counts[:-1]) == 2 and not column.stats.unseen
        has_codes = column.bins.categories is not None or is_flag
        if not (has_codes and column.is_suspect and psi(*then) > psi_by_chance(*then)):
            continue
        # Two groups may really trade risks, but they don't also trade sizes.
        sizes = then.sum(axis=0)
        moved = psi(sizes, now.sum(axis=0))
        if moved <= psi_by_chance(sizes, now.sum(axis=0)):
            continue
        for first, second in combinations(values, 2):
            flipped = now.copy()
            flipped[:, [first, second]] = now[:, [second, first]]
            restored = psi(sizes, flipped.sum(axis=0)) < EXPLAINED * moved
            if restored and column.is_explained_by(flipped):
                yield Check(
                    f"flipped:{column.name}",
                    f"{column.name} seems to have two values the wrong way round",
                    "failed",
                    "each value about as common, and as risky, as in the champion's training data",
                    "two that have changed places",
                    "Check how the export codes this column.",
                )
                break


def check_links_with_label(columns: list[ColumnComparison]) -> Iterator[Check]:
    """Yield a failure for each telling column that has the same values, and now tells nothing."""
    for column in columns:
        then, now = (psi(*counts) - _usual_psi(*counts) for counts in (column.then, column.now))
        leavers = min(column.then[1].sum(), column.now[1].sum())
        weight = leavers * (1 - column.rows.churned.mean())
        sizes = column.everyone.counts, column.stats.counts
        same_values = psi(*sizes) < MIN_MISFIT + psi_by_chance(*sizes)
        if same_values and then > max(MIN_MISFIT, MIN_LINK / weight) and now < MIN_LINK_KEPT * then:
            yield Check(
                f"unrelated:{column.name}",
                f"{column.name} no longer says who leaves",
                "failed",
                "leavers and stayers to differ in it, as in the champion's training data",
                "the same values as then, and next to no difference",
                "Find out whether its rows are shifted, or joined to other customers'.",
            )


_SAME_UNITS = "Export it in the units that the nightly extracts have."


def _rescaled(column: ColumnComparison, settings: GateSettings) -> Iterator[Check]:
    then, now = column.everyone, column.stats
    # Whoever raised the limit expects numbers to swing.
    if settings.max_unit_factor > GateSettings().max_unit_factor or not then.nonzero * now.nonzero:
        return
    (mean, spread), (new_mean, new_spread) = _log_moments(then), _log_moments(now)
    shift, error = new_mean - mean, spread * sqrt(1 / then.nonzero + 1 / now.nonzero)
    same_shape = spread / MAX_SPREAD_CHANGE <= new_spread <= spread * MAX_SPREAD_CHANGE
    if same_shape and abs(shift) > max(log(MIN_RESCALING), NOISE * error):
        yield Check(
            f"units:{column.name}",
            f"{column.name} seems to have been rescaled",
            "failed",
            "values of the size that the champion learned from",
            f"ones about {exp(abs(shift)):,.1f} times {'larger' if shift > 0 else 'smaller'}",
            _SAME_UNITS,
        )


def _filled_with_default(column: ColumnComparison) -> Iterator[Check]:
    then, now = column.everyone, column.stats
    # A flag may well be set less often.
    if not (then.filled and now.filled) or (then.low, then.high) == (0, 1):
        return
    was, share = 1 - then.nonzero / then.filled, 1 - now.nonzero / now.filled
    # Among a few values, such as the plans' prices, any but zero may well grow more common.
    if len(column.bins.edges) > FEW_VALUES and share - was <= MAX_NEW_DEFAULTS:
        commonest = pc.mode(column.rows.features[column.name])[0]["count"].as_py()
        was, share = column.bins.commonest_share, commonest / now.filled
    if share - was > max(MAX_NEW_DEFAULTS, NOISE * sqrt(1 / now.filled + 1 / then.filled) / 2):
        yield Check(
            f"constant:{column.name}",
            f"{column.name} has one value on many rows",
            "failed",
            f"it on at most about {was:.0%} of rows, as in the champion's training data",
            f"it on {share:.0%}",
            "Find out whether the export fills in a default.",
        )


def _log_moments(stats: FeatureStats) -> tuple[float, float]:
    mean = stats.log_sum / stats.nonzero
    return mean, sqrt(max(stats.log_squares / stats.nonzero - mean**2, 1e-6))


def _usual_psi(first: Counts, second: Counts) -> float:
    """Return the mean PSI of two samples of one population."""
    bins = np.count_nonzero(first + second)
    return float((bins - 1) * (1 / max(first.sum(), 1) + 1 / max(second.sum(), 1)))
