"""Teachers made of trees, with one member for each fold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier

from churn.model.lessons import Floats, Lessons, Rows

Member = Callable[[Floats], Floats]

SHALLOW = {
    "max_depth": 5,
    "learning_rate": 0.07,
    "max_features": 0.4,
    "l2_regularization": 3,
    "min_samples_leaf": 4,
}
BUSHY = {
    "max_leaf_nodes": 64,
    "learning_rate": 0.05,
    "max_features": 0.25,
    "l2_regularization": 1,
    "min_samples_leaf": 5,
}


def boost(lessons: Lessons, fold: int, seed: int, design: dict[str, Any]) -> Member:
    held_out = lessons.folds == fold
    positions, churned = lessons.rows.positions, lessons.churned
    trees = HistGradientBoostingClassifier(
        max_iter=500, early_stopping=True, n_iter_no_change=25, random_state=seed, **design
    )
    trees.fit(
        positions[~held_out], churned[~held_out], X_val=positions[held_out], y_val=churned[held_out]
    )
    member: Member = trees.decision_function
    return member


def grow_forest(lessons: Lessons, fold: int, seed: int) -> Member:
    taught = lessons.folds != fold
    forest = ExtraTreesRegressor(60, min_samples_leaf=2, max_features=0.5, random_state=seed)
    forest.fit(lessons.rows.positions[taught], lessons.churned[taught])
    floor = lessons.churned.mean() / 20
    return lambda positions: logit(forest.predict(positions).clip(floor, 0.99))


class TreeTeacher:
    def __init__(
        self,
        lessons: Lessons,
        grow: Callable[[Lessons, int, int], Member],
        random: np.random.Generator,
    ) -> None:
        self._members = [
            grow(lessons, fold, int(random.integers(2**30))) for fold in range(lessons.members)
        ]
        folds, positions = lessons.folds[lessons.judged], lessons.rows.positions[lessons.judged]
        self.out_of_fold = np.empty(len(folds), dtype=np.float32)
        for fold, member in enumerate(self._members):
            self.out_of_fold[folds == fold] = member(positions[folds == fold])

    def log_odds(self, rows: Rows) -> Floats:
        """Ask one member about each row. The student averages them, at a fifth of the cost."""
        parts = np.array_split(rows.positions, len(self._members))
        return np.concatenate(
            [member(part) for member, part in zip(self._members, parts, strict=True)],
            dtype=np.float32,
        )
