"""The failures that the product expects, and reports without a traceback."""

import errno
from pathlib import Path


class ChurnError(Exception):
    """Says what is wrong and what to do. It reaches Prefect, so it holds no customer's values."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}".strip()


class TransientError(ChurnError):
    """A fault that may be gone in a moment, such as a database restart. Worth a retry."""


class UnreachableError(TransientError):
    """A database that hasn't answered at all. Its URL may simply be wrong."""


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def full_disk(folder: Path | str) -> ChurnError:
    return ChurnError(
        f"There is no room left on the disk of {folder}.",
        "Free some space and run again. keep_days under [history] in churn.toml limits growth.",
    )


def lack_of_room(error: BaseException | None, folder: Path | str) -> ChurnError | None:
    """Return a plain message if the error came of a full disk or of too little memory."""
    if isinstance(error, MemoryError):
        return ChurnError("The machine ran out of memory.", "Stop other work, and run again.")
    while error is not None:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return full_disk(folder)
        error = error.__cause__ or error.__context__
    return None
