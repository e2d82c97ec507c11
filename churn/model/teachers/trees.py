"""Teachers made of trees, with one member for each fold."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier

from churn.model.teachers.data import Floats, Rows, TeacherData

Member = Callable[[Floats], Floats]
# Takes the lessons, the fold to leave out and a seed.
Grower = Callable[[TeacherData, int, int], Member]

MAX_ROUNDS = 500
MAX_CELLS_SEEN = 4_000_000_000


def boost_shallow(teacher_data: TeacherData, fold: int, seed: int) -> Member:
    shape = {"max_depth": 5, "min_samples_leaf": 4, "max_features": 0.4, "l2_regularization": 3}
    return boost(teacher_data, fold, seed, 0.07, shape)


def boost_bushy(teacher_data: TeacherData, fold: int, seed: int) -> Member:
    shape = {
        "max_leaf_nodes": 64,
        "min_samples_leaf": 5,
        "max_features": 0.25,
        "l2_regularization": 1,
    }
    return boost(teacher_data, fold, seed, 0.05, shape)


def boost(
    teacher_data: TeacherData, fold: int, seed: int, rate: float, shape: dict[str, float]
) -> Member:
    held_out = teacher_data.folds == fold
    positions, churned = teacher_data.rows.positions, teacher_data.churned
    # Large data gets fewer, longer steps.
    rounds = min(MAX_ROUNDS, MAX_CELLS_SEEN // positions.size)
    trees = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=rate * MAX_ROUNDS / rounds,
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


def grow_forest(teacher_data: TeacherData, fold: int, seed: int) -> Member:
    taught = teacher_data.folds != fold
    forest = ExtraTreesRegressor(60, min_samples_leaf=2, max_features=0.5, random_state=seed)
    forest.fit(teacher_data.rows.positions[taught], teacher_data.churned[taught])
    # Unanimous trees would give infinite log-odds.
    rate = teacher_data.churned.mean()
    return lambda positions: logit(forest.predict(positions).clip(rate / 20, 1 - (1 - rate) / 80))


class TreeTeacher:
    def __init__(
        self, teacher_data: TeacherData, grow: Grower, random: np.random.Generator
    ) -> None:
        self._members = [
            grow(teacher_data, fold, int(random.integers(2**30)))
            for fold in range(teacher_data.members)
        ]
        folds, positions = (
            teacher_data.folds[teacher_data.validation_rows],
            teacher_data.rows.positions[teacher_data.validation_rows],
        )
        self.out_of_fold = np.empty(len(folds), dtype=np.float32)
        for fold, member in enumerate(self._members):
            self.out_of_fold[folds == fold] = member(positions[folds == fold])

    def log_odds(self, rows: Rows) -> Floats:
        """Ask only one member about each row: the student averages them for nothing."""
        parts = np.array_split(rows.positions, len(self._members))
        answers = [member(part) for member, part in zip(self._members, parts, strict=True)]
        return np.concatenate(answers, dtype=np.float32)
