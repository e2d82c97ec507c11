"""The checks that every extract gets, for training or for scoring: its suite and its bad rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from churn.extracts.raw import read_header
from churn.extracts.reader import select_columns
from churn.ingestion.scan import ReadPlan, Scan
from churn.runs.summary import ChecksFailedError, Summary
from churn.validation.checks import Check, Waiver, describe_failures
from churn.validation.row_counts import RowCounts, check_bad_rows


def check_extract(scan: Scan, row_counts: RowCounts, used: str) -> Summary:
    """Run the checks, and account for the rows. `used` is what happens to the good ones."""
    # Late, because importing Great Expectations takes seconds.
    from churn.validation.verdicts import SuiteInput, validate_suite

    plan, contract = scan.plan, scan.plan.suite.contract
    known = select_columns(plan.source.name, contract, False, False).wanted
    header = partial(read_header, plan.source, contract.format, known)
    extract = SuiteInput(scan.totals.tally, row_counts.sharing_an_id, scan.read_columns, header)
    return Summary(
        facts={
            "Source": plan.source.name,
            "Rows read": f"{row_counts.rows_read:,}",
            f"Rows {used}": f"{row_counts.rows_used:,}",
        },
        notes=[f"Not {used}: {row_counts.describe(why)}." for why in row_counts.set_aside],
        checks=[check_bad_rows(row_counts, plan.gate), *validate_suite(plan.suite, extract)],
    )


def enforce(found: Summary, plan: ReadPlan, waiver: Waiver) -> Summary:
    """Refuse the extract if a check has failed that nobody accepted. Return the final checks."""
    return enforce_checks(found, plan.source.name, plan.gate.warn_only, waiver)


def enforce_checks(
    found: Summary, source: str, warn_only: Collection[str], waiver: Waiver
) -> Summary:
    """Do the same for data that is not one extract. `source` names it."""
    checks = waiver.apply(found.checks, warn_only)
    summary = replace(
        found, checks=checks, notes=[*found.notes, *describe_accepted(checks, waiver)]
    )
    if failure := describe_failures(checks, source, waiver):
        error = ChecksFailedError(*failure)
        error.summary = summary
        raise error
    return summary


def describe_accepted(checks: Sequence[Check], waiver: Waiver) -> list[str]:
    accepted = sorted({check.name for check in checks if check.outcome == "accepted"})
    return [f"{waiver.by} accepted the check {name}: {waiver.because}" for name in accepted]
