"""Scales numbers and encodes categories for a plain network, the way tutorials do."""

from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from churn.model.encoder import Encoder, NumberBins, Tokens, read_numbers
from churn.settings.model import ModelSettings

MAX_ONE_HOT_COLUMNS = 100
# Scaled values are clipped, so that an absurd one cannot overflow into NaN.
MAX_INPUT = 1e4


class ScaledNumber(BaseModel):
    """One input. A blank counts as the mean."""

    feature: int
    mean: float
    origin: float
    unit: float


class Ordinal(ScaledNumber):
    """One input: a category's place in alphabetical order. Any other value counts as the mean."""

    tokens: list[int]


class OneHot(BaseModel):
    """One input for each token."""

    feature: int
    tokens: list[int]


class PlainInputs(BaseModel):
    numbers: list[ScaledNumber] = []
    ordinals: list[Ordinal] = []
    one_hots: list[OneHot] = []

    @classmethod
    def learn(
        cls,
        encoder: Encoder,
        table: pa.Table,
        tokens: Tokens,
        settings: ModelSettings,
        max_one_hot_columns: int = MAX_ONE_HOT_COLUMNS,
    ) -> Self:
        inputs = cls()
        for index, feature in enumerate(encoder.features):
            if isinstance(feature, NumberBins):
                scale = learn_scale(read_numbers(table[feature.name]), settings)
                inputs.numbers.append(ScaledNumber(feature=index, **scale))
                continue
            seen, places, counts = np.unique(
                tokens[:, index], return_inverse=True, return_counts=True
            )
            if settings.encoding == "ordinal":
                scale = learn_scale(places.astype(np.float64), settings)
                inputs.ordinals.append(Ordinal(feature=index, tokens=seen.tolist(), **scale))
                continue
            common = np.sort(seen[np.argsort(-counts, kind="stable")[:max_one_hot_columns]])
            # Of two values, either one says everything.
            if len(common) == 2 or (len(common) > 2 and settings.encoding == "drop-first"):
                common = common[1:]
            inputs.one_hots.append(OneHot(feature=index, tokens=common.tolist()))
        return inputs

    @property
    def owners(self) -> list[int]:
        """The feature that each input comes from."""
        scaled = [column.feature for column in (*self.numbers, *self.ordinals)]
        return scaled + [column.feature for column in self.one_hots for _ in column.tokens]

    def encode(self, encoder: Encoder, table: pa.Table, tokens: Tokens) -> NDArray[np.float32]:
        columns: list[NDArray[np.float32] | NDArray[np.bool_]] = []
        for number in self.numbers:
            values = read_numbers(table[encoder.features[number.feature].name])
            columns.append(apply_scale(values, number))
        for ordinal in self.ordinals:
            own = tokens[:, ordinal.feature]
            places = np.where(
                np.isin(own, ordinal.tokens), np.searchsorted(ordinal.tokens, own), np.nan
            )
            columns.append(apply_scale(places, ordinal))
        for one_hot in self.one_hots:
            columns.append(tokens[:, [one_hot.feature]] == one_hot.tokens)
        return np.column_stack(columns).astype(np.float32, copy=False)


def learn_scale(values: NDArray[np.float64], settings: ModelSettings) -> dict[str, float]:
    # Sorted, so that sums do not depend on row order; clipped, so that squares stay finite.
    known = np.sort(values[np.isfinite(values)]).clip(-1e100, 1e100)
    if not len(known):
        return {"mean": 0.0, "origin": 0.0, "unit": 1.0}
    standard = settings.scaling == "standard"
    origin, unit = (known.mean(), known.std()) if standard else (known[0], np.ptp(known))
    return {"mean": known.mean(), "origin": origin, "unit": unit if np.ptp(known) else 1.0}


def apply_scale(values: NDArray[np.float64], scale: ScaledNumber) -> NDArray[np.float32]:
    reach = MAX_INPUT * scale.unit
    shifted = np.where(np.isnan(values), scale.mean, values) - scale.origin
    return np.asarray(shifted.clip(-reach, reach) / scale.unit, dtype=np.float32)
