"""Decides which value of a label means that the customer left."""

import re
from collections import Counter

from churn.errors import ChurnError
from churn.extracts.cells import category_key
from churn.text import match_key, merge_spellings, quoted

YES = re.compile(r"1|true|t|yes|y|sim|s[ií]|oui|ja|да|是")
NO = re.compile(r"0|-1|false|f|no|n|n[aã]o|non|nein|nee|нет|否")
LEFT = re.compile(r"\b(churn|attrit|cancel|exit|left|leav|lapse|lost|closed|terminat|inactive)")
STAYED = re.compile(
    r"\b(retain|retention|stay|activ|renew|existing|current|loyal|surviv|kept|"
    r"ativ|aktiv|actif|subscribed)"
)
NEGATION = re.compile(r"\b(no|not|non|never|n[aã]o)\b")
# Written where the outcome isn't known. Such a row is never read as "stayed".
UNKNOWN = ("na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "\\n")
MAX_VALUES = 10


def decide_outcomes(
    label: str, counts: Counter[str], positive: str | None
) -> tuple[str, tuple[str, ...]]:
    """Return the positive value and the negative ones, given how often each value occurs."""
    totals = merge_spellings(counts)
    spellings = {match_key(value): value for value in totals}
    chosen = None if positive is None else spellings.get(category_key(positive))
    ranked = [value for value, _ in totals.most_common()]
    known = [value for value in ranked if value == chosen or match_key(value) not in UNKNOWN]
    if chosen and known == [chosen]:
        known = ranked  # "None" beside a named positive value is the other class
    # Past the first two, a rare value is a slip or a note, and its rows become faults.
    values = [
        value
        for rank, value in enumerate(known)
        if rank < 2 or value == chosen or totals[value] > max(1, 0.002 * totals.total())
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
    if positive is not None and chosen is None:
        raise ChurnError(
            f"The label {name} never has the value {quoted(positive)}. Its values are {listed}.",
            "Give the one that means that the customer left, with --positive.",
        )
    chosen = chosen or _obvious_positive(label, values)
    if chosen is None:
        raise ChurnError(
            f"It isn't clear which value of {name} means that the customer left: {listed}.",
            "Say which with --positive.",
        )
    negative = [value for value in values if value != chosen]
    if _matches(YES, chosen):  # a second spelling of yes must not count as staying
        negative = [value for value in negative if not _matches(YES, value)]
    return chosen, tuple(negative)


def _matches(words: re.Pattern[str], value: str) -> bool:
    return bool(words.fullmatch(match_key(value).rstrip(".")))


def _words(text: str) -> str:
    return match_key(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text))


def _obvious_positive(label: str, values: list[str]) -> str | None:
    if len(values) != 2:
        return None
    yes = [value for value in values if _matches(YES, value)]
    if len(yes) == 1 and any(_matches(NO, value) for value in values):
        # Under a name such as Retained or IsActive, yes is the customer who stayed.
        name = _words(label)
        unclear = NEGATION.search(name) or STAYED.search(name) or name.endswith(("status", "state"))
        return None if unclear and not re.fullmatch(rf"{LEFT.pattern}\w* status", name) else yes[0]
    left = [v for v in values if LEFT.search(_words(v)) and not NEGATION.search(_words(v))]
    return left[0] if len(left) == 1 else None
