"""Three simulated companies whose extracts move as real ones do, and ways to damage an extract.

They have daily and month-to-date counters, weekends, month ends, growth, a price rise and a new
plan. Their figures show how the gate behaves, and say nothing about accuracy.
"""

from datetime import timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

ID = "customer"


class Simulated:
    """Call `next_day` for each extract in turn. `rows` holds every active customer."""

    growth = 0.0
    has_events = False

    def __init__(self, customers, today, seed=0):
        self.random, self.today, self.days = np.random.default_rng(seed), today, 0
        self.issued, self.events = 0, []
        self.rows = self.join(customers, settled=True)
        # So that the counters have their usual spread from the first extract on.
        self.today -= timedelta(35)
        for _ in range(35):
            self.next_day()
        self.days = 0

    def join(self, count, settled=False):
        ids = [f"C{number:07}" for number in range(self.issued, self.issued + count)]
        self.issued += count
        return pd.DataFrame({ID: ids, **self.draw(count, settled), "_gone": False})

    def pick(self, count, **shares):
        return self.random.choice(list(shares), count, p=list(shares.values()))

    def some(self, share):
        return self.random.random(len(self.rows)) < share

    def next_day(self):
        self.today += timedelta(1)
        self.days += 1
        leaving = self.some(expit(self.log_odds(self.rows)) / 150) & ~self.rows._gone
        self.events += [(id, self.today) for id in self.rows[ID][leaving]]
        self.rows.loc[leaving, "_gone"] = True
        if self.drops_leavers():
            self.rows = self.rows[~self.rows._gone]
        joining = leaving.sum() + self.random.poisson(len(self.rows) * self.growth / 365)
        self.rows = pd.concat(
            [self.rows, self.join(joining)] if joining else [self.rows], ignore_index=True
        )
        self.live_a_day(self.rows)
        return self.extract()

    def drops_leavers(self):
        return True

    def extract(self):
        return self.rows[[name for name in self.rows if not name.startswith("_")]].copy()

    def labelled(self):
        return self.extract().assign(churned=self.some(expit(self.log_odds(self.rows))).astype(int))


class Telecom(Simulated):
    """Churn events, monthly anniversaries, a month-to-date counter, a price rise and a new plan."""

    growth, has_events = 0.1, True

    def draw(self, count, settled):
        fee = self.random.uniform(20, 110, count).round(2)
        tenure = self.random.integers(0, 72, count) * settled
        return {
            "contract": self.pick(count, monthly=0.55, yearly=0.25, biennial=0.2),
            "internet": self.pick(count, dsl=0.35, fibre=0.45, mobile=0.2),
            "paperless": self.pick(count, Yes=0.6, No=0.4),
            "support": self.pick(count, Yes=0.35, No=0.65),
            "region": self.random.choice(list("ABCDEFGHIJKL"), count),
            "tenure": tenure,
            "fee": fee,
            "total_paid": (tenure * fee).round(2),
            "minutes_mtd": 0.0,
            "tickets_30d": self.random.poisson(0.5, count) * settled,
            "_billing_day": self.random.integers(1, 29, count),
            "_talk": self.random.lognormal(2, 0.7, count),
        }

    def log_odds(self, rows):
        traits = 1.3 * (rows.contract == "monthly") + 0.6 * (rows.internet == "fibre")
        traits += 0.4 * (rows.paperless == "Yes") - 0.5 * (rows.support == "Yes")
        numbers = 0.012 * rows.fee - 0.03 * rows.tenure + 0.4 * rows.tickets_30d
        return traits + numbers - 0.4 * np.log(rows._talk) - 1.4

    def live_a_day(self, rows):
        billed = rows._billing_day == self.today.day
        rows["tenure"] += billed
        rows["total_paid"] = (rows.total_paid + billed * rows.fee).round(2)
        used = self.random.exponential(rows._talk).round(1)
        rows["minutes_mtd"] = (rows.minutes_mtd * (self.today.day != 1) + used).round(1)
        rows["tickets_30d"] = self.random.binomial(rows.tickets_30d, 29 / 30) + self.some(0.5 / 30)
        rows.loc[self.some(0.002), "contract"] = "yearly"
        rows.loc[self.some(0.002), "contract"] = "monthly"
        if self.days == 100:
            rows["fee"] = (rows.fee * 1.12).round(2)
        if self.days >= 200:
            rows.loc[self.some(0.15 if self.days == 200 else 0.001), "contract"] = "flexible"


class Software(Simulated):
    """No events. Fast growth, daily counters, quiet weekends, and leavers cleared out monthly."""

    growth = 0.6

    def draw(self, count, settled):
        keenness = self.random.lognormal(0.5, 0.9, count)
        return {
            "plan": self.pick(count, starter=0.5, team=0.35, business=0.15),
            "billing": self.pick(count, card=0.7, invoice=0.3),
            "sso": self.random.integers(0, 2, count),
            "seats": self.random.geometric(0.12, count),
            "account_age_days": self.random.integers(0, 1500, count) * settled,
            "logins_yesterday": 0,
            "storage_gb": self.random.lognormal(2, 1, count).round(2),
            "last_login": np.datetime64(self.today, "ns"),
            "_keenness": keenness,
        }

    def log_odds(self, rows):
        traits = 0.8 * (rows.plan == "starter") + 0.5 * (rows.billing == "card") - 0.6 * rows.sso
        numbers = -0.05 * rows.seats - rows.account_age_days / 1000 - 0.3 * np.log(rows.storage_gb)
        return traits + numbers - 0.8 * np.log(rows._keenness) - 0.1

    def drops_leavers(self):
        return self.today.day == 1

    def live_a_day(self, rows):
        busy = 0.15 if self.today.weekday() in (6, 0) else 1
        rows["logins_yesterday"] = self.random.poisson(rows._keenness * busy * ~rows._gone)
        rows.loc[rows.logins_yesterday > 0, "last_login"] = np.datetime64(self.today, "ns")
        rows["account_age_days"] += 1
        rows["seats"] += self.some(0.004)
        rows["storage_gb"] = (
            rows.storage_gb * self.random.lognormal(0.0005, 0.01, len(rows))
        ).round(2)
        rows.loc[self.some(0.001), "plan"] = "team"


