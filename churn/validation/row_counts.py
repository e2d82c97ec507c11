"""Accounts for every row read: it is used, or it has a reason why not."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.cells import in_one_piece
from churn.extracts.hashing import Hashes
from churn.extracts.ordering import RowIndexes
from churn.extracts.repeats import CONFLICT, REPEAT, find_repeats
from churn.settings.contract import FAULT, SOURCE_ROW, TOTALS_ROW, Contract
from churn.settings.gate import GateSettings
from churn.validation.checks import Check

LEFT = "the customer has already left"
ERASED = "the customer was erased"
UNLABELLED = "the label is blank"
# Reasons that say nothing against the extract.
_HARMLESS = {LEFT, ERASED, UNLABELLED, REPEAT, TOTALS_ROW}

LINES_NAMED = 3
REASONS_NAMED = 3


@dataclass(frozen=True)
class RowCounts:
    rows_read: int
    set_aside: dict[str, int]  # rows for each reason, the commonest first
    first_lines: dict[str, list[int]]
    sharing_an_id: int

    @property
    def rows_used(self) -> int:
        return self.rows_read - sum(self.set_aside.values())

    @property
    def customers(self) -> int:
        return self.rows_read - sum(self.set_aside.get(each, 0) for each in (REPEAT, TOTALS_ROW))

    def describe(self, reason: str) -> str:
        count, lines = self.set_aside[reason], self.first_lines[reason]
        named = ", ".join(map(str, lines)) + (", ..." if count > len(lines) else "")
        return f"{count:,} where {reason} (line{'s' * (count > 1)} {named})"


@dataclass(frozen=True)
class RowReasons:
    row_counts: RowCounts
    reasons: pa.DictionaryArray  # for each row; null where it is used
    by_id: RowIndexes | None


def row_results_of(
    rows: pa.Table, contract: Contract, row_hashes: Hashes, skip_reasons: Mapping[str, pa.Array]
) -> pa.Table:
    """Return a batch's ids, lines, hashes and reasons. Being skipped outranks having a fault."""
    reason = rows[FAULT].cast(pa.string())
    for why, skipped in skip_reasons.items():
        reason = pc.if_else(skipped.fill_null(False), why, reason)
    row_results = {"source_row": rows[SOURCE_ROW], "row_hash": row_hashes, "reason": reason}
    if contract.id in rows.column_names:
        # Thirty million long ids would overflow the offsets of a plain string column.
        row_results["customer_id"] = rows[contract.id].cast(pa.large_string())
    return pa.table(row_results)


def find_row_reasons(row_results: pa.Table) -> RowReasons:
    """Add the reasons that only the whole extract shows, and count them all."""
    coded = pc.dictionary_encode(row_results["reason"]).combine_chunks()
    texts = [*coded.dictionary.to_pylist(), REPEAT, CONFLICT]
    codes = coded.indices.fill_null(-1).to_numpy().copy()
    by_id, sharing_an_id = None, 0
    if "customer_id" in row_results.column_names:
        repeats = find_repeats(in_one_piece(row_results["customer_id"]), row_results["row_hash"])
        codes[repeats.exact], codes[repeats.conflicting] = len(texts) - 2, len(texts) - 1
        by_id, sharing_an_id = repeats.by_id, repeats.sharing_an_id
    aside = np.flatnonzero(codes >= 0)
    aside_codes = codes[aside]
    counts = np.bincount(aside_codes, minlength=len(texts))
    found = [code for code in np.argsort(-counts, kind="stable") if counts[code]]
    first_lines = {
        texts[code]: row_results["source_row"]
        .take(aside[aside_codes == code][:LINES_NAMED])
        .to_pylist()
        for code in found
    }
    set_aside = {texts[code]: int(counts[code]) for code in found}
    return RowReasons(
        RowCounts(len(codes), set_aside, first_lines, sharing_an_id),
        pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), texts),
        by_id,
    )


def check_bad_rows(row_counts: RowCounts, settings: GateSettings) -> Check:
    reasons = [reason for reason in row_counts.set_aside if reason not in _HARMLESS]
    bad = sum(row_counts.set_aside[reason] for reason in reasons)
    judged = bad + row_counts.rows_used
    causes = "; ".join(row_counts.describe(reason) for reason in reasons[:REASONS_NAMED])
    return Check.that(
        bad <= settings.max_bad_rows * judged,
        "bad_rows",
        "Rows that can't be used",
        f"at most {settings.max_bad_rows * 100:g}%",
        f"{bad:,} of {judged:,}: {causes}" if bad else "none",
        "Correct those rows in the export: each id once, and each value of its column's type. "
        "If numbers or dates are now written another way, set that under [format] in churn.toml.",
    )
