"""Cells as numbers. Nothing that could mean two numbers is guessed."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.cells import NO_TEXT, NULL_WORDS, Parsed, as_text
from churn.settings.contract import Format

NULLS = sorted({word.lower() for word in NULL_WORDS})
# What exports write in a number or date column in place of nothing.
BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "none", "-", "–", "—", "?", *NULLS)
CURRENCY = r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|cad|aud|brl|inr|jpy|sek|nok|dkk|pln|kr\.?|zł)"
SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
FULL_WIDTH = r"[\x{ff01}-\x{ff5e}]"
PLAIN = r"^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)$"
LARGEST = float(np.finfo(np.float32).max)
NO_NUMBER = pa.scalar(None, pa.float64())

NOT_A_NUMBER = "is not a number"
OTHER_MARKS = "has other number marks than are set: see decimal and thousands under [format]"


def parse_numbers(cells: pa.Array, format: Format, mapping: Mapping[str, str]) -> Parsed:
    """Return float64 values, null where a cell is blank or bad."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_integer(cells.type) or cells.type in (pa.float64(), pa.bool_(), pa.null()):
        if not mapping:
            return _finite(Parsed(cells.cast(pa.float64(), safe=False)))
        format = Format()
    elif pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        # Through text, a float32 29.85 is 29.85 and not 29.850000381.
        cells, format = cells.cast(pa.string()), Format()
    text = as_text(cells)
    if mapping:
        keys = pa.array([key.strip().lower() for key in mapping])
        found = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(text)), keys)
        targets = [new.replace(".", format.decimal) for new in mapping.values()]
        text = pc.coalesce(pa.array(targets).take(found), text)
    return _finite(_parse_text(text, format))


def _finite(parsed: Parsed) -> Parsed:
    usable = pc.less_equal(pc.abs(parsed.values), LARGEST)
    if not usable.false_count:
        return parsed
    too_large = pc.greater(pc.abs(parsed.values), LARGEST)  # NaN is only a blank
    values = pc.if_else(usable, parsed.values, NO_NUMBER)
    return Parsed(values, parsed.faults | {"is infinite or too large": too_large})


def _parse_text(text: pa.Array, format: Format) -> Parsed:
    if format.decimal == ".":
        try:
            # A failing cast is slow on every bad cell, so a few cells go first.
            text[:100].cast(pa.float64())
            return Parsed(text.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    marks = pc.ascii_trim(text, "0123456789")
    simple = pc.and_(
        pc.is_in(marks, pa.array(["", format.decimal])),
        pc.greater(pc.binary_length(text), pc.binary_length(marks)),
    ).fill_null(True)
    easy = pc.if_else(simple, text, NO_TEXT)
    if format.decimal != ".":
        easy = pc.replace_substring(easy, format.decimal, ".")
    values = easy.cast(pa.float64())
    if not simple.false_count:
        return Parsed(values)

    hard = pc.invert(simple)
    distinct = text.filter(hard).dictionary_encode()
    parsed = _parse_spellings(distinct.dictionary, format)
    sound = pa.repeat(False, len(text))
    return Parsed(
        pc.replace_with_mask(values, hard, parsed.values.take(distinct.indices)),
        {
            problem: pc.replace_with_mask(sound, hard, bad.take(distinct.indices))
            for problem, bad in parsed.faults.items()
        },
    )


def _parse_spellings(text: pa.Array, format: Format) -> Parsed:
    if (wide := pc.match_substring_regex(text, FULL_WIDTH)).true_count:
        text = pc.if_else(wide, pc.utf8_normalize(text, "NFKC"), text)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    blank = pc.is_in(text, pa.array(BLANKS))
    for sign, pattern, replacement in (
        ("−", "−", "-"),
        (r"[^\d.,e+-]", rf"^([-+(]?){CURRENCY}{SPACE}*|{SPACE}*{CURRENCY}(\)?)$", r"\1\2"),
        (r"\)$|-$", r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2"),
        ("^-$", "-", "0"),  # an accountant's "$ -"
        ("%$", rf"{SPACE}*%$", "e-2"),
        ("^true$", ".+", "1"),
        ("^false$", ".+", "0"),
    ):
        # Looking is several times cheaper than replacing.
        if (found := pc.match_substring_regex(text, sign)).true_count:
            changed = pc.replace_substring_regex(text.filter(found), pattern, replacement)
            text = pc.replace_with_mask(text, found, changed)

    decimal, other = (".", ",") if format.decimal == "." else (",", ".")
    fraction = rf"\{decimal}\d*"
    lead = r"^[-+]?[1-9]\d{0,2}"
    # 1,234 alone needs the setting. 1,234.5 and 1,234,567 can be read in one way only.
    groups = rf"(?:\{other}\d{{2,3}})*\{other}\d{{3}}"
    shapes = [
        rf"{lead}(?:(?:{SPACE}|['’])\d{{3}})+(?:{fraction})?$",
        rf"{lead}{groups}(?:{fraction}){'?' if format.thousands else ''}$",
        rf"{lead}\{other}\d{{2,3}}{groups}$",
    ]
    grouped = pc.match_substring_regex(text, "|".join(shapes))
    if grouped.true_count:
        digits = pc.replace_substring_regex(text.filter(grouped), rf"{SPACE}|['’{other}]", "")
        text = pc.replace_with_mask(text, grouped, digits)
    whole = rf"\d*|\d{{1,3}}(?:(?:\{decimal}|{SPACE})\d{{3}})+"
    mismatched = pc.match_substring_regex(text, rf"^[-+]?(?:{whole})\{other}\d+(?:e[-+]?\d+)?$")
    plain = pc.replace_substring(text, decimal, ".")
    unusable = pc.or_(blank, pc.match_substring(text, other))
    good = pc.and_not(pc.match_substring_regex(plain, PLAIN), unusable)
    return Parsed(
        pc.if_else(good, plain, NO_TEXT).cast(pa.float64()),
        {OTHER_MARKS: mismatched, NOT_A_NUMBER: pc.invert(pc.or_(pc.or_(good, blank), mismatched))},
    )
