"""The one pass over an extract. It tallies, scores and keeps each batch, in bounded memory."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.contract import CHURNED, Contract
from churn.extracts.hashing import hash_columns, hash_rows
from churn.extracts.reader import read_batches
from churn.jobs.arrivals import Extract
from churn.jobs.content import Content, add_content, content_of
from churn.jobs.run import Run
from churn.outcomes.snapshots import SnapshotWriter, without_rows
from churn.retention.register import Register
from churn.validation.accounts import ERASED, LEFT, UNLABELLED, ledger_of
from churn.validation.profile import Profile, add_profiles
from churn.validation.suite import Suite
from churn.validation.tallies import Tally, tally_rows


class Scorer(Protocol):
    def excuses(self, rows: pa.Table) -> dict[str, pa.Array]:
        """Mark the rows that are not to be scored, under the reason why."""

    def score(self, rows: pa.Table, eligible: pa.Array) -> tuple[Mapping[str, pa.Array], Profile]:
        """Return the columns to add to the ledger, and the profile of the eligible rows."""


@dataclass(frozen=True)
class Reading:
    """An extract, and how to read it."""

    extract: Extract
    contract: Contract
    suite: Suite
    for_training: bool
    extra: Sequence[str] = ()
    erased: Register = field(default_factory=Register, repr=False)
    # Read where the extract has them, for the sake of another model.
    optional: Sequence[str] = ()


@dataclass(frozen=True)
class Scan:
    reading: Reading
    snapshot: Path  # the typed rows
    ledger: Path  # an Arrow file with each row's id, line, hash, reason and score
    tally: Tally
    content: Content
    profile: Profile


@dataclass(frozen=True)
class _Batch:
    rows: pa.Table
    ledger: pa.Table
    tally: Tally
    content: Content
    profile: Profile


def scan_extract(run: Run, reading: Reading, scorer: Scorer | None) -> Scan:
    batches = read_batches(
        reading.extract.source,
        reading.contract,
        need_id=not reading.for_training,
        need_label=reading.for_training,
        extra=[*reading.suite.columns, *reading.extra],
        optional=reading.optional,
    )
    snapshot_file, ledger_file = run.folder / "snapshot.parquet", run.folder / "ledger.arrow"
    tally = Tally()
    content: Content = {}
    profile: Profile = {}
    with ExitStack() as stack:
        snapshot, ledger = stack.enter_context(SnapshotWriter(snapshot_file)), None
        examine = partial(_examine, reading=reading, scorer=scorer)
        for batch in stack.enter_context(closing(run.spread(examine, batches))):
            if ledger is None:
                ledger = stack.enter_context(pa.ipc.new_file(ledger_file, batch.ledger.schema))
            ledger.write_table(batch.ledger)
            snapshot.write(batch.rows)
            tally += batch.tally
            content = add_content(content, batch.content)
            profile = add_profiles(profile, batch.profile)
            run.say(f"Read {tally.rows:,} rows")
    return Scan(reading, snapshot_file, ledger_file, tally, content, profile)


def _examine(rows: pa.Table, reading: Reading, scorer: Scorer | None) -> _Batch:
    hashes = hash_columns(rows)
    excuses = scorer.excuses(rows) if scorer else _excuses(rows, reading)
    id, kept = reading.contract.id, rows
    if id in hashes and (erased := reading.erased.among(rows[id], hashes[id])).any():
        excuses[ERASED] = pa.array(erased)
        kept = without_rows(rows, erased)
        rows = rows.set_column(rows.column_names.index(id), id, pc.if_else(erased, None, rows[id]))
    ledger = ledger_of(rows, reading.contract, hash_rows(hashes), excuses)
    profile: Profile = {}
    if scorer:
        scores, profile = scorer.score(rows, ledger["reason"].is_null())
        for name, column in scores.items():
            ledger = ledger.append_column(name, column)
    # Erased rows count here, so that the same delivery is still recognised after an erasure.
    content = content_of(hashes, id)
    return _Batch(kept, ledger, tally_rows(kept, reading.suite), content, profile)


def _excuses(rows: pa.Table, reading: Reading) -> dict[str, pa.Array]:
    if reading.for_training:
        return {UNLABELLED: rows[reading.contract.label].is_null()}
    return {LEFT: rows[CHURNED]} if CHURNED in rows.column_names else {}
