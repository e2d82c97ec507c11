"""Checks that the champion is being shown the kind of data that it learned from."""

from collections.abc import Collection, Iterator
from math import exp, log, sqrt

from churn.settings.contract import Contract
from churn.settings.gate import GateSettings
from churn.validation.checks import Check
from churn.validation.profile import (
    Bins,
    FeatureStats,
    Profile,
    TrainingReference,
    psi,
    psi_by_chance,
)

# Each check must also clear this many standard errors, so that a small extract raises no alarm.
NOISE = 5
MAX_NEW_BLANKS = 0.2
MIN_FILLED_PART = 0.1
MAX_NEW_CATEGORIES = 0.5
# A flag that was almost never set may honestly stop being set.
MAX_ALREADY_CONSTANT = 0.99

# Fewer rows than this beyond the training data are no news.
MIN_UNSEEN_SHARE = 0.05
RETRAIN = "If the change is here to stay, run churn train on data that has it."


def compare_with_training(
    profile: Profile,
    reference: TrainingReference,
    contract: Contract,
    settings: GateSettings,
    restless: Collection[str] = (),
) -> tuple[list[Check], dict[str, float]]:
    """Return the checks and each feature's drift. Recent nights vouch for `restless` columns."""
    trained = reference.nearest(profile)
    drift = {name: psi(trained[name].counts, profile[name].counts) for name in profile}
    stops: list[Check] = []
    warnings: list[Check] = []
    for name, now in profile.items():
        then, scale = trained[name], reference.scales[name]
        stops += [*_blank(name, now, then), *_unknown_categories(name, now, scale)]
        if name in restless:
            continue
        stops += _constant(name, now, scale)
        if contract.columns[name].type == "number":
            stops += _units(name, now, then, settings.max_unit_factor)
        warnings += _unseen(name, now, scale)
        if drift[name] > settings.drift_warning + psi_by_chance(then.counts, now.counts):
            expected = f"a PSI of at most {settings.drift_warning:g} against the training data"
            warnings.append(
                Check(f"drift:{name}", name, "warning", expected, f"{drift[name]:.2f}", RETRAIN)
            )
    fired = {check.name.partition(":")[0] for check in stops + warnings}
    passed = [
        Check(name, "Every feature", "passed", f"no {fault}", f"none among {len(profile)}")
        for name, fault in _FAULTS.items()
        if name not in fired
    ]
    return stops + warnings + passed, drift


_FAULTS = {
    "blank": "column gone blank",
    "constant": "column gone constant",
    "units": "change of units",
    "unknown_categories": "column of mostly unknown categories",
    "drift": "drift from the training data",
}


def _blank(name: str, now: FeatureStats, then: FeatureStats) -> Iterator[Check]:
    was, share = then.filled / then.rows, now.filled / now.rows
    error = sqrt(max(was * (1 - was), 1 / now.rows) * (1 / now.rows + 1 / then.rows))
    lost = was - share
    if lost > NOISE * error and (lost > MAX_NEW_BLANKS or share < was * MIN_FILLED_PART):
        yield Check(
            f"blank:{name}",
            f"{name} has gone blank",
            "failed",
            f"about {1 - was:.0%} blank, as in training",
            f"{1 - share:.0%}",
            "Find out why the export leaves it out.",
        )


def _constant(name: str, now: FeatureStats, scale: Bins) -> Iterator[Check]:
    # All new categories share one place, so they would look like one value.
    one_value = now.low == now.high and not (scale.categories is not None and now.unseen)
    by_chance = scale.commonest_share**now.filled
    if one_value and scale.commonest_share <= MAX_ALREADY_CONSTANT and by_chance < 1e-6:
        yield Check(
            f"constant:{name}",
            f"{name} has gone constant",
            "failed",
            "several values, as in training",
            f"one value on all {now.filled:,} filled rows",
            "Find out whether the export fills in a default.",
        )


def _unknown_categories(name: str, now: FeatureStats, scale: Bins) -> Iterator[Check]:
    if scale.categories is None or now.filled < NOISE:
        return
    share = now.unseen / now.filled
    if share > scale.single_share + MAX_NEW_CATEGORIES * (1 - scale.single_share):
        yield Check(
            f"unknown_categories:{name}",
            f"{name} has mostly unknown categories",
            "failed",
            "the categories of the training data",
            f"new ones on {share:.0%} of rows",
            f'If they were renamed, add map = {{ "NEW" = "OLD" }} under [columns.{name}] in '
            "churn.toml.",
        )


def _units(name: str, now: FeatureStats, then: FeatureStats, limit: float) -> Iterator[Check]:
    """Compare geometric means: a change of units moves them by its factor; outliers barely do."""
    if not (now.nonzero and then.nonzero):
        return
    usual = then.log_sum / then.nonzero
    shift = now.log_sum / now.nonzero - usual
    variance = max(then.log_squares / then.nonzero - usual**2, 0)
    if abs(shift) > max(log(limit), NOISE * sqrt(variance * (1 / now.nonzero + 1 / then.nonzero))):
        yield Check(
            f"units:{name}",
            f"{name} seems to have changed units",
            "failed",
            f"values within a factor of {limit:g} of the training data's",
            f"ones about {exp(abs(shift)):,.0f} times {'larger' if shift > 0 else 'smaller'}",
            f"Deliver it in the units that the model learned. {RETRAIN}",
        )


def _unseen(name: str, now: FeatureStats, scale: Bins) -> Iterator[Check]:
    if (
        now.unseen
        <= (MIN_UNSEEN_SHARE + 2 * scale.single_share * (scale.categories is not None)) * now.rows
        + NOISE
    ):
        return
    kind, known = ("range", "numbers near the range of")
    if scale.categories is not None:
        kind, known = ("new_categories", "categories seen in")
    observed = f"others for {now.unseen / now.rows:.0%} of customers, who were scored all the same"
    yield Check(f"{kind}:{name}", name, "warning", f"{known} the training data", observed)
