"""Locks that keep two runs apart, and that die with the process that holds them."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from churn.database.backend import Lock, LockName
from churn.database.connection import Database
from churn.errors import ChurnError
from churn.progress import log_progress
from churn.sql_engine import KEEPALIVES

WAIT_HOURS = 2
POLL_SECONDS = 0.2


def lost_lock() -> ChurnError:
    return ChurnError(
        "This run lost its lock, and another run has taken over.",
        "See how that one ended, and run again if it failed.",
    )


@contextmanager
def database_lock(database: Database, name: LockName) -> Iterator[Lock]:
    """Wait until nobody else is doing this work on this database, on any machine."""
    with closing(database.new_lock(name)) as lock:
        deadline = time.monotonic() + WAIT_HOURS * 3600
        taken = lock.take()
        if not taken:
            log_progress(f"Waiting for another run to finish {name}.")
        while not taken:
            if time.monotonic() > deadline:
                raise ChurnError(
                    f"Another run has been {name} for over {WAIT_HOURS} hours.",
                    "Let it finish or cancel it, then run again.",
                )
            time.sleep(POLL_SECONDS)
            taken = lock.take()
        yield lock


class SqliteLock:
    def __init__(self, file: Path, name: LockName) -> None:
        # One file has one lock, by whichever link it is reached.
        path = f"{file.resolve()}.{name}.lock"
        self._lock = FileLock(path, mode=0o600, thread_local=False)

    def take(self) -> bool:
        with suppress(Timeout):
            self._lock.acquire(blocking=False)
        return self.is_held()

    def is_held(self) -> bool:
        return self._lock.is_locked

    def close(self) -> None:
        self._lock.release()


class AdvisoryLock:
    _TAKE = sa.text("SELECT pg_try_advisory_lock(hashtext(current_schema), hashtext(:work))")
    # The server must notice a holder whose machine has died, and spare one that is merely idle.
    _SESSION = sa.text("SELECT set_config(name, :value, false) FROM pg_settings WHERE name = :name")

    def __init__(self, database: Database, work: LockName) -> None:
        self._database, self._work = database, work
        self._connection: sa.Connection | None = None

    def take(self) -> bool:
        try:
            with self._database.explaining_failures():
                self._connection = self._connection or self._connect()
                return bool(self._connection.scalar(self._TAKE, {"work": f"churn {self._work}"}))
        except ChurnError:
            self.close()
            raise

    def is_held(self) -> bool:
        with suppress(sa.exc.DBAPIError):
            if self._connection:
                return bool(self._connection.scalar(sa.select(sa.true())))
        self.close()
        return False

    def close(self) -> None:
        # Dropping the connection frees the lock, and works after a database restart too.
        if connection := self._connection:
            self._connection = None
            connection.invalidate()
            connection.close()

    def _connect(self) -> sa.Connection:
        connection = self._database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        settings = {f"tcp_{name}": value for name, value in KEEPALIVES.items()}
        for name, value in (settings | {"idle_session_timeout": 0}).items():
            connection.execute(self._SESSION, {"name": name, "value": str(value)})
        return connection
