"""Cuts a number's range into a few bands that an agent can read out.

A band holds the values over its lower edge, up to and including its upper edge.
"""

import math
import sys

import numpy as np
from numpy.typing import NDArray

SHARES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98])
# A number with this few values has each one named, as is any value that this share of rows have.
FEW_VALUES = 12
COMMON_SHARE = 0.15


def band_edges(values: NDArray[np.float64]) -> list[float]:
    """Choose round edges for sorted, finite values."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= FEW_VALUES:
        named, edges = distinct, []
    else:
        named = distinct[counts >= COMMON_SHARE * len(values)]
        marks = np.unique(values[(SHARES * len(values)).astype(int)])
        gaps = np.diff(marks, prepend=-np.inf, append=np.inf)
        room = np.minimum(np.minimum(gaps[:-1], gaps[1:]), np.abs(marks)) / 4
        edges = [round_within(mark, slack) for mark, slack in zip(marks, room, strict=True)]
    return [float(edge) for edge in sorted({*edges, *named, *map(just_under, named)})]


def round_within(value: float, slack: float) -> float:
    """Return the value with the fewest significant digits that moves it no more than `slack`."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(number for number in rounded if abs(number - value) <= slack)


def just_under(value: float) -> float:
    # Under zero comes a subnormal number, which TensorFlow's threads would read as zero.
    return math.nextafter(value, -math.inf) if value else -sys.float_info.min


def describe_band(low: float, high: float) -> str:
    if low == just_under(high):
        return spell(high)
    if low == -math.inf:
        if high == math.inf:
            return "not blank"
        top = readable(high)
        return f"{spell(top)} or less" if top == high else f"under {spell(top)}"
    if high == math.inf:
        return f"over {spell(low)}"
    return f"{spell(low)} to {spell(readable(high))}"


def readable(edge: float) -> float:
    """Return the named value that an edge lies just under, or else the edge itself."""
    above = 0.0 if edge == just_under(0) else math.nextafter(edge, math.inf)
    return above if len(repr(above)) < len(repr(edge)) else edge


def spell(number: float) -> str:
    # Years take no comma, and adding zero turns -0.0 into 0.0.
    return format(number + 0.0, "," if abs(number) >= 10_000 else "").removesuffix(".0")
