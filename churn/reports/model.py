"""The report of a training run, an evaluation or a cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from churn.metrics import Outcomes, Probabilities, has_both_classes
from churn.model.examples import Examples
from churn.model.metrics import Metrics, best_f1_threshold, confusion
from churn.reports.charts import accuracy_charts, history_charts, performance_charts
from churn.reports.distributions import distribution
from churn.reports.page import write_page

# Shares are steady to a fraction of a percent well before this.
DISTRIBUTION_ROWS = 100_000


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str


def write_model_report(
    path: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    notes: Sequence[str],
    examples: Examples,
    captions: Mapping[str, str],
    churned: Outcomes,
    predictions: Mapping[str, Probabilities],
    metrics: Mapping[str, Metrics],
    importance: Mapping[str, float],
    history: Mapping[str, Sequence[float]],
    verdict: Verdict | None = None,
    performance: Sequence[Mapping[str, Any]] = (),
) -> None:
    """Describe the examples, and judge the predictions against `churned`.

    The report is about the first model in `predictions`.
    """
    subject, probability = next(iter(predictions.items()))
    ranked = has_both_classes(churned)
    thresholds = {"At 0.5": 0.5}
    if ranked:
        thresholds["At the best F1"] = best_f1_threshold(churned, probability)
    sample = examples.sample(DISTRIBUTION_ROWS)
    if not has_both_classes(sample.churned):
        sample = examples
    total = sum(importance.values()) or 1.0
    write_page(
        path,
        "model.html",
        title=title,
        verdict=verdict,
        facts=facts,
        notes=notes,
        subject=subject,
        metrics=metrics,
        accuracy_charts=accuracy_charts(churned, predictions) if ranked else [],
        confusions={name: confusion(churned, probability, at) for name, at in thresholds.items()},
        history_charts=history_charts(history),
        performance_charts=performance_charts(performance) if performance else [],
        rows=len(examples),
        leavers=int(examples.churned.sum()),
        sampled_rows=len(sample),
        features=[
            {
                "caption": captions.get(name, name),
                "importance": size / total,
                "groups": distribution(sample.features[name], sample.churned),
            }
            for name, size in sorted(importance.items(), key=lambda item: -item[1])
        ],
    )
