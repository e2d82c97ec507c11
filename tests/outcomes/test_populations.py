"""Cohorts and training sets from a population that is not made of snapshots."""

from dataclasses import dataclass

import pyarrow as pa
import pytest

from churn.demo.company import ID, LABEL, Company
from churn.extracts.frame_source import FrameSource
from churn.extracts.reader import read_batches
from churn.model.examples import split_digest
from churn.outcomes.cohorts import label_cohort
from churn.outcomes.history import History
from churn.outcomes.population import Population
from churn.settings.contract import FAULT
from churn.training.across_time import training_set_from_history
from outcomes.made_history import TELECOM, company_history, company_snapshots, day

# Nobody comes back within 35 days of leaving.
DAYS, TODAY = range(0, 31, 10), 70


@dataclass(frozen=True)
class AskedOfTheCompany:
    """Works out a date's customers when asked, as one made from transactions would."""

    company: Company
    days: range

    def dates(self):
        return map(day, self.days)

    def size(self, as_of):
        return len(self.company.extract(as_of))

    def ids(self, as_of):
        yield from self.company.extract(as_of)[ID].cast(pa.string()).chunks

    def rows(self, as_of, contract):
        source = FrameSource(self.company.extract(as_of))
        for rows in read_batches(source, contract, need_id=True, need_label=False):
            yield rows.select([contract.id, *contract.features, FAULT])


@dataclass(frozen=True)
class HistoryOf(History):
    population: Population = None


@pytest.fixture(scope="module")
def company():
    return Company(800, daily_hazard=0.002)


def history_of(company, days, today):
    known = company_history(company, {}, today, change_features="off")
    population = AskedOfTheCompany(company, days)
    return HistoryOf({}, known.events, known.settings, known.today, population=population)


def assert_labelled_rightly(history, company, as_of):
    cohort = label_cohort(history, TELECOM, as_of, max_rows=10_000)
    truth = company.labelled(as_of, horizon_days=30).sort_by(ID)
    assert cohort.ids.to_pylist() == truth[ID].to_pylist()
    assert cohort.churned.tolist() == [label == "Yes" for label in truth[LABEL].to_pylist()]
    assert cohort.churned.any()


def test_a_cohort_is_labelled_without_any_snapshot(company):
    assert_labelled_rightly(history_of(company, DAYS, TODAY), company, day(30))


@pytest.mark.xfail(
    reason="History.absences looks for comebacks in the snapshots, and not in the population",
    raises=AssertionError,
    strict=True,
)
def test_a_customer_who_came_back_is_in_the_cohort_without_any_snapshot(company):
    assert_labelled_rightly(history_of(company, range(0, 121, 10), 170), company, day(120))


def test_the_training_set_is_the_one_that_snapshots_would_give(company, tmp_path):
    snapshots = company_snapshots(company, tmp_path, DAYS)
    histories = (
        history_of(company, DAYS, TODAY),
        company_history(company, snapshots, TODAY, change_features="off"),
    )
    ours, theirs = (training_set_from_history(each, TELECOM) for each in histories)
    assert ours.record == theirs.record and ours.record.across_time
    assert split_digest(ours.split) == split_digest(theirs.split)
