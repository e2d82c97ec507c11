"""Words any exception so that it may be stored in Prefect and sent in an alert."""

import errno
import traceback
import uuid
from datetime import datetime
from pathlib import Path

from churn.errors import ChurnError

DETAILS_FOLDER = "errors"

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def full_disk(folder: Path | str) -> ChurnError:
    return ChurnError(
        f"There is no room left on the disk of {folder}.",
        "Free some space and run again. keep_days under [history] in churn.toml limits growth.",
    )


def lack_of_room(error: BaseException | None, folder: Path | str) -> ChurnError | None:
    if isinstance(error, MemoryError):
        return ChurnError("The machine ran out of memory.", "Stop other work, and run again.")
    while error is not None:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return full_disk(folder)
        error = error.__cause__ or error.__context__
    return None


def explain(error: Exception, project_folder: Path) -> ChurnError:
    """A library's message may hold a customer's value or a password, so it stays in the project."""
    if isinstance(error, ChurnError):
        return error
    if known := lack_of_room(error, project_folder):
        return known
    details = Path(DETAILS_FOLDER, f"{datetime.now():%Y-%m-%d_%H%M%S}_{uuid.uuid4().hex[:4]}.txt")
    fix = f"The details are in {details} in the project. They may hold customers' data."
    try:
        (project_folder / DETAILS_FOLDER).mkdir(mode=0o700, exist_ok=True)
        (project_folder / details).touch(0o600)
        text = "".join(traceback.format_exception(error))
        (project_folder / details).write_text(text, "utf-8", "backslashreplace")
    except OSError as obstacle:
        fix = f"The details couldn't be saved in {project_folder}: {obstacle.strerror}."
    return ChurnError(f"Unexpected {type(error).__name__} in {_place(error)}.", fix)


def _place(error: Exception) -> str:
    """Return the last line of this product that the error passed through."""
    place = "a library"
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("churn.", "churn_flows.")):
            place = f"{module}, line {line}"
    return place
