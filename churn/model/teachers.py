"""A blend of models too slow to serve, weighted by how they do on rows that they left out."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from churn.model.epochs import log_loss
from churn.model.lessons import Floats, Lessons, Rows
from churn.model.neural_teachers import ADDITIVE, DEEP, NeuralTeacher
from churn.model.tree_teachers import TreeTeacher, boost_bushy, boost_shallow, grow_forest

# On more cells than this a forest takes as long as all the others together, and adds little.
MOST_CELLS_FOR_FOREST = 1_000_000
PULL_TO_EQUAL_WEIGHTS = 5.0


class Teacher(Protocol):
    # The log-odds of each judged row, from the member that left it out.
    out_of_fold: Floats

    def log_odds(self, rows: Rows) -> Floats: ...


class Blend:
    def __init__(
        self, lessons: Lessons, random: np.random.Generator, progress: Callable[[str], None]
    ) -> None:
        progress("Training the teachers: neural networks")
        deep = NeuralTeacher(lessons, DEEP, random)
        self.history = deep.history
        self.teachers: list[Teacher] = [deep, NeuralTeacher(lessons, ADDITIVE, random)]
        growers = {"shallow boosted trees": boost_shallow, "bushy boosted trees": boost_bushy}
        has_forest = lessons.rows.tokens.size <= MOST_CELLS_FOR_FOREST
        if has_forest:
            growers["a forest"] = grow_forest
        for name, grow in growers.items():
            progress(f"Training the teachers: {name}")
            self.teachers.append(TreeTeacher(lessons, grow, random))
        opinions = np.column_stack([teacher.out_of_fold for teacher in self.teachers])
        *self.weights, self.intercept = weigh(opinions, lessons.churned[lessons.judged])
        # The last two, the bushy trees and the forest, lead where small groups behave alike.
        self.is_intricate = has_forest and sum(self.weights[-2:]) > sum(self.weights[:-2])

    def log_odds(self, rows: Rows) -> Floats:
        total = np.full(len(rows), self.intercept, dtype=np.float32)
        for teacher, weight in zip(self.teachers, self.weights, strict=True):
            if weight:
                total += weight * teacher.log_odds(rows)
        return total


def weigh(opinions: Floats, churned: NDArray[np.bool_]) -> list[float]:
    """Return a weight for each teacher, then an intercept. Fitting both calibrates the blend."""
    rows, teachers = opinions.shape
    design = np.column_stack([opinions, np.ones(rows)])
    equal = np.append(np.full(teachers, 1 / teachers), 0)
    pull = np.append(np.full(teachers, PULL_TO_EQUAL_WEIGHTS), 0)

    def loss_and_gradient(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        blended, offset = design @ weights, weights - equal
        loss = rows * log_loss(churned, blended) + pull @ offset**2
        return loss, design.T @ (expit(blended) - churned) + 2 * pull * offset

    bounds = [*[(0, None)] * teachers, (None, None)]
    return [float(x) for x in minimize(loss_and_gradient, equal, jac=True, bounds=bounds).x]
