"""Teachers made of trees, with one member for each fold."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier

from churn.model.lessons import Floats, Lessons, Rows

Member = Callable[[Floats], Floats]
# Takes the lessons, the fold to leave out and a seed.
Grower = Callable[[Lessons, int, int], Member]

MOST_ROUNDS = 500
MOST_CELLS_SEEN = 4_000_000_000


def boost_shallow(lessons: Lessons, fold: int, seed: int) -> Member:
    shape = {"max_depth": 5, "min_samples_leaf": 4, "max_features": 0.4, "l2_regularization": 3}
    return boost(lessons, fold, seed, 0.07, shape)


def boost_bushy(lessons: Lessons, fold: int, seed: int) -> Member:
    shape = {
        "max_leaf_nodes": 64,
        "min_samples_leaf": 5,
        "max_features": 0.25,
        "l2_regularization": 1,
    }
    return boost(lessons, fold, seed, 0.05, shape)


def boost(lessons: Lessons, fold: int, seed: int, rate: float, shape: dict[str, float]) -> Member:
    held_out = lessons.folds == fold
    positions, churned = lessons.rows.positions, lessons.churned
    # Large data gets fewer, longer steps.
    rounds = min(MOST_ROUNDS, MOST_CELLS_SEEN // positions.size)
    trees = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=rate * MOST_ROUNDS / rounds,
        early_stopping=True,
        n_iter_no_change=25,
        random_state=seed,
        **shape,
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
    # Unanimous trees would give infinite log-odds.
    rate = lessons.churned.mean()
    return lambda positions: logit(forest.predict(positions).clip(rate / 20, 1 - (1 - rate) / 80))


class TreeTeacher:
    def __init__(self, lessons: Lessons, grow: Grower, random: np.random.Generator) -> None:
        self._members = [
            grow(lessons, fold, int(random.integers(2**30))) for fold in range(lessons.members)
        ]
        folds, positions = lessons.folds[lessons.judged], lessons.rows.positions[lessons.judged]
        self.out_of_fold = np.empty(len(folds), dtype=np.float32)
        for fold, member in enumerate(self._members):
            self.out_of_fold[folds == fold] = member(positions[folds == fold])

    def log_odds(self, rows: Rows) -> Floats:
        """Ask only one member about each row: the student averages them for nothing."""
        parts = np.array_split(rows.positions, len(self._members))
        answers = [member(part) for member, part in zip(self._members, parts, strict=True)]
        return np.concatenate(answers, dtype=np.float32)
