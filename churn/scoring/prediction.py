"""Scores a table for whoever asks, with the extract's checks. Nothing is published or recorded."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from churn.errors import ChurnError
from churn.extracts.file_source import FileSource
from churn.extracts.raw import read_header
from churn.extracts.repeats import REPEAT
from churn.features.feature_set import DateFeatures
from churn.ingestion.arrivals import Given, receive_extract
from churn.ingestion.checks import enforce
from churn.ingestion.project_history import read_history, snapshots_of
from churn.ingestion.scan import ReadPlan, scan_in_memory
from churn.model.champion import REASON_COLUMNS, Predictor, load_champion
from churn.project import Project
from churn.retention.export_formats import XLSX_ROWS, draft_of, require_known_format, write_rows
from churn.runs.summary import Summary
from churn.scoring.gate import check_against_model, require_customers
from churn.scoring.notices import Notices, notices_of, reason_texts
from churn.scoring.scored_extract import plan_scoring, score_batch
from churn.settings.contract import Format
from churn.validation.checks import Waiver
from churn.validation.row_counts import find_row_reasons
from churn.validation.usual_changes import is_named_as_counter

COLUMNS = ["customer_id", "churn_probability", *REASON_COLUMNS]
# Fewer rows say nothing about how often a column is blank, or its categories new.
MIN_ROWS_FOR_SHARES = 20


@dataclass(frozen=True)
class Predictions:
    # One for each row of the table, in its order. A row that can't be scored has no probability.
    rows: pa.Table
    summary: Summary


def predict(
    plan: ReadPlan,
    predictor: Predictor,
    features: DateFeatures,
    waiver: Waiver,
    notices: Notices | None = None,
) -> Predictions:
    scan, results, _ = scan_in_memory(plan, partial(score_batch, predictor, features, notices, {}))
    found = find_row_reasons(results)
    counts = found.row_counts
    if counts.rows_read < MIN_ROWS_FOR_SHARES:
        shares = [
            f"{kind}:{name}"
            for kind in ("blank", "unknown_categories")
            for name in features.contract.features
        ]
        blanks = scan.totals.tally.blanks
        shares += [f"units:{name}" for name in blanks if blanks[name] == counts.rows_read]
        plan = replace(
            plan, gate=plan.gate.model_copy(update={"warn_only": (*plan.gate.warn_only, *shares)})
        )
    counters = list(filter(is_named_as_counter, features.contract.features))
    # An exact repeat is published once, but here it gets its probability like any other row.
    others = {why: count for why, count in counts.set_aside.items() if why != REPEAT}
    summary = enforce(
        check_against_model(scan, replace(counts, set_aside=others), predictor, counters),
        plan,
        waiver,
    )
    require_customers(scan, counts)
    has_score = pc.equal(found.reasons.cast(pa.string()), REPEAT).fill_null(True)
    texts = pa.array(reason_texts(predictor), pa.string())
    ids = (
        results["customer_id"] if "customer_id" in results.column_names else pa.nulls(len(results))
    )
    probability, *codes = (pc.if_else(has_score, results[name], None) for name in COLUMNS[1:])
    columns = [ids.cast(pa.string()), probability.cast(pa.float64()), *map(texts.take, codes)]
    return Predictions(pa.table(columns, COLUMNS), summary)


def predict_with_champion(
    project: Project, given: Given, as_of: date | None, waiver: Waiver
) -> Predictions:
    champion, extract = load_champion(project), receive_extract(project, given, as_of)
    plan = plan_scoring(project, extract.source, champion.features.contract)
    features = champion.features.as_of(extract.as_of, snapshots_of(project))
    notices = notices_of(read_history(project), extract.as_of, champion)
    found = predict(
        replace(plan, need_id=bool(plan.suite.contract.id)), champion, features, waiver, notices
    )
    return replace(found, summary=Summary(notes=features.notes) + found.summary)


def predict_to_file(
    project: Project, file: str, as_of: date | None, waiver: Waiver, out: Path
) -> Summary:
    require_known_format(out)
    if out.exists() and not _holds_predictions(out):
        raise ChurnError(
            f"{out} exists, and holds something other than predictions.",
            "Choose another name, or delete that file first.",
        )
    found = predict_with_champion(project, file, as_of, waiver)
    if out.suffix.lower() == ".xlsx" and len(found.rows) > XLSX_ROWS:
        raise ChurnError(f"A sheet holds {XLSX_ROWS:,} rows.", "Write CSV or Parquet.")
    with draft_of(out) as draft:
        count = write_rows(found.rows.to_reader(), draft)
    return found.summary + Summary(f"Wrote {count:,} rows to {out}. Nothing was published.")


def _holds_predictions(path: Path) -> bool:
    with suppress(ChurnError):
        return path.is_file() and read_header(FileSource(path), Format()) == COLUMNS
    return False
