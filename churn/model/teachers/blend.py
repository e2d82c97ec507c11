"""A blend of models too slow to serve, weighted by how they do on rows that they left out."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from churn.metrics import log_losses
from churn.model.teachers.data import Floats, Rows, TeacherData
from churn.model.teachers.neural import ADDITIVE, DEEP, NeuralTeacher
from churn.model.teachers.trees import TreeTeacher, boost_bushy, boost_shallow, grow_forest
from churn.progress import log_progress

# On more cells than this a forest takes as long as all the others together, and adds little.
MAX_CELLS_FOR_FOREST = 1_000_000
PULL_TO_EQUAL_WEIGHTS = 5.0


class Teacher(Protocol):
    # The log-odds of each judged row, from the member that left it out.
    out_of_fold: Floats

    def log_odds(self, rows: Rows) -> Floats: ...


class Blend:
    def __init__(self, teacher_data: TeacherData, random: np.random.Generator) -> None:
        log_progress("Training the teachers: neural networks")
        deep = NeuralTeacher(teacher_data, DEEP, random)
        self.history = deep.history
        self.teachers: list[Teacher] = [deep, NeuralTeacher(teacher_data, ADDITIVE, random)]
        growers = {"shallow boosted trees": boost_shallow, "bushy boosted trees": boost_bushy}
        has_forest = teacher_data.rows.tokens.size <= MAX_CELLS_FOR_FOREST
        if has_forest:
            growers["a forest"] = grow_forest
        for name, grow in growers.items():
            log_progress(f"Training the teachers: {name}")
            self.teachers.append(TreeTeacher(teacher_data, grow, random))
        predictions = np.column_stack([teacher.out_of_fold for teacher in self.teachers])
        *self.weights, self.intercept = weigh(
            predictions, teacher_data.churned[teacher_data.validation_rows]
        )
        # The last two, the bushy trees and the forest, lead where small groups behave alike.
        self.needs_large_student = has_forest and sum(self.weights[-2:]) > sum(self.weights[:-2])

    def log_odds(self, rows: Rows) -> Floats:
        total = np.full(len(rows), self.intercept, dtype=np.float32)
        for teacher, weight in zip(self.teachers, self.weights, strict=True):
            if weight:
                total += weight * teacher.log_odds(rows)
        return total


def weigh(predictions: Floats, churned: NDArray[np.bool_]) -> list[float]:
    """Return a weight for each teacher, then an intercept. Fitting both calibrates the blend."""
    rows, teachers = predictions.shape
    design = np.column_stack([predictions, np.ones(rows)])
    equal = np.append(np.full(teachers, 1 / teachers), 0)
    pull = np.append(np.full(teachers, PULL_TO_EQUAL_WEIGHTS), 0)

    def loss_and_gradient(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        blended, offset = design @ weights, weights - equal
        loss = rows * float(log_losses(churned, blended).mean()) + pull @ offset**2
        return loss, design.T @ (expit(blended) - churned) + 2 * pull * offset

    bounds = [*[(0, None)] * teachers, (None, None)]
    return [float(x) for x in minimize(loss_and_gradient, equal, jac=True, bounds=bounds).x]
