"""The one pass over an extract, which counts, hashes and scores each batch."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from churn.erasure.erased_customers import ErasedCustomers
from churn.extracts.hashing import Hashes, hash_columns, hash_rows
from churn.extracts.reader import read_batches
from churn.extracts.source import Source
from churn.ingestion.content import ContentHash, add_content, content_of
from churn.ingestion.executors import Executor, in_threads
from churn.progress import log_progress
from churn.settings.gate import GateSettings
from churn.snapshots.files import without_rows, write_snapshot
from churn.validation.customer_sample import CustomerSampler
from churn.validation.profile import Profile, add_profiles
from churn.validation.row_counts import ERASED, row_results_of
from churn.validation.suite import Suite
from churn.validation.tallies import Tally, streams, tally_rows

# Marks a batch's rows that are to be skipped, under the reason why.
SkipReasons = Callable[[pa.Table], dict[str, pa.Array]]
# Takes a batch and its eligible rows. Returns columns of scores, and those rows' profile.
Scorer = Callable[[pa.Table, pa.Array], tuple[dict[str, pa.Array], Profile]]


@dataclass(frozen=True)
class ReadPlan:
    """An extract, and how to read and check it."""

    source: Source
    suite: Suite
    gate: GateSettings
    skip_reasons: SkipReasons | None = None
    erased: ErasedCustomers = field(default_factory=ErasedCustomers, repr=False)
    need_id: bool = False
    need_label: bool = False
    # Columns besides the features and the suite's: those needed, and those read if present.
    extra: Sequence[str] = ()
    optional: Sequence[str] = ()


@dataclass
class Totals:
    """What adds up over the batches."""

    tally: Tally = field(default_factory=Tally)
    content: ContentHash = field(default_factory=dict)
    profile: Profile = field(default_factory=dict)

    def add(self, batch: "Totals") -> None:
        self.tally += batch.tally
        self.content = add_content(self.content, batch.content)
        self.profile = add_profiles(self.profile, batch.profile)


@dataclass(frozen=True)
class Scan:
    plan: ReadPlan
    totals: Totals
    # Returns whole columns of the typed rows.
    read_columns: Callable[[list[str]], pa.Table]
    # The typed rows of the stable sample of customers, and then of their neighbours in the file.
    samples: Sequence[pa.Table] = ()


def scan_to_files(
    plan: ReadPlan, snapshot: Path, results_file: Path, scorer: Scorer, executor: Executor
) -> Scan:
    """Write the typed rows, and each row's id, line, hash, reason and score, in bounded memory."""
    totals, sampler = Totals(), CustomerSampler(neighbours=True)

    def keep_results() -> Iterator[pa.Table]:
        writer = None
        for rows, results, id_hashes in stack.enter_context(
            closing(_scan(plan, totals, scorer, executor))
        ):
            writer = writer or stack.enter_context(pa.ipc.new_file(results_file, results.schema))
            writer.write_table(results)
            sampler.add(rows, id_hashes)
            yield rows

    with ExitStack() as stack:
        write_snapshot(snapshot, keep_results(), str(plan.suite.contract.id))
    return Scan(
        plan, totals, lambda names: pq.read_table(snapshot, columns=names), sampler.samples()
    )


def scan_in_memory(
    plan: ReadPlan, scorer: Scorer | None = None, keep_rows: bool = False
) -> tuple[Scan, pa.Table, pa.Table]:
    """Return the scan, each row's result, and the rows: whole, or the columns that checks need."""
    totals, suite = Totals(), plan.suite
    whole = {c for e in suite.expectations if not streams(e, suite) for c in suite.columns_of(e)}
    batches = [
        (results, rows if keep_rows else rows.select(sorted(whole)))
        for rows, results, _ in _scan(plan, totals, scorer, in_threads)
    ]
    results, rows = map(pa.concat_tables, zip(*batches, strict=True))
    return Scan(plan, totals, rows.select), results, rows


def _scan(
    plan: ReadPlan, totals: Totals, scorer: Scorer | None, executor: Executor
) -> Generator[tuple[pa.Table, pa.Table, Hashes], None, None]:
    batches = read_batches(
        plan.source,
        plan.suite.contract,
        need_id=plan.need_id,
        need_label=plan.need_label,
        extra=[*plan.suite.columns, *plan.extra],
        optional=plan.optional,
    )
    # A worker on a cluster has no use for the source, and must not be sent its password.
    work = partial(_scan_batch, plan.suite, plan.skip_reasons, plan.erased, scorer)
    with closing(executor(work, batches)) as scanned:
        for rows, results, id_hashes, batch in scanned:
            totals.add(batch)
            log_progress(f"Read {totals.tally.rows:,} rows")
            yield rows, results, id_hashes


def _scan_batch(
    suite: Suite,
    skip_reasons: SkipReasons | None,
    erased_customers: ErasedCustomers,
    scorer: Scorer | None,
    rows: pa.Table,
) -> tuple[pa.Table, pa.Table, Hashes, Totals]:
    hashes, skipped = hash_columns(rows), skip_reasons(rows) if skip_reasons else {}
    id, kept = suite.contract.id, rows
    id_hashes = hashes.get(id or "", np.empty(0, np.uint64))
    if id in hashes and (erased := erased_customers.among(rows[id], hashes[id])).any():
        skipped[ERASED] = pa.array(erased)
        kept, id_hashes = without_rows(rows, erased), id_hashes[~erased]
        rows = rows.set_column(rows.column_names.index(id), id, pc.if_else(erased, None, rows[id]))
    results = row_results_of(rows, suite.contract, hash_rows(hashes), skipped)
    scores, profile = scorer(rows, results["reason"].is_null()) if scorer else ({}, {})
    for name, column in scores.items():
        results = results.append_column(name, column)
    # Erased rows count here, so that the same delivery is still recognised after an erasure.
    return (
        kept,
        results,
        id_hashes,
        Totals(tally_rows(kept, suite), content_of(hashes, id), profile),
    )
