"""Works out number marks, date order and column types from a sample of cells."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.drafting.date_numbers import are_dates
from churn.errors import ChurnError
from churn.extracts.cells import NO_TEXT, as_text
from churn.extracts.dates import NOT_A_DATE, count_orders, parse_dates, proven_order
from churn.extracts.numbers import BLANKS, NOT_A_NUMBER, parse_numbers
from churn.extracts.numeric_dates import EXCEL_DAYS
from churn.settings.contract import EXCEL, Column, DateOrder, Format
from churn.text import match_key, quoted

DATE, DAY_NUMBERS = Column(type="date"), Column(type="date", date_format=EXCEL)
AMOUNT = r"^\D{0,5}(?P<digits>\d[\d.,' \x{a0}\x{202f}]*)\D{0,5}$"
PERSONAL_NAME = re.compile(r"^(first|last|sur|fore|given|family|full|customer|client)?[\W_]?name$")
CODE_NAME = re.compile(r"(^|[\W_])(zip|zipcode|postcode|postal|plz|cep)($|[\W_])")


def filled_text(cells: pa.Array) -> pa.Array:
    """Return the cells that hold something, as trimmed text."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    return pc.if_else(pc.equal(text, ""), NO_TEXT, text).drop_null()


def guess_marks(texts: Mapping[str, pa.Array], format: Format) -> Format:
    """Settle the decimal and thousands marks from text columns that hold numbers."""
    votes: Counter[str] = Counter()
    unclear: dict[str, str] = {}
    grouping = set()
    for name, text in texts.items():
        digits = pc.extract_regex(text, AMOUNT).drop_null().field("digits")
        digits = pc.utf8_trim_whitespace(digits)
        if len(digits) < 0.9 * len(text) or not _holds_numbers(text):
            continue
        for mark, other in (".,", ",."):
            either = _count(digits, rf"^[1-9]\d{{0,2}}\{mark}\d{{3}}$")
            votes[mark] += _count(digits, rf"^[^{mark}]*\{mark}\d+$") - either
            votes[other] += _count(digits, rf"^\d{{1,3}}(\{mark}\d{{3}}){{2,}}$")
            if either:
                unclear.setdefault(mark, name)
            if either or _count(digits, rf"\{mark}\d{{3}}[.,]"):
                grouping.add(mark)
    given = format.model_fields_set
    if "decimal" in given:
        decimal = format.decimal
    elif format.thousands:
        decimal = "," if format.thousands == "." else "."
    elif votes.total():
        decimal = "," if votes[","] > votes["."] else "."
    elif mark := next((m for m in unclear if m == "," or format.delimiter == ";"), ""):
        raise ChurnError(
            f'In {quoted(unclear[mark])}, "{mark}" could mark decimals or thousands.',
            'Say which is the decimal mark, "." or ",": decimal under [format] in churn.toml '
            "(--decimal for init).",
        )
    else:
        decimal = "."
    other = "," if decimal == "." else "."
    thousands = other if format.thousands or other in grouping else None
    return format.model_copy(update={"decimal": decimal, "thousands": thousands})


def _holds_numbers(text: pa.Array) -> bool:
    return any(
        _problems(parse_numbers(text, format, {}).faults) <= 0.1 * len(text)
        for format in (Format(thousands=","), Format(decimal=",", thousands="."))
    )


def _count(text: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(text, pattern).true_count)


def _problems(faults: Mapping[str, pa.Array]) -> int:
    return sum(bad.true_count for bad in faults.values())


def without_blank_words(text: pa.Array) -> pa.Array:
    """Drop NA and its kin, which say nothing about a column's type."""
    return text.filter(pc.invert(pc.is_in(pc.utf8_lower(text), pa.array(BLANKS))))


