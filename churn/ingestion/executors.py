"""Runs one function on batch after batch: in threads here, or on parts that others can fetch."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from churn.extracts.raw import group_batches

T = TypeVar("T")
R = TypeVar("R", covariant=True)

Work = Callable[[pa.Table], Any]
Results = Generator[Any, None, None]
# Like `map`: it gives one result for each batch, in the batches' order.
Executor = Callable[[Work, Iterable[pa.Table]], Results]

# One thread parses, and it can't keep more than a few busy.
THREADS = min(pa.cpu_count(), 4)


class Pending(Protocol[R]):
    def result(self) -> R: ...


def in_order(start: Callable[[T], Pending[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Yield each item's result in order, starting only a few ahead to bound memory and disk."""
    pending: deque[Pending[R]] = deque()
    for item in items:
        pending.append(start(item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_threads(work: Work, batches: Iterable[pa.Table]) -> Results:
    with ThreadPoolExecutor(THREADS) as pool:
        yield from in_order(lambda rows: pool.submit(work, rows), batches, THREADS)


def save_parts(batches: Iterable[pa.Table], folder: Path, part_rows: int) -> Iterator[Path]:
    return (save(held, folder) for held in group_batches(batches, len, part_rows))


def work_on_part(work_file: Path, part: Path) -> tuple[Path, Path]:
    """Return the part and its results. Each attempt has its own file, and only one is awaited."""
    work = _load_work(work_file)
    return part, save([work(rows) for rows in _load(part)], part.parent)


def collect(part: Path, results: Path) -> list[Any]:
    collected: list[Any] = _load(results)
    part.unlink()
    results.unlink()
    return collected


def save(value: object, folder: Path) -> Path:
    """Pickle a value. That is safe here: only this run and its workers can open its folder."""
    with NamedTemporaryFile(dir=folder, suffix=".pickle", delete=False) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    return Path(file.name)


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


_load_work = lru_cache(maxsize=1)(_load)
