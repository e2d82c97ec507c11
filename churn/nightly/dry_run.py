"""The checks of the nightly job, with nothing published."""

from churn.jobs.arrivals import Extract
from churn.jobs.inspection import check_extract
from churn.jobs.past import history_of
from churn.jobs.run import Run
from churn.jobs.scan import Reading
from churn.nightly.champion import find_champion
from churn.nightly.gate import approve, check_against_last_run
from churn.nightly.night import score_night
from churn.nightly.ranking import rank_scores
from churn.retention.erasure import erased_customers
from churn.validation.checks import Waiver
from churn.validation.suite import load_suite


def check_for_scoring(run: Run, extract: Extract, waiver: Waiver) -> None:
    champion = find_champion(run.project)
    if champion is None:
        run.summary.notes.append("There is no model yet, so nothing was compared with training.")
        contract = run.project.settings.contract
        suite = load_suite(run.project.suite_file("scoring"), contract)
        reading = Reading(extract, contract, suite, False, erased=erased_customers(run.project))
        check_extract(run, reading, waiver)
        return
    night = score_night(run, extract, champion, history_of(run.project))
    ranking = rank_scores(night.scan.ledger, run.run_id)
    approve(run, night, ranking, check_against_last_run(run, night, ranking), waiver)
