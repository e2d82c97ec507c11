"""Files that only their owner can read, and that appear whole or not at all."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

PARTIAL = ".partial"


def make_private_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a file to write. It replaces `path` once the block has ended without an error."""
    make_private_folder(path.parent)
    draft = path.with_name(path.name + PARTIAL)
    try:
        draft.touch(0o600)
        yield draft
        move_into_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, "utf-8", "backslashreplace")


def move_into_place(draft: Path, path: Path) -> None:
    """Make a file or a folder private, and rename it so that a power cut can't tear it."""
    for each in (*draft.rglob("*"), draft):
        each.chmod(0o700 if each.is_dir() else 0o600)
        _flush(each)
    draft.replace(path)
    _flush(path.parent)


def file_lock(path: Path) -> FileLock:
    """Return a lock on writing there, which dies with its holder."""
    make_private_folder(path.parent)
    return FileLock(path.with_name(f".{path.name}.lock"), mode=0o600)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