def guess_type(name: str, cells: pa.Array, format: Format, as_of: date | None = None) -> Column:
    """Return a column of the type that nearly all the cells have."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return DATE
    text = without_blank_words(filled_text(cells))
    if not len(text) or _count(text, "^(?i:true|false)$") > len(text) / 2:
        return Column(type="category")
    # A slip or a line of descriptions must not turn a column of numbers into categories.
    slips = max(0.02 * len(text), 1 if len(text) >= 5 else 0)
    if _count(text, r"\d.*\d.*\d|^(0|-1)$") >= len(text) - slips:
        column = DAY_NUMBERS if _count(text, EXCEL_DAYS) > _count(text, "^0$") + slips else DATE
        parsed = parse_dates(text, column, None)
        odd = parsed.faults.get(NOT_A_DATE)
        if (odd.true_count if odd else 0) <= slips and are_dates(name, text, parsed.values, as_of):
            return column
    if _count(text, r"^0\d+$") > 0.002 * len(text) or CODE_NAME.search(match_key(name)):
        return Column(type="category")
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        return Column(type="number")
    parsed = parse_numbers(text, format, {})
    odd = parsed.faults.get(NOT_A_NUMBER)
    words = Counter(text.filter(odd).to_pylist() if odd else [])
    distinct = pc.count_distinct(parsed.values).as_py()
    repeated = {word: count for word, count in words.items() if count > max(2, 0.001 * len(text))}
    if repeated:
        # A word or two among many amounts, such as Unknown, stands for a blank.
        representative_values = len(repeated) <= 2 and not any(
            re.search(r"\d", word) for word in repeated
        )
        if (
            representative_values
            and distinct > 12
            and words.total() - sum(repeated.values()) <= slips
        ):
            return Column(type="number", map=dict.fromkeys(repeated, ""))
        return Column(type="category")
    return Column(type="number" if words.total() <= slips else "category")


def guess_date_order(dates: list[pa.Array]) -> DateOrder | None:
    """Return the order of day and month, if any of the dates shows it."""
    return proven_order(sum(map(count_orders, dates), Counter[DateOrder]()))


def why_useless(name: str, values: pa.Array) -> str | None:
    """Return the reason that a typed column can teach a model nothing, if there is one."""
    is_category = pa.types.is_dictionary(values.type)
    filled = (
        pc.utf8_lower(values.dictionary).take(values.indices) if is_category else values
    ).drop_null()
    if not len(filled):
        return "empty"
    tally = filled.value_counts()
    distinct, counts = tally.field("values"), tally.field("counts").to_numpy()
    if len(counts) == 1 and not values.null_count:
        return "the same for every customer"
    if len(counts) < 20:
        return None
    if is_category:
        return _why_personal(name, distinct, counts)
    return _why_serial(distinct.to_numpy(), len(filled)) if values.type == pa.float64() else None


def _why_personal(name: str, distinct: pa.Array, counts: np.ndarray) -> str | None:
    one_offs, rows = np.count_nonzero(counts == 1), counts.sum()
    if one_offs > 0.5 * rows:
        return "text that is different for most customers"
    # Family names are shared a little, like postcodes, but they hold no digits.
    long_tail = len(counts) > max(100, 0.2 * rows) and one_offs > 0.45 * len(counts)
    if PERSONAL_NAME.search(match_key(name)) or (
        long_tail and _count(distinct, r"\d") < 0.1 * len(counts)
    ):
        return "names, or other text that few customers share"
    return None


def _why_serial(distinct: np.ndarray, rows: int) -> str | None:
    if not np.all(distinct == np.round(distinct)) or len(distinct) < 0.95 * rows:
        return None
    # Amounts in so narrow a range would often coincide. Serial numbers never do.
    expected_repeats = rows**2 / (2 * (np.ptp(distinct) + 1))
    if expected_repeats >= 10 and rows - len(distinct) < expected_repeats / 10:
        return "a row number"
    if distinct.min() >= 1e7 and len(str(int(distinct.min()))) == len(str(int(distinct.max()))):
        return "a number that identifies each customer"
    return None
