"""The checks that every extract gets, for training or for scoring: its suite and its bad rows."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq

from churn.extracts.raw import cell_columns, read_raw
from churn.extracts.reader import select_columns
from churn.jobs.run import Run
from churn.jobs.scan import Reading, Scan, scan_extract
from churn.validation.accounts import Accounts, check_bad_rows, settle
from churn.validation.checks import Check, Waiver, require_passed
from churn.validation.settings import GateSettings


def inspect_extract(scan: Scan, accounts: Accounts, settings: GateSettings) -> list[Check]:
    # Late, because importing Great Expectations takes seconds.
    from churn.validation.verdicts import Evidence, judge_suite

    def read_columns(names: Sequence[str]) -> pa.Table:
        return pq.read_table(scan.snapshot, columns=list(names))

    evidence = Evidence(
        scan.tally, accounts.sharing_an_id, read_columns, lambda: read_header(scan.reading)
    )
    return [check_bad_rows(accounts, settings), *judge_suite(scan.reading.suite, evidence)]


def check_extract(run: Run, reading: Reading, waiver: Waiver) -> Scan:
    """Read and check an extract that isn't being scored."""
    run.say(f"Checking {reading.extract} against {reading.suite.file_name}")
    scan = scan_extract(run, reading, None)
    accounts = settle(feather.read_table(scan.ledger)).accounts
    run.summary.facts["Source"] = str(reading.extract)
    summarise_rows(run, accounts, "used")
    enforce(run, reading, inspect_extract(scan, accounts, run.project.settings.gate), waiver)
    return scan


def enforce(run: Run, reading: Reading, checks: Sequence[Check], waiver: Waiver) -> None:
    """Put the checks in the run's summary, and refuse the run if one has failed."""
    checks = waiver.apply(checks, run.project.settings.gate.warn_only)
    run.summary.checks += checks
    accepted = {check.name for check in checks if check.outcome == "accepted"}
    for name in sorted(accepted):
        run.summary.notes.append(f"{waiver.by} accepted the check {name}: {waiver.because}")
    require_passed(checks, str(reading.extract))


def summarise_rows(run: Run, accounts: Accounts, used: str) -> None:
    run.summary.facts["Rows read"] = f"{accounts.rows_read:,}"
    run.summary.facts[f"Rows {used}"] = f"{accounts.rows_used:,}"
    run.summary.notes += [f"Not {used}: {accounts.describe(why)}." for why in accounts.set_aside]


def read_header(reading: Reading) -> list[str]:
    source, contract = reading.extract.source, reading.contract
    selection = replace(select_columns(source, contract, False, False), known=(), drafting=True)
    return cell_columns(next(read_raw(source, contract.format, selection)))
