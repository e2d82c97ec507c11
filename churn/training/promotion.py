"""Whether a challenger has earned the champion's place, and why, in plain words."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churn.metrics import Probabilities, auc_error
from churn.model.examples import Examples
from churn.model.metrics import Metrics, measure, row_losses
from churn.text import quoted_list

RESAMPLES = 2000
# Past this, customers are resampled in random groups: the same spread, in bounded time.
MAX_GROUPS = 2000
# With fewer leavers or stayers than this, a comparison says more about luck than about models.
MIN_JUDGED = 10
# One-sided, at 5%.
BEYOND_LUCK = 1.645
BEATEN_NETWORK = "default network"


@dataclass(frozen=True)
class Difference:
    """The challenger's log-loss minus a rival's, with its 95% interval. Below zero is better."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"difference {self.mean:+.4f}, 95% interval {self.low:+.4f} to {self.high:+.4f}"


@dataclass(frozen=True)
class Decision:
    promote: bool
    reason: str
    # Refused for being less accurate than the champion, and for nothing else.
    lost_to_champion: bool
    metrics: dict[str, Metrics]
    evidence: dict[str, Any]


def paired_bootstrap(excess_loss: NDArray[np.float64], customers: NDArray[np.uint64]) -> Difference:
    """Return the mean and its interval, resampling whole customers with all their rows."""
    group = np.unique(customers, return_inverse=True)[1] % MAX_GROUPS
    losses, rows = np.bincount(group, weights=excess_loss), np.bincount(group)
    drawn = np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows)))
    low, high = np.quantile(losses[drawn].sum(axis=1) / rows[drawn].sum(axis=1), [0.025, 0.975])
    return Difference(float(excess_loss.mean()), float(low), float(high))


def has_too_few(judged: Examples) -> bool:
    return bool(min(judged.churned.sum(), (~judged.churned).sum()) < MIN_JUDGED)


def decide(
    judged: Examples,
    predictions: Mapping[str, Probabilities],
    *,
    learnt_rate: float,
    leaks: Mapping[str, str],
    incomparable: str | None = None,
) -> Decision:
    """Judge "challenger" against "baseline", chance and, if there is one, "champion".

    BEATEN_NETWORK is there when the baseline has taken its place as the challenger.
    """
    predictions = {**predictions, "chance": np.full(len(judged), learnt_rate)}
    metrics = {name: measure(judged.churned, found) for name, found in predictions.items()}
    losses = {name: row_losses(judged.churned, found) for name, found in predictions.items()}
    against = {
        name: paired_bootstrap(losses["challenger"] - loss, judged.customers)
        for name, loss in losses.items()
        if name != "challenger"
    }
    leavers = int(judged.churned.sum())
    too_few = has_too_few(judged)
    lost_to_champion = False
    if leaks:
        promote, reason = False, _leak_reason(leaks)
    elif too_few:
        promote, reason = _with_little_evidence(judged, against, incomparable)
    elif against["chance"].mean >= 0 or not _ranks_beyond_luck(metrics["challenger"], leavers):
        promote, reason = False, _chance_reason(metrics)
    else:
        promote, reason = _against_champion(metrics, against.get("champion"), incomparable)
        lost_to_champion = not promote
    if BEATEN_NETWORK in metrics:
        reason += (
            " The challenger is the logistic baseline, which beat the default network beyond "
            f"noise: log-loss {metrics['baseline'].log_loss:.4f} against "
            f"{metrics[BEATEN_NETWORK].log_loss:.4f}."
        )
    elif against["baseline"].mean > 0:
        margin = "beyond" if against["baseline"].low > 0 and not too_few else "within"
        reason += (
            f" The logistic baseline wins, {margin} noise: log-loss "
            f"{metrics['baseline'].log_loss:.4f} against the challenger's "
            f"{metrics['challenger'].log_loss:.4f}."
        )
    evidence = {
        "judged_rows": len(judged),
        "judged_leavers": leavers,
        "metrics": {name: asdict(found) for name, found in metrics.items()},
        "log_loss_against": {name: asdict(found) for name, found in against.items()},
        "serves_baseline": BEATEN_NETWORK in metrics,
        "leaks": dict(leaks),
        "champion_not_compared": incomparable,
    }
    return Decision(promote, reason, lost_to_champion, metrics, evidence)


def _ranks_beyond_luck(challenger: Metrics, leavers: int) -> bool:
    """Run the Mann-Whitney test, since a useless model often edges ahead on log-loss."""
    spread = auc_error(challenger.rows, leavers)
    return challenger.auc is not None and bool(challenger.auc > 0.5 + BEYOND_LUCK * spread)


def _leak_reason(leaks: Mapping[str, str]) -> str:
    first = next(iter(leaks))
    return (
        f"The challenger rests on a leak in {quoted_list(list(leaks))} "
        f"({leaks[first].rstrip('.')}). "
        "In churn.toml, add left_out under each such column, "
        "or keep = true if it is really known before a customer leaves."
    )


def _chance_reason(metrics: Mapping[str, Metrics]) -> str:
    challenger = metrics["challenger"]
    return (
        f"The challenger is no better than chance: ROC-AUC {challenger.auc:.3f}, and log-loss "
        f"{challenger.log_loss:.4f} against {metrics['chance'].log_loss:.4f} from giving "
        "everyone the same probability."
    )


def _with_little_evidence(
    judged: Examples, against: Mapping[str, Difference], incomparable: str | None
) -> tuple[bool, str]:
    leavers = int(judged.churned.sum())
    counts = f"the held-out customers include {leavers:,} who left, of {len(judged):,}"
    if "champion" in against:
        return False, f"There is too little evidence to replace the champion: {counts}."
    if against["chance"].low > 0 and leavers:
        return False, f"The challenger is no better than chance ({against['chance']})."
    return True, f"{_no_champion(incomparable)} The challenger's accuracy is unproven: {counts}."


def _against_champion(
    metrics: Mapping[str, Metrics], difference: Difference | None, incomparable: str | None
) -> tuple[bool, str]:
    loss = f"log-loss {metrics['challenger'].log_loss:.4f} against"
    if difference is None:
        beats_chance = f"The challenger beats chance: {loss} {metrics['chance'].log_loss:.4f}."
        return True, f"{_no_champion(incomparable)} {beats_chance}"
    figures = f"{loss} {metrics['champion'].log_loss:.4f} ({difference})"
    if difference.low > 0:
        return False, f"The challenger is worse than the champion beyond noise: {figures}."
    if difference.high < 0:
        return True, f"The challenger is better than the champion: {figures}."
    return True, f"The challenger is as good as the champion, within noise: {figures}."


def _no_champion(incomparable: str | None) -> str:
    if incomparable is None:
        return "There is no champion yet."
    return f"No fair comparison with the champion exists, because {incomparable}."
