"""Reads a suite from `expectations/`, without the cost of importing Great Expectations."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from churn.errors import ChurnError
from churn.extracts.cells import clean_category
from churn.settings.contract import Contract
from churn.text import match_key


class Expectation(BaseModel):
    """One check, as Great Expectations writes it."""

    # A misspelt "severity" or "kwargs" must not quietly change what is enforced.
    model_config = ConfigDict(extra="forbid")

    type: str
    kwargs: dict[str, Any] = {}
    meta: dict[str, Any] | None = None
    severity: str = "critical"
    description: str | None = None
    id: Any = None
    notes: Any = None
    rendered_content: Any = None

    @property
    def column(self) -> str | None:
        return self.kwargs.get("column")

    @property
    def columns(self) -> list[str]:
        named = [self.kwargs.get(key) for key in ("column", "column_A", "column_B")]
        if not self.is_about_header:
            named += self.kwargs.get("column_list") or []
        return [name for name in named if isinstance(name, str)]

    @property
    def is_about_header(self) -> bool:
        return self.type.startswith("expect_table_column")

    @property
    def name(self) -> str:
        """What `--accept` calls it."""
        short = self.type.removeprefix("expect_").removeprefix("column_")
        return str((self.meta or {}).get("name") or ":".join([short, *self.columns]))


class _SuiteFile(BaseModel):
    expectations: list[Expectation]
    suite_parameters: dict[str, Any] | None = None


@dataclass(frozen=True)
class Suite:
    file_name: str
    expectations: list[Expectation]
    parameters: dict[str, Any]
    contract: Contract

    def kind_of(self, column: str) -> str:
        """Return "id", "number", "date" or "category": what the reader makes of the column."""
        if column == self.contract.id:
            return "id"
        listed = self.contract.columns.get(column)
        return listed.type if listed else "category"

    def columns_of(self, expectation: Expectation) -> list[str]:
        """Return the columns that it names, in its row condition too."""
        condition = json.dumps(expectation.kwargs.get("row_condition") or "", ensure_ascii=False)
        known = filter(None, [self.contract.id, self.contract.label, *self.contract.columns])
        conditional = [name for name in known if _mentions(condition, name)]
        return list(dict.fromkeys([*expectation.columns, *conditional]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(c for each in self.expectations for c in self.columns_of(each)))

    def respell(self, column: str, value: str) -> str:
        """Return the suite's own spelling of a category, so that letter case decides nothing."""
        return self._spellings.get((column, match_key(value)), value)

    @cached_property
    def _spellings(self) -> dict[tuple[str | None, str], str]:
        return {
            (each.column, match_key(value)): value
            for each in self.expectations
            for value in _value_set(each)
            if isinstance(value, str)
        }


def load_suite(path: Path, contract: Contract) -> Suite:
    name = f"expectations/{path.name}"
    try:
        return parse_suite(name, path.read_text("utf-8-sig"), contract)
    except FileNotFoundError:
        raise ChurnError(
            f"The suite {name} is missing.",
            "Restore it, or draft one with churn init in an empty folder and copy it here.",
        ) from None
    except UnicodeDecodeError:
        raise ChurnError(f"{name} is not UTF-8 text.", "Save it as UTF-8.") from None


def parse_suite(name: str, text: str, contract: Contract) -> Suite:
    try:
        parsed = _SuiteFile.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ChurnError(f"{name} can't be read: {place} {first['msg']}.", "Correct it.") from None
    if not parsed.expectations:
        raise ChurnError(f"{name} has no checks, so it would pass anything.", "Add at least one.")
    suite = Suite(name, parsed.expectations, parsed.suite_parameters or {}, contract)
    for expectation in suite.expectations:
        _align(expectation, suite)
    return suite


def _align(expectation: Expectation, suite: Suite) -> None:
    """Put a check's column names and categories the way that the reader gives them."""
    contract, kwargs = suite.contract, expectation.kwargs
    names = {
        match_key(n): n for n in filter(None, [contract.id, contract.label, *contract.columns])
    }
    for key in ("column", "column_A", "column_B"):
        if isinstance(kwargs.get(key), str):
            kwargs[key] = names.get(match_key(kwargs[key]), kwargs[key])
    column = expectation.column
    if column and _value_set(expectation) and suite.kind_of(column) == "category":
        listed = contract.columns.get(column)
        mapping = {match_key(old): new for old, new in (listed.map if listed else {}).items()}
        cleaned = [clean_category(str(value)) for value in _value_set(expectation)]
        kwargs["value_set"] = list(dict.fromkeys(mapping.get(match_key(v), v) for v in cleaned))


def _value_set(expectation: Expectation) -> list[Any]:
    values = expectation.kwargs.get("value_set")
    return values if isinstance(values, list) else []


def _mentions(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