class Bank(Simulated):
    """Churn events. Nothing moves at weekends; tenure, pay and credit scores move once a month."""

    growth, has_events = 0.03, True

    def draw(self, count, settled):
        income = self.random.lognormal(7.7, 0.5, count).round()
        return {
            "country": self.pick(count, France=0.5, Germany=0.25, Spain=0.25),
            "has_card": self.pick(count, Yes=0.7, No=0.3),
            "uses_app": self.pick(count, Yes=0.5, No=0.5),
            "products": self.random.integers(1, 5, count),
            "months_with_us": self.random.integers(0, 200, count) * settled,
            "credit_score": self.random.normal(650, 90, count).round(),
            "income": income,
            "balance": (income * self.random.lognormal(0.5, 1, count)).round(2),
            "payments": 0,
            "_pace": self.random.gamma(2, 0.8, count),
        }

    def log_odds(self, rows):
        traits = 0.8 * (rows.country == "Germany") - 0.9 * (rows.uses_app == "Yes")
        traits += -0.4 * (rows.has_card == "Yes") - 0.4 * rows.products - rows.months_with_us / 150
        numbers = (650 - rows.credit_score) / 200 - 0.3 * np.log1p(rows.balance / 1000)
        return traits + numbers - 0.5 * rows._pace + 1.9

    def next_day(self):
        weekday = super().next_day()
        if self.today.weekday() < 5 or not hasattr(self, "friday"):
            self.friday = weekday
        return self.friday

    def live_a_day(self, rows):
        rows["payments"] = rows.payments * (self.today.day != 1) + self.random.poisson(rows._pace)
        paid = rows.income * ((self.today + timedelta(1)).day == 1)
        spent = self.random.exponential(rows.income / 30.4)
        rows["balance"] = (rows.balance + paid - spent).clip(lower=0).round(2)
        rows["months_with_us"] += self.today.day == 1
        if self.today.day == 15:
            rows["credit_score"] += self.random.normal(0, 12, len(rows)).round()


COMPANIES = {"telecom": Telecom, "software": Software, "bank": Bank}


def damage(kind, rows, earlier, random):
    """Return the extract with one kind of damage, in a column and to a degree drawn at random."""
    rows, names = rows.copy(), [name for name in rows if name != ID]
    numbers = [name for name in names if rows[name].dtype.kind in "if" and rows[name].max() > 1]
    texts = [name for name in names if rows[name].dtype.kind not in "ifM"]
    number, text, column = (random.choice(each) for each in (numbers, texts, names))
    part = random.random(len(rows)) < random.uniform(0.15, 0.6)
    tail = np.arange(len(rows)) > len(rows) * random.uniform(0.2, 0.7)
    if kind == "ids shifted":
        rows[ID] = np.roll(rows[ID], 1)
    elif kind == "ids shifted from some row on":
        rows.loc[tail, ID] = np.roll(rows[ID][tail], 1)
    elif kind == "a column shifted":
        rows[column] = np.roll(rows[column], 1)
    elif kind == "a column shifted from some row on":
        rows.loc[tail, column] = np.roll(rows[column][tail], 1)
    elif kind == "two columns swapped":
        first, second = random.choice(numbers if random.random() < 0.5 else texts, 2, replace=False)
        rows[first], rows[second] = rows[second], rows[first]
    elif kind == "two values flipped":
        first, second = rows[text].value_counts().index[:2]
        rows[text] = rows[text].replace({first: second, second: first})
    elif kind == "a number rescaled":
        rows[number] = rows[number] * random.choice([0.01, 0.5, 2, 3, 12])
    elif kind == "a number rescaled for some":
        rows[number] = rows[number].where(~part, rows[number] * random.choice([0.01, 3, 100]))
    elif kind == "some set to zero":
        rows[number] = rows[number].mask(part, 0)
    elif kind == "some set to a default":
        rows[text] = rows[text].mask(part, random.choice([*rows[text].unique(), "unknown"]))
    elif kind == "some blank":
        rows[column] = rows[column].mask(part)
    elif kind == "cut short":
        rows = rows.head(round(len(rows) * random.uniform(0.7, 0.92)))
    elif kind == "a segment missing":
        rows = rows[rows[text] != random.choice(rows[text].unique())]
    elif kind == "an old file":
        rows = earlier[-random.integers(min(8, len(earlier)), len(earlier) + 1)].copy()
        rows.loc[rows.index[0], number] += 1
    return rows


DAMAGES = [
    "ids shifted",
    "ids shifted from some row on",
    "a column shifted",
    "a column shifted from some row on",
    "two columns swapped",
    "two values flipped",
    "a number rescaled",
    "a number rescaled for some",
    "some set to zero",
    "some set to a default",
    "some blank",
    "cut short",
    "a segment missing",
    "an old file",
]
