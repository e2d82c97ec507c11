"""The charts of a model's report, as images that the page embeds. No user's text is drawn here."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, roc_curve

from churn.metrics import Outcomes, Probabilities
from churn.model.metrics import gains

# Told apart with any kind of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73")
GUIDE: dict[str, Any] = {"color": "#8a94a0", "linestyle": ":", "linewidth": 1.2}
MAX_POINTS = 400


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    image: str


def accuracy_charts(churned: Outcomes, predictions: Mapping[str, Probabilities]) -> list[Chart]:
    roc = _axes("Stayers flagged", "Leavers flagged")
    precision = _axes("Recall", "Precision")
    calibration = _axes("Predicted churn rate", "Actual churn rate")
    reach = _axes("Customers called, riskiest first", "Leavers reached")
    for position, (name, probability) in enumerate(predictions.items()):
        style: dict[str, Any] = {
            "label": name,
            "color": COLOURS[2 if name == "baseline" else position],
            "linewidth": 1.2 if position else 2,
            "zorder": 5 - position,
        }
        roc.plot(*_thinned(*roc_curve(churned, probability)[:2]), **style)
        precisions, recalls, _ = precision_recall_curve(churned, probability)
        precision.plot(*_thinned(recalls[:-1], precisions[:-1]), **style)
        calibration.plot(*_calibration(churned, probability), marker="o", markersize=4, **style)
        reach.plot(*_thinned(*gains(churned, probability)), **style)
    highest = max(calibration.get_xlim()[1], calibration.get_ylim()[1])
    for axes, top in ((roc, 1.0), (precision, 1.0), (calibration, highest), (reach, 1.0)):
        axes.plot([0, top], [churned.mean()] * 2 if axes is precision else [0, top], **GUIDE)
        axes.set(xlim=(0, top), ylim=(0, top * 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return [
        _chart(roc, "ROC", "Higher is better. The dotted line is chance."),
        _chart(precision, "Precision and recall", "The dotted line is the churn rate."),
        _chart(calibration, "Calibration", "On the dotted line, probabilities mean what they say."),
        _chart(reach, "Gains", "The dotted line is calling at random."),
    ]


def history_charts(history: Mapping[str, Sequence[float]]) -> list[Chart]:
    charts = []
    for measure, title in (("loss", "Loss"), ("accuracy", "Accuracy")):
        axes = _axes("Epoch", title)
        lines = (("training", measure), ("validation", f"val_{measure}"))
        for (label, key), colour in zip(lines, COLOURS, strict=False):
            if len(values := history.get(key, ())):
                epochs = range(1, len(values) + 1)
                axes.plot(epochs, values, label=label, color=colour, marker=".", markersize=4)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if axes.lines:
            charts.append(_chart(axes, f"{title} by epoch", ""))
    return charts


def performance_charts(performance: Sequence[Mapping[str, Any]]) -> list[Chart]:
    dated = sorted(performance, key=lambda row: str(row["as_of_date"]))
    dates = np.array([str(row["as_of_date"])[:10] for row in dated], "datetime64[D]")
    charts = []
    for title, floor, lines in (
        ("Churn rate", 0, {"predicted_rate": "predicted", "actual_rate": "actual"}),
        ("ROC-AUC", 0.5, {"auc": "ROC-AUC"}),
        ("Top-decile lift", 1, {"top_decile_lift": "lift"}),
        ("Brier score", 0, {"brier_score": "Brier score"}),
    ):
        axes = _axes("Scoring date", title)
        for (key, label), colour in zip(lines.items(), COLOURS, strict=False):
            values = np.array([row.get(key) for row in dated], np.float64)
            axes.plot(dates, values, label=label, color=colour, marker=".")
        # An axis that hugs its line makes noise look like decay.
        axes.update_datalim([(0, floor)], updatex=False)
        axes.autoscale_view()
        # Matplotlib would otherwise stretch one date over four years, and two over hours.
        axes.set_xlim(dates[0] - 2, dates[-1] + 2)
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        if "actual_rate" in lines:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        charts.append(_chart(axes, f"{title} by scoring date", ""))
    return charts


def _calibration(churned: Outcomes, probability: Probabilities) -> tuple[NDArray[Any], ...]:
    edges = np.quantile(probability, np.linspace(0, 1, 11)[1:-1])
    tenth = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
    rows = np.bincount(tenth)
    return np.bincount(tenth, probability) / rows, np.bincount(tenth, churned) / rows


def _thinned(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Keep points evenly spaced along the curve, so that its steep parts keep their shape."""
    distance = np.cumsum(np.abs(np.diff(x, prepend=x[0])) + np.abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(distance, np.linspace(0, distance[-1], MAX_POINTS)))
    return x[kept], y[kept]


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5.2, 3.6)).add_axes((0.16, 0.14, 0.79, 0.83))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebef")
    return axes


def _chart(axes: Axes, title: str, caption: str) -> Chart:
    if len(axes.lines) > 1:
        axes.legend(frameon=False)
    image = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    encoded = base64.b64encode(image.getvalue()).decode()
    return Chart(title, caption, f"data:image/svg+xml;base64,{encoded}")
