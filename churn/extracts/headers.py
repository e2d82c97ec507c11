"""Finds the wanted columns in a header, and says what to do when one is not there."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from churn.errors import ChurnError
from churn.extracts.limits import MAX_COLUMNS
from churn.settings.contract import CHURNED, FAULT, SOURCE_ROW
from churn.text import match_key, quoted, quoted_list


@dataclass(frozen=True)
class WantedColumn:
    """A column to look for."""

    name: str
    kind: str  # "id", "label", or a column type
    aliases: tuple[str, ...] = ()
    required: bool = True

    @cached_property
    def keys(self) -> list[str]:
        return [match_key(name) for name in (self.name, *self.aliases)]


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to take from one source."""

    source_name: str
    wanted: Sequence[WantedColumn]
    # The contract's other columns: none of them is the new name of a missing one.
    known: Sequence[str] = ()
    # Drafting takes every named column, and has no churn.toml to point to.
    drafting: bool = False

    def header_score(self, cells: Sequence[str]) -> tuple[int, int]:
        """Rank a row as a header: by the expected names in it, then by its width."""
        keys = {match_key(cell) for cell in cells} - {""}
        named = sum(not keys.isdisjoint(column.keys) for column in self.wanted)
        return named, 0 if named and not self.drafting else len(keys)

    def find_header(self, rows: Sequence[Sequence[str]]) -> int:
        """Return the index of the header among the first rows."""
        scores = [self.header_score(row) for row in rows]
        best = max(scores)
        # A row of data may be a little fuller than a header with unnamed columns.
        return next(i for i, s in enumerate(scores) if s[0] == best[0] and s[1] >= 0.7 * best[1])

    def refuse_rows_above(self, header: Sequence[str], above: Sequence[Sequence[str]]) -> None:
        """Refuse customers' rows above the header, as after a sort. A title there is fine."""
        width, *widths = (sum(bool(cell.strip()) for cell in row) for row in (header, *above))
        if sum(filled >= max(3, 0.6 * width) for filled in widths) >= 3:
            raise ChurnError(
                f"{self.source_name} has rows of data above its header, on line {len(above) + 1}.",
                "Move the header to the top.",
            )

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Return each wanted column's position, under the contract's name."""
        if len(header) > MAX_COLUMNS:
            raise ChurnError(
                f"{self.source_name} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.",
                "Export only the columns that describe a customer.",
            )
        places = defaultdict(list)
        for position, cell in enumerate(header):
            if match_key(cell) and cell not in (SOURCE_ROW, FAULT, CHURNED):
                places[match_key(cell)].append(position)
        wanted = list(self.wanted)
        taken = {key for column in wanted for key in column.keys} | set(map(match_key, self.known))
        others = [header[at[0]].strip() for key, at in places.items() if key not in taken]
        if self.drafting:
            wanted += [WantedColumn(name, "category") for name in others]
        found, missing = {}, []
        for column in wanted:
            at = next((places[key] for key in column.keys if key in places), None)
            if at and len(at) > 1:
                raise ChurnError(
                    f"{self.source_name} has the column {quoted(column.name)} more than once "
                    f"(columns {at[0] + 1} and {at[1] + 1}).",
                    "Remove or rename one of them.",
                )
            if at:
                found[column.name] = at[0]
            elif column.required:
                missing.append(column)
        if missing or not found:
            raise self._refusal(missing or wanted, others, bool(found))
        if self.drafting:
            return dict(sorted(found.items(), key=lambda item: item[1]))
        return found

    def _refusal(
        self, missing: Sequence[WantedColumn], others: list[str], is_header: bool
    ) -> ChurnError:
        if not missing:
            return ChurnError(f"{self.source_name} has no column to read.", "Check its header.")
        names = quoted_list([column.name for column in missing], 8)
        problem = f"{self.source_name} has no column{'s' * (len(missing) > 1)} {names}."
        # With no name in common, the row may be a customer's, so only a close match is shown.
        renames = _likely_renames(missing[:8], others, is_header and len(missing) == len(others))
        if not is_header and (len(missing) > 2 or not renames):
            return ChurnError(
                problem,
                "Check the names, and that the file is the right one and has a header. If its "
                "separator is unusual, set delimiter under [format] in churn.toml.",
            )
        if self.drafting:
            similar = " or ".join(quoted(name) for _, name in renames)
            return ChurnError(
                problem,
                f"Did you mean {similar}?" if similar else "Give the name as the header spells it.",
            )
        if not renames:
            return ChurnError(
                problem,
                f"Add it to the extract. If it was renamed, {_alias_line(missing[0], 'NEW NAME')}.",
            )
        new = ", ".join(quoted(name) for _, name in renames)
        return ChurnError(
            f"{problem} It has {'a new one' if len(renames) == 1 else 'new ones'}, {new}.",
            "\n".join(f"If the column was renamed, {_alias_line(*pair)}." for pair in renames),
        )


def _likely_renames(
    missing: Sequence[WantedColumn], others: list[str], pair_all: bool
) -> list[tuple[WantedColumn, str]]:
    def likeness(pair: tuple[WantedColumn, str]) -> float:
        old, new = (re.sub(r"[\W_]", "", match_key(name))[:100] for name in (pair[0].name, pair[1]))
        return SequenceMatcher(None, old, new).ratio()

    renames: dict[WantedColumn, str] = {}
    pairs = [(column, name) for column in missing for name in others]
    for column, name in sorted(pairs, key=likeness, reverse=True):
        free = column not in renames and name not in renames.values()
        if free and (likeness((column, name)) >= 0.5 or pair_all):
            renames[column] = name
    return list(renames.items())


def _alias_line(column: WantedColumn, new_name: str) -> str:
    names = ", ".join(map(quoted, (*column.aliases, new_name)))
    if column.kind in ("id", "label"):
        return f"add {column.kind}_aliases = [{names}] under [customers] in churn.toml"
    key = column.name if re.fullmatch(r"[A-Za-z0-9_-]+", column.name) else quoted(column.name)
    return f"add aliases = [{names}] under [columns.{key}] in churn.toml"
