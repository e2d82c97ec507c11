"""Paths with `{as_of}` in them, which name one file for each date."""

import glob
import re
from datetime import date, datetime
from pathlib import Path

AS_OF = re.compile(r"\{as_of(?::([^}]+))?\}")
DATE_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d", "%d": r"\d\d", "%b": r"\w{3}"}


def dated_path(pattern: str, as_of: date) -> str:
    """Fill in each `{as_of}`, or `{as_of:%Y%m%d}` for another spelling."""
    return AS_OF.sub(lambda field: as_of.strftime(field[1] or "%Y-%m-%d"), pattern)


def date_in_path(pattern: str, path: str | Path) -> date | None:
    """Return the date for which the pattern gives this path, whatever folder both are in."""
    wanted, given = Path(pattern).parts, Path(path).parts
    dated = next((i for i, part in enumerate(wanted) if "{as_of" in part), None)
    if dated is None:
        return None
    ending = "/".join(wanted[dated:])
    text = "/".join(given[dated - len(wanted) :])
    spellings = [spelling or "%Y-%m-%d" for spelling in AS_OF.findall(ending)]
    literals = [re.escape(literal) for literal in AS_OF.split(ending)[::2]]
    shape = literals[0]
    for spelling, literal in zip(spellings, literals[1:], strict=True):
        digits = re.sub("%.", lambda field: DATE_FIELDS.get(field[0], ".+?"), re.escape(spelling))
        shape += f"({digits}){literal}"
    if not (found := re.fullmatch(shape, text)):
        return None
    # strptime refuses a field that comes twice, so each is given once.
    fields: dict[str, str] = {}
    for spelling, value in zip(spellings, found.groups(), strict=True):
        if not any(field in "".join(fields) for field in re.findall("%.", spelling)):
            fields[spelling] = value
        elif len(spelling) > len("".join(fields)):
            fields = {spelling: value}
    try:
        day = datetime.strptime(" ".join(fields.values()), " ".join(fields)).date()
    except ValueError:
        return None
    return day if dated_path(ending, day) == text else None


def available_dates(pattern: str) -> list[date]:
    """Return the dates that have a file, oldest first."""
    if not AS_OF.search(pattern):
        return []
    literals = AS_OF.split(pattern)[::2]
    wildcard = glob.escape(literals[0])
    for spelling, literal in zip(AS_OF.findall(pattern), literals[1:], strict=True):
        wildcard += "*/" * spelling.count("/") + "*" + glob.escape(literal)
    days = {date_in_path(pattern, path) for path in glob.glob(wildcard)}  # noqa: PTH207
    return sorted(day for day in days if day)
