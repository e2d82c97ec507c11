"""Prints to the terminal. Customers' text is never read as markup or as control codes."""

import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from churn.progress import LOGGER

if TYPE_CHECKING:
    from churn.runs.summary import Summary


def show(text: str = "") -> None:
    print(_printable(text), flush=True)


def show_error(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def show_progress() -> None:
    """Send the library's progress lines to standard error."""
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
    LOGGER.addHandler(_PROGRESS)


def show_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(_printable(name)), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(_printable(_cell(value))) for value in row))
    # In a pipe or a log, a row stays on one line.
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def show_records(records: Sequence[Mapping[str, object]]) -> None:
    if records:
        show_table(list(records[0]), (record.values() for record in records))


def show_summary(summary: "Summary") -> None:
    show_records(summary.figures)
    show(str(summary))


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        show_error(f"... {record.getMessage()}")


_PROGRESS = _Progress()


def _cell(value: object) -> str:
    return "" if value is None else format(value, ".4f" if isinstance(value, float) else "")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
