"""Who the simulated company's customers are, and how inclined each is to leave."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

ADD_ONS = {
    "OnlineSecurity": 0.37,
    "OnlineBackup": 0.44,
    "DeviceProtection": 0.44,
    "TechSupport": 0.37,
    "StreamingTV": 0.49,
    "StreamingMovies": 0.49,
}
CHOICES = {
    "gender": ("Female", "Male"),
    "Partner": ("No", "Yes"),
    "Dependents": ("No", "Yes"),
    "PhoneService": ("No", "Yes"),
    "MultipleLines": ("No", "Yes", "No phone service"),
    "InternetService": ("DSL", "Fiber optic", "No"),
    **dict.fromkeys(ADD_ONS, ("No", "Yes", "No internet service")),
    "Contract": ("Month-to-month", "One year", "Two year"),
    "PaperlessBilling": ("No", "Yes"),
    "PaymentMethod": (
        "Electronic check",
        "Mailed check",
        "Bank transfer (automatic)",
        "Credit card (automatic)",
    ),
}

# Logarithms of what each trait multiplies the hazard by.
USUAL_BEHAVIOUR = {
    ("Contract", "Month-to-month"): 1.3,
    ("Contract", "Two year"): -0.8,
    ("InternetService", "Fiber optic"): 0.6,
    ("InternetService", "No"): -0.5,
    ("PaymentMethod", "Electronic check"): 0.45,
    ("OnlineSecurity", "Yes"): -0.35,
    ("TechSupport", "Yes"): -0.35,
    ("PaperlessBilling", "Yes"): 0.2,
    ("Dependents", "Yes"): -0.2,
}
# A rival starts to sell fibre where the company has only DSL, and buys out one-year contracts.
CHANGED_BEHAVIOUR = USUAL_BEHAVIOUR | {
    ("InternetService", "DSL"): 1.3,
    ("InternetService", "Fiber optic"): 0.2,
    ("Contract", "One year"): 1.1,
}


@dataclass(frozen=True)
class People:
    """What never changes about each person. Traits are positions in CHOICES."""

    ids: pa.Array
    traits: dict[str, NDArray[Any]]
    senior: NDArray[np.bool_]
    list_price: NDArray[np.float64]

    def describe(self, chosen: NDArray[np.intp]) -> dict[str, pa.Array]:
        return {
            name: pa.array(CHOICES[name]).take(codes[chosen]) for name, codes in self.traits.items()
        }

    def relative_hazard(self, behaviour: dict[tuple[str, str], float]) -> NDArray[np.float64]:
        effect = 0.25 * self.senior
        for (name, value), weight in behaviour.items():
            effect = effect + weight * (self.traits[name] == CHOICES[name].index(value))
        return np.asarray(np.exp(effect), dtype=np.float64)


def draw_people(count: int, random: np.random.Generator) -> People:
    def pick(*shares: float) -> NDArray[np.int8]:
        return random.choice(len(shares), count, p=shares).astype(np.int8)

    phone = pick(0.1, 0.9)
    internet = np.where(phone == 1, pick(0.27, 0.49, 0.24), 0)
    add_ons = {
        name: np.where(internet == 2, 2, pick(1 - share, share)) for name, share in ADD_ONS.items()
    }
    traits = {
        "gender": pick(0.5, 0.5),
        "Partner": pick(0.52, 0.48),
        "Dependents": pick(0.7, 0.3),
        "PhoneService": phone,
        "MultipleLines": np.where(phone == 1, pick(0.53, 0.47), 2),
        "InternetService": internet,
        **add_ons,
        "Contract": pick(0.55, 0.21, 0.24),
        "PaperlessBilling": pick(0.41, 0.59),
        "PaymentMethod": pick(0.33, 0.23, 0.22, 0.22),
    }
    price = 20 * phone + np.array([25, 48, 0])[internet] + 6 * sum(c == 1 for c in add_ons.values())
    ids = [f"{number * 7919 % 10_000:04d}-{number:06d}" for number in range(count)]
    return People(
        ids=pa.array(ids, pa.string()),
        traits=traits,
        senior=random.random(count) < 0.16,
        list_price=price * random.uniform(0.8, 1.2, count),
    )
