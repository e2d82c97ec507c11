"""Decides which values of a label mean that the customer left."""

import re
from collections import Counter
from collections.abc import Sequence

from churn.errors import ChurnError
from churn.extracts.cells import category_key
from churn.text import match_key, merge_spellings, quoted, words_of

YES = re.compile(r"1|true|t|yes|y|sim|s[ií]|oui|ja|да|是")
NO = re.compile(r"0|-1|false|f|no|n|n[aã]o|non|nein|nee|нет|否")
LEFT = re.compile(
    r"\b(churn|attrit|cancel|exit|left|leav|lapse|lost|closed|terminat|inactive|unsubscri|"
    r"abandon|defect|quit)"
)
STAYED = re.compile(
    r"\b(retain|retention|stay|activ|renew|existing|current|loyal|surviv|kept|still|remain|"
    r"continu|alive|live\b|open\b|in force|inforce|ativ|aktiv|actif|subscribed|enrol|paying)"
)
# What a stayer is. Beside a word for leaving, as in member_left, it only says who left.
CUSTOMER = re.compile(r"\b(subscri|member|customer|client|user|insured|abonn|kunde|mitglied|socio)")
NEGATION = re.compile(r"\b(no|not|non|never|n[aã]o)\b")
# Written where the outcome isn't known. Such a row is never read as "stayed".
UNKNOWN = ("na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "\\n")
MAX_VALUES = 10


def decide_outcomes(
    label: str, counts: Counter[str], positives: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the positive values and the negative ones, given how often each value occurs."""
    totals = merge_spellings(counts)
    spellings = {match_key(value): value for value in totals}
    given = {value: spellings.get(category_key(value)) for value in positives}
    chosen = list(dict.fromkeys(filter(None, given.values())))
    ranked = [value for value, _ in totals.most_common()]
    known = [value for value in ranked if value in chosen or match_key(value) not in UNKNOWN]
    if chosen and set(known) == set(chosen):
        known = ranked  # "None" beside a named positive value is the other class
    # Past the first two, a rare value is a slip or a note, and its rows become faults.
    values = [
        value
        for rank, value in enumerate(known)
        if rank < 2 or value in chosen or totals[value] > max(1, 0.002 * totals.total())
    ]
    name = quoted(label)
    if len(values) < 2:
        raise ChurnError(
            f"The label {name} has {'only one class' if values else 'no values'}.",
            "Training needs both customers who left and customers who stayed. "
            "Blank labels count as neither.",
        )
    if len(values) > MAX_VALUES or sum(totals[v] for v in values) < 0.8 * sum(
        totals[v] for v in known
    ):
        raise ChurnError(
            f"The label {name} has {len(totals):,} different values.",
            "Name the column that says whether each customer left, with --label.",
        )
    # A label's few values are class names, not any one customer's data.
    listed = ", ".join(map(quoted, values))
    if missing := [value for value, found in given.items() if found is None]:
        raise ChurnError(
            f"The label {name} never has the value {quoted(missing[0])}. Its values are {listed}.",
            "Give the one that means that the customer left, with --positive.",
        )
    chosen = chosen or _obvious_positive(label, values, totals)
    if not chosen:
        raise ChurnError(
            f"It isn't clear which value of {name} means that the customer left: {listed}.",
            "Say which with --positive, once for each such value.",
        )
    negative = [value for value in values if value not in chosen]
    # A second spelling of yes must not count as staying.
    if any(_matches(YES, value) for value in chosen):
        negative = [value for value in negative if not _matches(YES, value)]
    if not negative:
        raise ChurnError(
            f"No value of {name} is left to mean that the customer stayed: {listed}.",
            "Give --positive only for the values of customers who left.",
        )
    return tuple(chosen), tuple(negative)


def _matches(words: re.Pattern[str], value: str) -> bool:
    return bool(words.fullmatch(match_key(value).rstrip(".")))


def _obvious_positive(label: str, values: list[str], totals: Counter[str]) -> list[str]:
    if len(values) != 2:
        return []
    yes = [value for value in values if _matches(YES, value)]
    no = [value for value in values if _matches(NO, value)]
    if yes and no:
        return yes if _yes_means_left(words_of(label), totals[yes[0]] < totals[no[0]]) else []
    left = [v for v in values if LEFT.search(words_of(v)) and not NEGATION.search(words_of(v))]
    return left if len(left) == 1 else []


def _yes_means_left(name: str, is_minority: bool) -> bool:
    """Believe a name that says so. Under one that says nothing, leavers are the fewer."""
    if NEGATION.search(name) or STAYED.search(name):
        return False
    if LEFT.search(name):
        return True
    return is_minority and not CUSTOMER.search(name) and not name.endswith(("status", "state"))
