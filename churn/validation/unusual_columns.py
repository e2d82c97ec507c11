"""Finds the columns that changed in a way that earlier nights, or the priors, don't explain."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, permutations
from math import sqrt

import numpy as np

from churn.settings.gate import GateSettings
from churn.validation.column_changes import (
    ColumnChange,
    is_far,
    measure_categories,
    measure_numbers,
    measure_shift,
)
from churn.validation.customer_sample import Pair, category_codes
from churn.validation.profile import TrainingReference
from churn.validation.usual_changes import NightChange, Usual, of_column

# A change must exceed the usual one by this factor, and by this share of the customers.
USUAL_FACTOR = 1.5
MARGIN = 0.04
# A small sample must also clear this many standard errors.
NOISE = 4
# The priors, for a kind of night that hasn't been seen. Real changes add up day by day.
PRIOR_FOR_EACH_DAY = 0.004
PRIOR_CATEGORIES, PRIOR_CATEGORIES_AT_MONTH_TURN = 0.12, 0.25
PRIOR_DISORDER = 0.8
MAX_LEVEL_FACTOR = 1.5
NEVER_FALLS = re.compile(r"tenure|lifetime|total|(^|[^a-z])age($|[^a-z])|months?[\W_]?(on|as|with)")
WEEKEND_OR_MONDAY = {5, 6, 0}


@dataclass(frozen=True)
class Finding:
    column: str
    # The check's name starts with it: "blank", "units" or "changed".
    kind: str
    expected: str
    observed: str
    cause: str
    # True where a column that is new every day would look the same, and too few nights can tell.
    is_doubtful: bool = False
    # True where the whole night is wrong, however little the scores move.
    is_fatal: bool = False


def measure_columns(pair: Pair, reference: TrainingReference) -> dict[str, ColumnChange]:
    changes = {}
    for name in pair.names:
        old, new = pair.old(name), pair.new(name)
        if pair.now.is_category(name):
            trained = reference.scales[name].categories if name in reference.scales else None
            changes[name] = measure_categories(
                old, new, category_codes(trained) if trained else old
            )
        elif np.isin(old[~np.isnan(old)], (0, 1)).all() and np.nanmax(new, initial=0) <= 1:
            changes[name] = measure_categories(old, new)
        else:
            changes[name] = measure_numbers(old, new)
        if changes[name].changed > MARGIN:
            changes[name].shifted = measure_shift(
                old, new, pair.beside(name), pair.now.is_category(name)
            )
    return changes


def find_unusual_columns(pair: Pair, usual: Usual, gate: GateSettings) -> dict[str, Finding]:
    """Return the first thing that is wrong with each column, of those where something is."""
    swaps, found = _find_swaps(pair, usual.tonight), {}
    for name in usual.tonight.columns:
        column = _Column(name, usual, len(pair.rows_now))
        findings = chain(column.misplaced(swaps.get(name)), column.defaults(), column.moves(gate))
        if finding := next(findings, None):
            found[name] = finding
    return found


def find_creep(pair: Pair, usual: Usual) -> dict[str, Finding]:
    """Return the steady columns that have gone wrong a little at a time since an older night."""
    columns = (_Column(name, usual, len(pair.rows_now)) for name in usual.tonight.columns)
    return {each.name: finding for each in columns if (finding := next(each.defaults(), None))}


@dataclass(frozen=True)
class _Column:
    name: str
    usual: Usual
    customers: int

    @property
    def change(self) -> ColumnChange:
        return self.usual.tonight.columns[self.name]

    @cached_property
    def is_counter(self) -> bool:
        return self.usual.is_counter(self.name)

    @property
    def may_reset(self) -> bool:
        """Whether it is a counter that may have started again, with a new month or a new week."""
        usual = self.usual
        is_new_week = bool(usual.tonight.weekdays & WEEKEND_OR_MONDAY) and (
            not usual.knows_the_rhythm or usual.highest(of_column(self.name, "fell")) > 0.5
        )
        return self.is_counter and (usual.tonight.turns_the_month or is_new_week)

    def misplaced(self, swapped_with: str | None) -> Iterator[Finding]:
        """Yield the signs that the earlier values are now in another column or another row."""
        if swapped_with:
            cause = f"It holds the earlier values of {swapped_with}. Are the two swapped?"
            yield self._finding("changed", "changed", "changed", cause)
        if self._exceeds("shifted", 0):
            cause = "The earlier values are in the next rows. Are its rows shifted?"
            yield self._finding("changed", "changed", "changed", cause)

    def defaults(self) -> Iterator[Finding]:
        """Yield the signs of a failed join or a change of units, which need no history."""
        change, prior = self.change, PRIOR_FOR_EACH_DAY * self.usual.tonight.days
        if self._exceeds("blanked", prior):
            yield self._finding("blank", "blanked", "went blank", "Did a join fail for some rows?")
        if self.is_counter:
            return
        if self._exceeds("rescaled", prior):
            what = f"was multiplied by about {change.factor:.3g}"
            yield self._finding("units", "rescaled", what, "Have its units changed?")
        is_restless = change.is_restless or self.usual.is_restless(self.name)
        # Where as many went the other way, the values have been moved about and not filled in.
        if (
            change.piled > change.far / 2
            and self._exceeds("piled", prior)
            and not (is_restless and self._may_be_a_quiet_day())
        ):
            yield self._finding(
                "changed", "piled", "changed to one value", "Is a default filled in?"
            )

    def moves(self, gate: GateSettings) -> Iterator[Finding]:
        """Yield the changes that are too many or too far, for this column."""
        change, tonight, is_known = self.change, self.usual.tonight, self.usual.knows_the_rhythm
        prior, shifted = PRIOR_FOR_EACH_DAY * tonight.days, "Are its rows shifted?"
        if not change.old_level:
            prior += PRIOR_CATEGORIES_AT_MONTH_TURN if tonight.turns_the_month else PRIOR_CATEGORIES
            if self._exceeds("far", 0 if is_known else prior):
                cause = "Are its values flipped or renamed?" if change.far > 0.9 else shifted
                yield self._finding("changed", "far", "changed", cause)
            return
        if self.may_reset:
            return
        if self.is_counter and self._exceeds("fell", 0):
            yield self._finding("changed", "fell", "went down", "It only counts up at this date.")
        yield from self._level(gate)
        if self._exceeds("replaced", prior):
            yield self._finding("changed", "replaced", "changed to an unrelated value", shifted)
        if self._exceeds("disorder", 0.1 + prior if is_known else PRIOR_DISORDER, factor=1.2):
            finding = self._finding("changed", "changed", "changed", shifted)
            yield replace(finding, is_doubtful=not self.usual.changes_of(self.name))
        if is_known and not self.is_counter and self._exceeds("far", prior):
            yield self._finding("changed", "far", "moved far", "Is it worked out as before?")
        if change.rose < 0.05 * change.fell and self._never_falls() and self._exceeds("fell", 0.2):
            finding = self._finding("changed", "fell", "went down", "Is this an older file?")
            yield replace(finding, is_fatal=change.fell > 0.5)

    def _level(self, gate: GateSettings) -> Iterator[Finding]:
        """Compare a restless column's size with the last week's, since its customers say little."""
        if not (self.usual.is_restless(self.name) or self.change.is_restless):
            return
        week = [each.level for each in self.usual.changes_of(self.name)[-7:]]
        level, levels = self.change.level, [self.change.old_level, *week]
        if self.is_counter:
            # It grows by about a day's share of what it has counted so far, or less.
            night = self.usual.tonight
            growth = max(night.as_of.day - 1, 1) / max(night.as_of.day - 1 - night.days, 1)
            levels = [self.change.old_level, self.change.old_level * max(growth, *self._growths())]
        limit = MAX_LEVEL_FACTOR if self.usual.knows_the_rhythm else gate.max_unit_factor
        if not self.usual.knows_the_rhythm and self.usual.tonight.weekdays & {0, 1}:
            # All that we have seen so far may be a quiet weekend.
            limit *= gate.max_unit_factor
        limit *= 1 + NOISE / sqrt(self.customers) + PRIOR_FOR_EACH_DAY * self.usual.tonight.days
        fell = limit * level < min(levels) and not self._may_be_a_quiet_day()
        if fell or level > limit * max(levels):
            factor = level / (min(levels) if fell else max(levels))
            expected = f"values within a factor of {limit:.1f} of the recent ones"
            yield Finding(
                self.name,
                "units",
                expected,
                f"ones {factor:.2g} times as large",
                "Have its units changed?",
            )

    def _growths(self) -> Iterator[float]:
        """Yield a counter's earlier growth on this weekday, in case it counts by the week."""
        yield 1
        for night in self.usual.earlier[-21:]:
            change = night.columns.get(self.name)
            is_alike = night.weekdays & self.usual.tonight.weekdays and night.as_of.day > 10
            if change and change.old_level and is_alike:
                yield change.level / change.old_level

    def _exceeds(self, measure: str, prior: float, factor: float = USUAL_FACTOR) -> bool:
        limit = max(prior, factor * self.usual.highest(of_column(self.name, measure))) + MARGIN
        noise = NOISE * sqrt(min(limit, 0.25) / self.customers)
        return bool(getattr(self.change, measure) > limit + noise)

    def _may_be_a_quiet_day(self) -> bool:
        """Say whether a restless column might do this each week or month, for all we know."""
        tonight = self.usual.tonight
        is_special = tonight.turns_the_month or bool(tonight.weekdays & WEEKEND_OR_MONDAY)
        # Its first changes say nothing yet about what is usual.
        is_new = len(self.usual.earlier) < 3 and self.change.level > 0.25 * self.change.old_level
        return not self.usual.knows_the_rhythm and (is_special or is_new)

    def _never_falls(self) -> bool:
        earlier = self.usual.changes_of(self.name)
        # Prices rise more often than they fall, but not on several nights out of a few.
        has_only_risen = sum(each.rose > 0.5 for each in earlier) >= max(2, len(earlier) / 40)
        return has_only_risen or bool(NEVER_FALLS.search(self.name.lower()))

    def _finding(self, kind: str, measure: str, what: str, cause: str) -> Finding:
        typical = self.usual.typical(of_column(self.name, measure))
        usual = "few customers" if typical is None else f"the usual {typical:.0%}"
        observed = f"that it {what} for {getattr(self.change, measure):.0%} of customers"
        return Finding(self.name, kind, usual, observed, cause)


def _find_swaps(pair: Pair, tonight: NightChange) -> dict[str, str]:
    """Return the columns that hold each other's earlier values, each with the other's name."""

    def holds(name: str, other: str) -> bool:
        old, new = pair.old(other)[:1000], pair.new(name)[:1000]
        if np.isnan(old).all() or pair.now.is_category(name) != pair.now.is_category(other):
            return False
        differs = (old != new) & ~np.isnan(old) if pair.now.is_category(name) else is_far(old, new)
        return bool(differs.mean() < 0.25 * min(tonight.columns[name].far, 0.4))

    moved = [name for name, change in tonight.columns.items() if change.far > 0.1]
    most = sorted(moved, key=lambda name: -tonight.columns[name].far)[:12]
    return {a: b for a, b in permutations(most, 2) if holds(a, b) and holds(b, a)}
