"""A telecom company with known hazards, simulated day by day from a seed.

Its figures show that the machinery works. They say nothing about accuracy on real customers.
"""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn.demo.people import CHANGED_BEHAVIOUR, USUAL_BEHAVIOUR, draw_people

ID, LABEL, EVENT_DATE = "customerID", "Churn", "ChurnDate"

NEVER = 10**6
MONTH = 30
COMEBACK_SHARE = 0.1
DAYS_BETWEEN_PRICE_RISES = 240
DAYS_UPSET_BY_PRICE_RISE = 60

Days = NDArray[np.int64]
Subscriptions = NDArray[np.intp]


class Company:
    """Customers join, leave and sometimes come back. Days can be asked for in any order.

    A subscription ends on the day that its summed hazard passes a limit drawn at the start, so a
    contact changes that customer's future and nothing else. A leaver stays in the extract until
    the churn event arrives, up to `max_event_delay` days late, and for `linger_days` after that.
    """

    def __init__(
        self,
        customers: int = 2000,
        *,
        start: date = date(2025, 1, 1),
        days: int = 365,
        seed: int = 0,
        daily_hazard: float = 0.0005,
        change_on: date | None = None,
        price_rise_effect: float = 1.0,
        max_event_delay: int = 5,
        linger_days: int = 0,
    ) -> None:
        """Start with `customers`; others join for `days` days, about as fast as people leave."""
        random = np.random.default_rng(seed)
        joiners = round(customers * days * daily_hazard * 2.4)
        count = customers + joiners
        self.start = start
        self._people = draw_people(count, random)
        self._usual = daily_hazard * self._people.relative_hazard(USUAL_BEHAVIOUR)
        self._changed = daily_hazard * self._people.relative_hazard(CHANGED_BEHAVIOUR)
        self._change_day = self._day(change_on) if change_on else NEVER
        self._price_rise_effect = price_rise_effect
        self._price_phase = random.integers(0, DAYS_BETWEEN_PRICE_RISES, count)
        self._price_rise = random.uniform(0.04, 0.1, count)
        self._linger_days = linger_days

        # Those less inclined to leave have been here longer, as in any company of some age.
        tenure = random.exponential(1 / (self._usual[:customers] + 0.0006)).astype(np.int64)
        returners = np.flatnonzero(random.random(count) < COMEBACK_SHARE)
        # One entry for each subscription: everyone's first, then the returners' second.
        self._person = np.concatenate([np.arange(count), returners])
        self._first_began = np.concatenate(
            [-(tenure % (72 * MONTH)), random.integers(1, days + 1, joiners)]
        )
        self._returners = returners
        self._days_away = max_event_delay + random.integers(30, 120, len(returners))
        self._limit = random.exponential(size=len(self._person))
        self._event_delay = random.integers(0, max_event_delay + 1, len(self._person))
        self._contacts: list[tuple[Subscriptions, range, float]] = []
        self._rewind()

    def extract(self, as_of: date) -> pa.Table:
        """Return the customers on the books at the end of that day, without a label."""
        day = self._day(as_of)
        listed = self._listed(day)
        person, began = self._person[listed], self._began[listed]
        months = (day - began) // MONTH
        rises = (day + self._price_phase[person]) // DAYS_BETWEEN_PRICE_RISES
        rises -= (np.maximum(began, -1) + self._price_phase[person]) // DAYS_BETWEEN_PRICE_RISES
        list_price = self._people.list_price[person]
        charges = list_price * (1 + self._price_rise[person]) ** rises
        traits = self._people.describe(person)
        return pa.table(
            {
                ID: self._people.ids.take(person),
                "gender": traits.pop("gender"),
                "SeniorCitizen": self._people.senior[person].astype(np.int64),
                "Partner": traits.pop("Partner"),
                "Dependents": traits.pop("Dependents"),
                "tenure": months,
                **traits,
                "MonthlyCharges": charges.round(2),
                "TotalCharges": pa.array((months * list_price).round(2), mask=months == 0),
            }
        )

    def events(self, known_on: date) -> pa.Table:
        """Return who left and when, as far as the company has heard by the end of that day."""
        day = self._day(known_on)
        self._advance(day)
        known = np.flatnonzero(self._ended + self._event_delay <= day)
        known = known[np.argsort(self._ended[known], kind="stable")]
        return pa.table(
            {
                ID: self._people.ids.take(self._person[known]),
                EVENT_DATE: np.datetime64(self.start) + self._ended[known],
            }
        )

    def true_probability(self, as_of: date, horizon_days: int = 30) -> NDArray[np.float64]:
        """Return each extract row's chance of leaving within the horizon if nobody calls.

        It is NaN for those who have already left.
        """
        day = self._day(as_of)
        listed = self._listed(day)
        hazard = sum(self._hazard(listed, day + 1 + ahead) for ahead in range(horizon_days))
        return np.where(self._ended[listed] > day, -np.expm1(-hazard), np.nan)

    def labelled(self, as_of: date, horizon_days: int = 365) -> pa.Table:
        """Return that day's active customers, and whether each left within the horizon."""
        day = self._day(as_of)
        self._advance(day + horizon_days)
        ended = self._ended[self._listed(day)]
        label = pa.array(np.where(ended <= day + horizon_days, "Yes", "No"))
        return self.extract(as_of).append_column(LABEL, label).filter(ended > day)

    def contact(self, ids: Iterable[str], on: date, multiplier: float, days: int = 30) -> None:
        """Multiply these customers' hazard for some days, starting the day after the contact."""
        day = self._day(on)
        wanted = pc.is_in(self._people.ids, pa.array(list(ids), pa.string()))
        reached = np.flatnonzero(wanted.to_numpy(zero_copy_only=False)[self._person])
        self._contacts.append((reached, range(day + 1, day + days + 1), multiplier))
        if day < self._today:
            self._rewind()

    def _day(self, when: date) -> int:
        return (when - self.start).days

    def _listed(self, day: int) -> Subscriptions:
        self._advance(day)
        dropped = self._ended + self._event_delay + self._linger_days
        # A returner's new subscription takes the place of the old one.
        dropped[self._returners] = np.minimum(
            dropped[self._returners], self._began[len(self._first_began) :]
        )
        return np.flatnonzero((self._began <= day) & (day < dropped))

    def _hazard(self, chosen: Subscriptions, day: int) -> NDArray[np.float64]:
        person, age = self._person[chosen], day - self._began[chosen]
        hazard = (self._changed if day >= self._change_day else self._usual)[person]
        hazard = hazard * (0.7 + 1.3 * np.exp(-age / 240))
        if self._price_rise_effect != 1:
            since_rise = (day + self._price_phase[person]) % DAYS_BETWEEN_PRICE_RISES
            upset = (since_rise < DAYS_UPSET_BY_PRICE_RISE) & (since_rise < age)
            hazard[upset] *= self._price_rise_effect
        return np.asarray(hazard, np.float64)

    def _rewind(self) -> None:
        self._today = 0
        self._began: Days = np.concatenate(
            [self._first_began, np.full(len(self._returners), NEVER)]
        )
        self._ended: Days = np.full(len(self._person), NEVER)
        self._summed_hazard = np.zeros(len(self._person))

    def _advance(self, until: int) -> None:
        for day in range(self._today + 1, until + 1):
            active = np.flatnonzero((self._began < day) & (self._ended == NEVER))
            # Calls don't add up: the latest one sets the multiplier.
            multiplier = np.ones(len(self._person))
            for reached, period, factor in self._contacts:
                if day in period:
                    multiplier[reached] = factor
            self._summed_hazard[active] += self._hazard(active, day) * multiplier[active]
            self._ended[active[self._summed_hazard[active] > self._limit[active]]] = day
            self._began[len(self._first_began) :] = self._ended[self._returners] + self._days_away
            self._today = day
