"""Locks that keep two runs apart, and that die with the process that holds them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import sqlalchemy as sa
from filelock import FileLock, Timeout

from churn.database.connection import Database
from churn.errors import ChurnError
from churn.progress import Say

Work = Literal["publishing", "training", "migrating"]

WAIT_HOURS = 2
POLL_SECONDS = 0.2


@contextmanager
def exclusive(database: Database, work: Work, say: Say) -> Iterator[None]:
    """Wait until nobody else is doing this work on this database, on any machine."""
    lock = _file_lock if database.is_sqlite else _advisory_lock
    with lock(database, work) as try_to_take:
        deadline = time.monotonic() + WAIT_HOURS * 3600
        taken = try_to_take()
        if not taken:
            say(f"Waiting for another run to finish {work}.")
        while not taken:
            if time.monotonic() > deadline:
                raise ChurnError(
                    f"Another run has been {work} for over {WAIT_HOURS} hours.",
                    "Let it finish or cancel it, then run again.",
                )
            time.sleep(POLL_SECONDS)
            taken = try_to_take()
        yield


@contextmanager
def _file_lock(database: Database, work: Work) -> Iterator[Callable[[], bool]]:
    lock = FileLock(f"{database.file}.{work}.lock", mode=0o600)

    def try_to_take() -> bool:
        with suppress(Timeout):
            lock.acquire(blocking=False)
        return lock.is_locked

    try:
        yield try_to_take
    finally:
        lock.release()


@contextmanager
def _advisory_lock(database: Database, work: Work) -> Iterator[Callable[[], bool]]:
    statement = sa.text("SELECT pg_try_advisory_lock(hashtext(current_schema), hashtext(:work))")
    with database.explaining_failures():
        connection = database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def try_to_take() -> bool:
        with database.explaining_failures():
            return bool(connection.scalar(statement, {"work": f"churn {work}"}))

    try:
        yield try_to_take
    finally:
        # Dropping the connection frees the lock, and works after a database restart too.
        connection.invalidate()
        connection.close()
