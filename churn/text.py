"""Matches spellings that mean the same thing, and quotes names in messages."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence


def match_key(text: str) -> str:
    """Return the key under which headers and categories match, whatever their case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words_of(name: str) -> str:
    """Return a name such as lastLogin or last_login as lower-case words."""
    return match_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name))


def quoted(name: str) -> str:
    """Return a name as a TOML string, short and with no control codes, for use in a message."""
    short = name if len(name) <= 200 else name[:200] + "..."
    escaped = short.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'


def quoted_list(names: Sequence[str], limit: int = 5) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + rest


def merge_spellings(counts: Mapping[str, int]) -> Counter[str]:
    """Add up the counts of values that match, each under its commonest spelling."""
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    for value, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        totals[spellings.setdefault(match_key(value), value)] += count
    return totals
