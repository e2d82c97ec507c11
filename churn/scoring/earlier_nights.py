"""Loads the samples of the earlier extracts that tonight's is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from churn.database import night_changes, runs
from churn.extracts.id_index import hash_ids, nobody
from churn.features.feature_set import FeatureSet
from churn.ingestion.content import same_delivery
from churn.outcomes.history import History
from churn.project import Project
from churn.scoring.passthrough_columns import columns_to_carry
from churn.scoring.scored_extract import ScoredExtract
from churn.settings.contract import CHURNED
from churn.snapshots.files import count_rows, is_ours, read_snapshot
from churn.snapshots.importing import imported_snapshots
from churn.validation.against_earlier_nights import EarlierNights, measure_night
from churn.validation.customer_sample import CustomerSampler, Pair, Sample
from churn.validation.usual_changes import NightChange

LEARNING_DAYS = 100
CREEP_DAYS = (8, 31)
LOOKALIKES = 2
# A project with fewer nights on record learns from its last snapshots, imported ones too.
MIN_RECORDED_NIGHTS = 4
# A larger snapshot with no sample beside it is read only if it is the last.
MAX_QUICK_ROWS = 300_000
# A first night may be a trial, on a file that is this many times smaller than the real one.
TRIAL_FACTOR = 3


@dataclass(frozen=True)
class _Kept:
    as_of: date
    snapshot: Path
    # None if it was imported.
    run: runs.PublishedRun | None
    sample: Path | None

    @cached_property
    def rows(self) -> int:
        return self.run.rows_read if self.run else count_rows(self.snapshot)

    @property
    def is_quick(self) -> bool:
        return self.sample is not None or self.rows <= MAX_QUICK_ROWS


def comparable_nights(
    nights: Sequence[runs.PublishedRun], scored: ScoredExtract
) -> dict[date, runs.PublishedRun]:
    """Return each date's run, unless the only one was a trial: a small or a labelled file."""
    shown, content = runs.shown_runs(nights), scored.scan.totals.content
    if len(shown) != 1:
        return shown
    [first] = shown.values()
    is_small = TRIAL_FACTOR * first.customers <= scored.ranking.row_counts.customers
    is_labelled = CHURNED in first.content and CHURNED not in content
    return {} if is_small or is_labelled else shown


def load_earlier_nights(
    project: Project,
    scored: ScoredExtract,
    nights: Mapping[date, runs.PublishedRun],
    history: History | None,
) -> tuple[Sample, EarlierNights]:
    """Return tonight's sample, and what it is to be compared with."""
    as_of, read = scored.as_of, _SampleReader(project, scored, history)
    kept = _distinct_extracts(project, nights, as_of)
    if not kept:
        return read.tonight(), EarlierNights()
    load = cache(lambda place: read.earlier(kept[place]))
    quick = [place for place, each in enumerate(kept) if each.is_quick or not place]
    stored = night_changes.between(
        project.database, as_of - timedelta(LEARNING_DAYS), as_of - timedelta(1)
    )
    changes = [NightChange.model_validate(each) for each in stored]
    if len(changes) < MIN_RECORDED_NIGHTS:
        recorded = {change.as_of for change in changes}
        changes += [
            measure_night(Pair.of(load(then), load(now)), scored.champion.reference)
            for now, then in pairwise(quick[: MIN_RECORDED_NIGHTS + 1])
            if kept[now].as_of not in recorded
        ]
    # What a person accepted is not held against later nights.
    accepted = night_changes.last_acceptance(project.database, as_of) or date.min
    older = {
        max(
            (p for p in quick if kept[p].as_of >= max(as_of - timedelta(days), accepted)), default=0
        )
        for days in CREEP_DAYS
    }
    # The last extract may come again for a few days. If it was published, it keeps its date.
    may_repeat = (
        kept[0].run or (as_of - kept[0].as_of).days <= project.settings.gate.max_repeat_days
    )
    likely = sorted(quick[bool(may_repeat) :], key=lambda place: _unlikeness(kept[place], scored))
    return read.tonight(), EarlierNights(
        recent=[load(place) for place in quick[:2]],
        older=[load(place) for place in sorted(older - {0})],
        lookalikes=[load(place) for place in likely[:LOOKALIKES]],
        changes=sorted(changes, key=lambda change: change.as_of),
    )


def _distinct_extracts(
    project: Project, nights: Mapping[date, runs.PublishedRun], as_of: date
) -> list[_Kept]:
    """Return the earlier extracts, the newest first. A repeat counts for its first date."""
    kept: list[_Kept] = []
    imported = imported_snapshots(project.snapshots)
    days = sorted(day for day in nights.keys() | imported.keys() if day <= as_of)
    # A date that is scored again is a correction, so the night before is the better guide.
    for day in [day for day in days if day < as_of] or days:
        if (run := nights.get(day)) is None:
            kept.append(_Kept(day, imported[day], None, None))
        elif not (kept and kept[-1].run and same_delivery(kept[-1].run.content, run.content)):
            snapshot, sample = (
                project.snapshot_file(day, run.run_id),
                project.sample_file(day, run.run_id),
            )
            kept.append(_Kept(day, snapshot, run, sample if sample.exists() else None))
    # A snapshot that is missing or damaged is a gap, and must not stop tonight's scores.
    return [each for each in reversed(kept) if each.sample or is_ours(each.snapshot)]


def _unlikeness(kept: _Kept, scored: ScoredExtract) -> tuple[int, int]:
    """Rank an extract by the columns that are the same as tonight's, and then by its size."""
    rows, content = scored.ranking.row_counts.rows_read, scored.scan.totals.content
    if kept.run is None:
        return -len(content) * (kept.rows == rows), abs(kept.rows - rows)
    return -len(kept.run.content.items() & content.items()), abs(kept.rows - rows)


class _SampleReader:
    """Gives every date's sample the champion's columns, and those that the call list shows."""

    def __init__(self, project: Project, scored: ScoredExtract, history: History | None) -> None:
        settings, contract = project.settings, scored.champion.features.contract
        shown = [*settings.kept_columns, *columns_to_carry(settings.retention).values()]
        used = {
            n: contract.columns[n].model_copy(update={"keep": True})
            for n in shown
            if n in contract.columns
        }
        self._features, self._scored = FeatureSet(contract.with_columns(used)), scored
        last = scored.as_of + timedelta(settings.sources.as_of_lag_days + 1)
        self._left = history.left_between(date.min, last) if history else None

    def tonight(self) -> Sample:
        scored, samples = self._scored, self._scored.scan.samples
        columns = [self._features.as_of(scored.as_of).build(rows) for rows in samples]
        for change in scored.champion.features.changes:
            columns[0] = columns[0].append_column(change.name, scored.sample_features[change.name])
        return self._sample(scored.as_of, samples[0], columns, scored.scan.totals.tally.rows)

    def earlier(self, kept: _Kept) -> Sample:
        contract, sampler = self._features.contract, CustomerSampler()
        for batch in read_snapshot(kept.sample or kept.snapshot, contract, contract.features):
            sampler.add(batch, hash_ids(batch[0]))
        [rows] = sampler.samples()
        return self._sample(
            kept.as_of, rows, [self._features.as_of(kept.as_of).build(rows)], kept.rows
        )

    def _sample(
        self, as_of: date, rows: pa.Table, columns: list[pa.Table], rows_read: int
    ) -> Sample:
        has_left = self._left.among(rows[0]) if self._left else nobody(rows[0])
        return Sample.of(as_of, rows, columns, has_left, is_complete=len(rows) >= rows_read)
