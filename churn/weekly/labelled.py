"""Examples from a labelled table."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from churn.extracts.contract import CHURNED, Contract
from churn.extracts.repeats import usable_rows
from churn.jobs.arrivals import Extract
from churn.jobs.inspection import check_extract
from churn.jobs.run import Run
from churn.jobs.scan import Reading, Scan
from churn.model.examples import Examples, labelled_examples, split_by_customer
from churn.model.versions import Version
from churn.retention.erasure import erased_customers
from churn.validation.checks import Waiver
from churn.validation.suite import load_suite
from churn.weekly.challenge import Lesson


def check_for_training(
    run: Run, extract: Extract, champion: Version | None, waiver: Waiver
) -> Scan:
    contract = run.project.settings.contract
    suite = load_suite(run.project.suite_file("training"), contract)
    erased, theirs = erased_customers(run.project), _columns_of(champion, contract)
    reading = Reading(extract, contract, suite, True, erased=erased, optional=theirs)
    return check_extract(run, reading, waiver)


def rehearse_training(run: Run, extract: Extract) -> None:
    """Run every check that training runs before it fits anything."""
    lesson_from_table(check_for_training(run, extract, None, Waiver()), None)


def lesson_from_table(scan: Scan, champion: Version | None) -> Lesson:
    contract = scan.reading.contract
    rows = pq.read_table(scan.snapshot).unify_dictionaries()
    columns = {
        name: column.model_copy(update={"keep": True})
        for name, column in contract.columns.items()
        if name in scan.reading.optional
        and name in rows.column_names
        and (column.type != "date" or scan.reading.extract.as_of)
    }
    widened = contract.model_copy(update={"columns": contract.columns | columns})
    split = split_by_customer(examples_in(rows, widened, scan.reading.extract.as_of))
    notes = ["This model comes from one labelled table, so it wasn't validated across time."]
    return Lesson(split, contract, list(contract.features), champion, notes, scan.content)


def _columns_of(champion: Version | None, contract: Contract) -> list[str]:
    """The champion can be compared only if the columns that it uses come along."""
    theirs = champion.manifest.feature_names if champion else []
    return [name for name in theirs if name in contract.columns]


def examples_in(rows: pa.Table, contract: Contract, as_of: date | None) -> Examples:
    rows = usable_rows(rows, contract)
    return labelled_examples(rows.filter(rows[CHURNED].is_valid()), contract, as_of)
