"""Cells as ids and categories, spelt the same whichever source they came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.lines import joined_bytes
from churn.text import match_key

CATEGORY = pa.dictionary(pa.int32(), pa.string())
NO_TEXT = pa.scalar(None, pa.string())
# How databases and pandas export a missing value. None and NA may be real categories.
NULL_WORDS = ("\\N", "NULL", "null", "(null)", "<null>", "<NA>")
PLAIN_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
# Arrow stores these types, but can compute little on them.
PLAINER_TYPES = {
    pa.string_view(): pa.string(),
    pa.large_string(): pa.string(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
}
FRACTION = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]{1,2})?|[eE][-+][0-9]{1,2})")


@dataclass(frozen=True)
class Parsed:
    """A typed column, and which of its rows are bad, by what is wrong with them."""

    values: pa.Array
    faults: dict[str, pa.Array] = field(default_factory=dict)


def from_python(cells: Sequence[Any], decimal: str) -> pa.Array:
    """Return a column of Python values as Arrow: typed if they agree, and otherwise as text."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 and kinds.isdisjoint({list, dict, Decimal}):
        try:
            column = pa.array(cells, PLAIN_TYPES.get(kinds.pop()))
            if not isinstance(column.type, pa.BaseExtensionType):
                return column
        except (pa.ArrowException, OverflowError):
            pass  # such as an integer beyond 64 bits
    return pa.array([_spell(cell, decimal) for cell in cells], pa.string())


def _spell(cell: Any, decimal: str) -> str | None:
    if cell is None or cell != cell:
        return None
    if isinstance(cell, float | Decimal):
        return str(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """Return a column as one array, without the copy that `combine_chunks` always makes."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_text(cells: pa.Array) -> pa.Array:
    """Return any column as a CSV file would hold it."""
    if pa.types.is_dictionary(cells.type):
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return pa.array([_spell(cell, ".") for cell in cells.to_pylist()], pa.string())
    if pa.types.is_floating(cells.type):
        # Arrow would write a large whole number with an exponent.
        wide = cells.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), _exact_below(cells)))
        digits = pc.if_else(whole, wide, 0).cast(pa.int64()).cast(pa.string())
        text = pc.if_else(whole, digits, cells.cast(pa.string()))
        return pc.if_else(pc.is_nan(wide), NO_TEXT, text)
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:  # bytes that aren't text, such as a binary key
        return pa.array([cell and cell.hex() for cell in cells.to_pylist()], pa.string())


def _exact_below(floats: pa.Array) -> float:
    return 2.0**53 if floats.type == pa.float64() else 2.0**24


def parse_ids(cells: pa.Array) -> Parsed:
    """Return ids as trimmed text."""
    ids = pc.utf8_trim_whitespace(as_text(cells))
    data = joined_bytes(ids).to_pybytes()
    rounded = pa.repeat(False, len(ids))
    if any(sign in data for sign in (b".", b",", b"+")):
        rounded = pc.match_substring_regex(ids, r"^\d([.,]\d+)?[eE]\+\d+$").fill_null(False)
        ids = pc.replace_substring_regex(ids, r"^(-?\d+)(?:\.0+|,00?)$", r"\1")
    if pa.types.is_floating(cells.type):
        rounded = pc.greater_equal(pc.abs(cells), _exact_below(cells)).fill_null(False)
    lengths = pc.binary_length(ids)
    blank = pc.equal(lengths, 0).fill_null(True)
    # Looking for one byte is far cheaper than looking up every id.
    if any(byte in data for byte in (b"\\", b"<", b"L", b"l")) and _has_short_ids(lengths):
        blank = pc.or_(blank, pc.is_in(ids, pa.array(NULL_WORDS)))
    faults = {"is blank": blank, "has lost digits by being stored as a number": rounded}
    if b"\0" in data:  # no database stores it
        faults["holds a NUL character"] = pc.match_substring(ids, "\0").fill_null(False)
    for bad in faults.values():
        ids = pc.if_else(bad, NO_TEXT, ids) if bad.true_count else ids
    return Parsed(ids, faults)


def _has_short_ids(lengths: pa.Array) -> bool:
    return bool((pc.min(lengths).as_py() or 0) <= max(map(len, NULL_WORDS)))


@lru_cache(maxsize=1 << 16)
def clean_category(text: str, decimal: str = ".") -> str:
    """Return a category's one spelling, letter case aside."""
    text = unicodedata.normalize("NFC", " ".join(text.replace("\0", "").strip().splitlines()))
    if FRACTION.fullmatch(number := text.replace(decimal, ".")):
        digits = format(Decimal(number), "f")
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    # A typed source has no spelling for a boolean, so all spellings become one.
    return text.lower() if text.lower() in ("true", "false") else text


def category_key(text: str) -> str:
    """Return the key under which a value in churn.toml matches a cell."""
    return match_key(clean_category(text))


def parse_categories(cells: pa.Array, mapping: Mapping[str, str], decimal: str) -> pa.Array:
    """Return a dictionary array of the values in use, sorted."""
    targets = {category_key(old): clean_category(new) for old, new in mapping.items()}

    def clean(text: str) -> str | None:
        text = clean_category(text, decimal)
        unmapped = "" if text in NULL_WORDS else text
        return (targets.get(match_key(text), unmapped) if targets else unmapped) or None

    results, indices = convert_distinct(cells, clean)
    values = sorted({result for result in results if result is not None})
    code_of = {value: code for code, value in enumerate(values)}
    codes = [code_of.get(result) for result in results]
    if codes != list(range(len(codes))):
        indices = pa.array(codes, pa.int32()).take(indices)
    return pa.DictionaryArray.from_arrays(indices, pa.array(values, pa.string()), safe=False)


def convert_distinct(cells: pa.Array, convert: Callable[[str], Any]) -> tuple[list[Any], pa.Array]:
    """Convert each distinct value once. Return the results, and each row's index into them."""
    if not pa.types.is_dictionary(cells.type):
        plain = pa.types.is_integer(cells.type) or cells.type == pa.float64()
        cells = (cells if plain else as_text(cells)).dictionary_encode()
    indices = cells.indices.cast(pa.int32())
    used = np.zeros(len(cells.dictionary), bool)
    used[indices.drop_null().to_numpy()] = True
    texts = as_text(cells.dictionary).to_pylist()
    results = [
        convert(text) if in_use and text is not None else None
        for text, in_use in zip(texts, used.tolist(), strict=True)
    ]
    return results, indices


def computable(cells: pa.Array) -> pa.Array:
    """Return the cells in a type that Arrow's functions accept."""
    return next((cells.cast(new) for old, new in PLAINER_TYPES.items() if cells.type == old), cells)


def count_values(filled: pa.Array) -> Counter[Any]:
    """Count a column with no blanks. A dictionary may hold unused and repeated entries."""
    coded = filled if pa.types.is_dictionary(filled.type) else pc.dictionary_encode(filled)
    counts: Counter[Any] = Counter()
    found = np.bincount(coded.indices.to_numpy(), minlength=len(coded.dictionary))
    for value, count in zip(coded.dictionary.to_pylist(), found.tolist(), strict=True):
        if count:
            counts[value] += count
    return counts
