"""Tells a quoted value that spans lines from a quote that was never closed."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn.extracts.limits import MAX_LINE_BYTES
from churn.extracts.lines import joined_bytes, split_lines


@dataclass(frozen=True)
class Records:
    """Rows of a delimited file, each on one line."""

    lines: pa.Array
    unclosed: list[int]  # indexes into `lines`
    rest: pa.Array  # the start of a row that may end in the next block


def join_quoted_lines(lines: pa.Array, delimiter: str, width: int, last: bool) -> Records:
    """Put each row on one line. A line whose quote leads to no sound row stands alone."""
    mark = f"\\x{ord(delimiter):02x}"
    opening = _irregular_lines(lines, mark)
    if opening and pc.match_substring(lines.take(opening), ' "').true_count:
        # To the parser, a quote after a space is only text.
        lines = pc.replace_substring_regex(lines, rf'(^|{mark}) *("(?:[^"]|"")*")', r"\1\2")
        opening = _irregular_lines(lines, mark, allow_padding=True)
    if not opening:
        return Records(lines, [], lines[:0])

    data = joined_bytes(lines).to_pybytes()
    field = rf'(?:"(?:[^"]++|"")*+" *+|[^"{mark}\n][^{mark}\n]*+|)'
    row = re.compile(rf"(?:{field}{mark}){{{width - 1}}}{field}\r?\n".encode())
    starts = [0, *np.cumsum(pc.binary_length(lines).to_numpy()).tolist()]
    pieces, unclosed = [], []
    done, joined, stop = 0, 0, len(lines)
    for index in opening:
        start = starts[index]
        if start < done:
            continue
        found = row.match(data, start, start + MAX_LINE_BYTES)
        if not found and not last and len(data) - start < MAX_LINE_BYTES:
            stop = index
            break
        parts = found[0].splitlines() if found else []
        pieces.append(data[done:start])
        if found and not _are_rows(parts, delimiter.encode(), width):
            pieces.append(b" ".join(parts) + b"\n")
            done, joined = found.end(), joined + len(parts) - 1
        else:
            unclosed.append(index - joined)
            done = start
    pieces.append(data[done : starts[stop]])
    return Records(split_lines(b"".join(pieces))[0], unclosed, lines[stop:])


def _irregular_lines(lines: pa.Array, mark: str, allow_padding: bool = False) -> list[int]:
    """Return the indexes of lines that end inside quotes, or have a space before a quote."""
    is_quote = np.frombuffer(joined_bytes(lines), np.uint8) == ord('"')
    quotes = np.count_nonzero(is_quote)
    if not quotes:
        return []
    indexes = np.arange(len(lines))
    if quotes < len(lines):
        ends = np.cumsum(pc.binary_length(lines).to_numpy())
        indexes = np.unique(np.searchsorted(ends, np.flatnonzero(is_quote), "right"))
        lines = lines.take(indexes)
    bare = rf'[^"{mark}][^{mark}]*' if allow_padding else rf' *(?:[^" {mark}][^{mark}]*)?'
    field = rf'(?:"(?:[^"]|"")*"(?:[^"{mark}][^{mark}]*)?|{bare})?'
    regular = pc.match_substring_regex(lines.view(pa.binary()), rf"^{field}(?:{mark}{field})*$")
    return list(map(int, indexes[~regular.to_numpy(zero_copy_only=False)]))


def _are_rows(parts: list[bytes], delimiter: bytes, width: int) -> bool:
    """Say whether two stray quotes enclose whole rows, rather than one value with line breaks."""
    filled = [part for part in parts if part.strip()]
    full = sum(part.count(delimiter) >= width - 1 for part in filled)
    return full >= 2 and full >= 0.8 * len(filled)
