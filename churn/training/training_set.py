"""What a model learns from and is judged on, and how a labelled table becomes that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.repeats import usable_rows
from churn.features.feature_set import FeatureSet
from churn.ingestion.checks import check_extract, enforce
from churn.ingestion.content import ContentHash
from churn.ingestion.scan import ReadPlan, scan_in_memory
from churn.model.examples import (
    Examples,
    Split,
    labelled_examples,
    require_both_classes,
    split_by_customer,
)
from churn.model.record import TrainingRecord
from churn.progress import log_progress
from churn.runs.summary import Summary
from churn.settings.contract import CHURNED
from churn.training.current_customers import CurrentCustomers
from churn.validation.checks import Waiver
from churn.validation.row_counts import UNLABELLED, find_row_reasons


@dataclass(frozen=True)
class TrainingSet:
    # Its rows may have more features than the challenger's, for the champion's sake.
    split: Split
    features: FeatureSet
    summary: Summary = field(default_factory=Summary)
    # The dates, if it came from snapshots. The table's content hash, if it came from one.
    record: TrainingRecord | None = None
    content: ContentHash = field(default_factory=dict)
    # From snapshots: the outcomes that set each model's level, the newest period first.
    served_recent: Sequence[Examples] = ()
    twin_recent: Sequence[Examples] = ()
    # Whom the champion and a challenger are compared on, if the project has a snapshot.
    current: CurrentCustomers | None = None

    @property
    def newest(self) -> Examples:
        """The rows with the newest outcomes: those of the judged date, or the whole table."""
        return self.split.judged if self.record else self.split.served


def training_set_from_table(
    plan: ReadPlan, features: FeatureSet, as_of: date | None, waiver: Waiver
) -> TrainingSet:
    """Read and check a labelled table. The plan's optional columns come along as features."""
    label = features.contract.label
    log_progress(f"Checking {plan.source.name} against {plan.suite.file_name}")
    plan = replace(plan, need_label=True, skip_reasons=partial(_mark_unlabelled, label))
    scan, results, rows = scan_in_memory(plan, keep_rows=True)
    summary = enforce(
        check_extract(scan, find_row_reasons(results).row_counts, "used"), plan, waiver
    )
    features = features.with_placeholders(rows, as_of)
    contract = features.contract
    widened = contract.with_columns(
        {
            name: contract.columns[name].model_copy(update={"keep": True})
            for name in plan.optional
            if name in rows.column_names and (as_of or contract.columns[name].type != "date")
        }
    )
    rows = usable_rows(rows.unify_dictionaries(), contract).filter(pc.field(CHURNED).is_valid())
    split = split_by_customer(labelled_examples(rows, replace(features, contract=widened), as_of))
    return TrainingSet(split, features, summary, content=scan.totals.content)


def require_a_fair_test(split: Split) -> None:
    if not len(split.judged):
        raise ChurnError(
            "There are too few customers to hold any out and judge a model on them.",
            "Train on more customers: a few hundred at least.",
        )
    require_both_classes(split.twin.churned, 2, "The data left after holding customers out")


def _mark_unlabelled(label: str | None, rows: pa.Table) -> dict[str, pa.Array]:
    return {UNLABELLED: rows[label].is_null()}
