"""A simulated company that is called from the product's own lists, on a real database."""

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from churn.database import schema
from churn.database.migrating import migrate
from churn.database.opening import open_database
from churn.demo.company import ID, Company
from churn.retention.call_list import build_call_list
from churn.retention.effect import update_campaign_effects
from churn.settings.file import Settings
from outcomes.made_history import START, TELECOM, company_history, day, settings


class SimulatedCampaign:
    """A call multiplies the customer's hazard for 30 days. `twin` is the company with no calls."""

    def __init__(self, folder, seed, multiplier, customers=4000, reach=0.7, hazard=0.002, **chosen):
        self.company, self.twin = (
            Company(customers, start=START, seed=seed, daily_hazard=hazard) for _ in range(2)
        )
        self.multiplier, self.reach = multiplier, reach
        self.random = np.random.default_rng(seed)
        self.settings = Settings(
            project_id=f"seed {seed}",
            contract=TELECOM,
            sources={"events": "events.csv"},
            outcomes=settings(),
            retention={"capacity": 40, "enrolment_days": 30, **chosen},
        )
        self.database = open_database("sqlite:///churn.db", folder)
        migrate(self.database, self.settings.project_id, 48)
        self.runs = 0

    def configure(self, **changes):
        retention = self.settings.retention.model_copy(update=changes)
        self.settings = self.settings.model_copy(update={"retention": retention})

    def scores(self, number):
        """What a fair model would give: the true hazard, misjudged a little afresh each night."""
        rows = self.company.extract(day(number))
        hazard = self.company.true_probability(day(number), 1)
        rows, hazard = rows.filter(~np.isnan(hazard)), hazard[~np.isnan(hazard)]
        probability = -np.expm1(-30 * hazard * self.random.lognormal(0, 0.1, len(rows)))
        return pa.table(
            {
                "customer_id": rows[ID],
                "churn_probability": probability,
                "risk_rank": (-probability).argsort().argsort() + 1,
                "customer_value": rows["MonthlyCharges"],
            }
        )

    def night(self, number):
        """Issue a list and call those who pick up. Return the selection, and who was reached."""
        self.runs += 1
        scores = self.scores(number).to_batches
        calls = build_call_list(self.database, self.settings, day(number), scores, None)
        listed = [id for id, priority in calls.selection.priorities.items() if priority]
        reached = [id for id in listed if self.random.random() < self.reach]
        with self.database.writing() as connection:
            calls.issue(connection, self.runs)
            if reached:
                insert = f"INSERT INTO churn_contacts VALUES (?, '{day(number)}', '', '', '')"
                connection.exec_driver_sql(insert, [(id,) for id in reached])
        self.company.contact(reached, day(number), self.multiplier)
        return calls.selection, reached

    def history(self, today, snapshots=None, **changes):
        return company_history(self.company, snapshots or {}, today, **changes)

    def look(self, today, **changes):
        """Return churn_campaign_effect as it is on that day."""
        days = self.settings.retention.enrolment_days
        update_campaign_effects(self.database, self.history(today, **changes), days)
        with self.database.reading() as connection:
            return connection.execute(sa.text("SELECT * FROM churn_campaign_effect")).all()

    def enrolments(self):
        with self.database.reading() as connection:
            return connection.execute(sa.select(schema.enrolments)).all()

    def true_effect(self, last, today):
        """Return the treated's churn rate and lost value without calls, less those with calls."""
        worlds = [company_history(each, {}, today) for each in (self.twin, self.company)]
        treated = [row for row in self.enrolments() if not row.is_control]
        saved, values = [], []
        for when in map(day, range(last + 1)):
            rows = [row for row in treated if row.enrolled_on == when]
            ids = pa.array([row.customer_id for row in rows], pa.string())
            counted = ~worlds[1].already_left(when).among(ids)
            uncalled, called = (world.left_within_horizon(when).among(ids) for world in worlds)
            saved += list((uncalled.astype(int) - called)[counted])
            values += list(np.array([row.customer_value for row in rows])[counted])
        return np.mean(saved), np.dot(saved, values)
