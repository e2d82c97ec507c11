"""Where an extract comes from, and when it has arrived."""

import glob
import os
import re
import time
from datetime import date, datetime
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from churn.errors import ChurnError
from churn.section import Section

AS_OF = re.compile(r"\{as_of(?::([^}]+))?\}")
DATE_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d", "%d": r"\d\d", "%b": r"\w{3}"}

# The name, size and time of change of each file.
Fingerprint = list[tuple[Path, int, int]]


class SqlSource(Section):
    """A table or a query in a database."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str | None = Field(default=None, repr=False)
    url_env: str | None = None
    table: str | None = None
    query: str | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url or url_env")
        if (self.table is None) == (self.query is None):
            raise ValueError("give either table or query")
        return self

    def resolve_url(self) -> str:
        """Return the URL, password included."""
        url = self.url or os.environ.get(self.url_env or "")
        if not url:
            raise ChurnError(
                f"The environment variable {self.url_env} is not set.",
                "Set it to the source database's URL, such as postgresql://user@host/database.",
            )
        return url


Source = Path | SqlSource


def describe(source: Source) -> str:
    """Return a short name that is safe to log."""
    if isinstance(source, Path):
        return source.name or str(source)
    return f"SQL table {source.table}" if source.table else "SQL query"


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


def fingerprint(path: Path) -> Fingerprint:
    """Return what changes when a file or a folder is written to. It is empty if there is none."""
    try:
        files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
        return [(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    except (FileNotFoundError, NotADirectoryError):
        return []


def wait_for_file(path: Path, deadline: datetime, settle_seconds: float) -> None:
    """Return once the file or folder is there and has not changed for `settle_seconds`."""
    seen, since = fingerprint(path), time.monotonic()
    # A file that arrives in time may take its time to settle, but not change after the deadline.
    changed_late = False
    while True:
        late = time.time() >= deadline.timestamp()
        arrived = any(size for _, size, _ in seen) and not (path / "_temporary").exists()
        if arrived and max(time.monotonic() - since, _idle_seconds(seen)) >= settle_seconds:
            return
        if changed_late or (late and not arrived):
            state = "was still empty or being written" if seen else "had not arrived"
            raise ChurnError(
                f"{path} {state} by {deadline:%Y-%m-%d %H:%M}.",
                "Check the job that delivers it, and run again when the file is complete.",
            )
        time.sleep(min(1.0, max(settle_seconds / 5, 0.02)))
        if (now := fingerprint(path)) != seen:
            seen, since, changed_late = now, time.monotonic(), late


def _idle_seconds(files: Fingerprint) -> float:
    try:
        # A copy can backdate the time of modification, but not that of the last status change.
        changes = [max(file.stat().st_ctime, modified / 1e9) for file, _, modified in files]
    except FileNotFoundError:
        return 0.0
    return time.time() - max(changes)
