"""Scratch folders under work/. Users may keep their own files there, so ours must be recognised.

Ours has a random name, an empty lock file of that name beside it, and only our kinds of file.
"""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from churn.files import make_private_folder

# A folder's name, or the id of a flow run, which has a lock and no folder.
_LOCK_NAME = re.compile(r"[0-9a-f]{8}((-[0-9a-f]{4}){3}-[0-9a-f]{12})?\.lock")
_FILE_NAME = re.compile(r"((snapshot|sample)\.parquet(\.partial)?|\w+\.arrow|tmp\w+\.pickle)")


@contextmanager
def scratch_lock(work: Path, name: str) -> Iterator[None]:
    make_private_folder(work)
    lock = work / f"{name}.lock"
    try:
        with FileLock(lock, mode=0o600):
            yield
    finally:
        lock.unlink(missing_ok=True)


@contextmanager
def scratch_folder(work: Path) -> Iterator[Path]:
    folder = work / uuid.uuid4().hex[:8]
    with scratch_lock(work, folder.name):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned_scratch(work: Path, wait: bool = False) -> None:
    """Remove what killed runs left. With `wait`, also outwait live runs that have files."""
    for lock in work.glob("*.lock"):
        folder = lock.with_suffix("")
        with suppress(Timeout, FileNotFoundError, NotADirectoryError):
            names = [path.name for path in folder.iterdir()] if folder.exists() else []
            is_ours = _LOCK_NAME.fullmatch(lock.name) and all(map(_FILE_NAME.fullmatch, names))
            if is_ours and not lock.stat().st_size:
                with FileLock(lock, mode=0o600, blocking=wait and bool(names)):
                    shutil.rmtree(folder, ignore_errors=True)
                    lock.unlink(missing_ok=True)
