"""A text file, packed or not, as blocks of whole lines in UTF-8."""

import codecs
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import pyarrow as pa

from churn.errors import ChurnError
from churn.extracts import limits

BLOCK_BYTES = 12 << 20
LF, CR = 10, 13


def inner_suffix(path: Path) -> str:
    """Return the extension of the file, or of the one packed in it, in lower case."""
    name = path.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            name = _only_member(archive, path).filename.lower()
    return PurePosixPath(name.removesuffix(".gz")).suffix


def read_lines(path: Path, encoding: str, block_bytes: int | None = None) -> Iterator[pa.Array]:
    """Yield arrays of lines. Each line ends in a line feed, and an array's bytes are contiguous."""
    rest, lines_before = b"", 0
    for block in _utf8_blocks(path, encoding, block_bytes or BLOCK_BYTES):
        lines, rest = split_lines(rest + block)
        too_long = np.flatnonzero(np.diff(_offsets(lines)) > limits.MAX_LINE_BYTES)
        if len(too_long) or len(rest) > limits.MAX_LINE_BYTES:
            line = lines_before + 1 + (too_long[0] if len(too_long) else len(lines))
            raise ChurnError(
                f"Line {line} of {path.name} is longer than the limit of "
                f"{limits.MAX_LINE_BYTES >> 20} MiB.",
                "Check that the file has one customer on each line.",
            )
        if len(lines):
            yield _as_text(lines, path, encoding, lines_before)
        lines_before += len(lines)
    if rest:
        yield _as_text(split_lines(rest + b"\n")[0], path, encoding, lines_before)


def in_batches(blocks: Iterator[pa.Array], columns: int) -> Iterator[pa.Array]:
    """Cut blocks of short lines into even parts, so that a batch has a bounded number of cells."""
    for lines in blocks:
        size = ceil(len(lines) / ceil(len(lines) / limits.batch_rows(columns)))
        for start in range(0, len(lines), size):
            yield lines[start : start + size]


def split_lines(block: bytes) -> tuple[pa.Array, bytes]:
    """Return the whole lines, uncopied, and the bytes after them."""
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data == LF)
    if b"\r" in block:
        # A carriage return at the very end may have its line feed in the next block.
        paired = np.count_nonzero(data[ends[ends > 0] - 1] == CR)
        if np.count_nonzero(data[:-1] == CR) > paired:
            plain = block.replace(b"\r\n", b"\n")
            return split_lines(plain[:-1].replace(b"\r", b"\n") + plain[-1:])
    offsets = np.concatenate([[0], ends + 1]).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block)]
    return pa.Array.from_buffers(pa.string(), len(ends), buffers), block[offsets[-1] :]


def joined_bytes(texts: pa.Array) -> pa.Buffer:
    """Return the bytes of all the strings in an array, uncopied."""
    offsets = _offsets(texts)
    return (texts.buffers()[2] or pa.py_buffer(b""))[int(offsets[0]) : int(offsets[-1])]


def _offsets(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, texts.offset * 4)


def _as_text(lines: pa.Array, path: Path, encoding: str, lines_before: int) -> pa.Array:
    data = joined_bytes(lines)
    if np.frombuffer(data, np.uint8).max() >= 0x80:
        try:
            str(data, "utf-8")
        except UnicodeDecodeError as error:
            line = lines_before + np.searchsorted(_offsets(lines), error.start, "right")
            raise _undecodable(f"Line {line} of {path.name}", encoding) from None
    return lines


def _undecodable(place: str, encoding: str) -> ChurnError:
    return ChurnError(
        f"{place} is not {encoding} text.",
        "Save the file as UTF-8, or set encoding under [format] in churn.toml (--encoding for "
        'init). Excel on Windows writes "windows-1252", or "utf-16" for Unicode text.',
    )


def _utf8_blocks(path: Path, encoding: str, block_bytes: int) -> Iterator[bytes]:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)()
    allowed = limits.unpacked_bytes(path.stat().st_size)
    size = 0
    with _open_unpacked(path) as file:
        while block := file.read(block_bytes):
            first, size = size == 0, size + len(block)
            if size > allowed:
                raise ChurnError(
                    f"{path.name} unpacks to more than {limits.MAX_PACKING_RATIO} times its size, "
                    "which is the limit.",
                    "If it really is an extract, unpack it first.",
                )
            try:
                text = block if is_utf8 else decoder.decode(block).encode()
            except UnicodeError:
                raise _undecodable(path.name, encoding) from None
            if first and b"\0" in text[:16]:
                raise _undecodable(path.name, encoding)
            yield text.removeprefix(codecs.BOM_UTF8) if first else text
    if decoder.getstate()[0]:
        raise _undecodable(f"The end of {path.name}", encoding)


@contextmanager
def _open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive, path)) as member:
            yield member
    else:
        with path.open("rb") as file:
            yield pa.CompressedInputStream(file, "gzip") if suffix == ".gz" else file


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise ChurnError(
            f"{path.name} holds {len(members)} files.", "Pack the extract alone, or unpack it."
        )
    if members[0].flag_bits & 1:
        raise ChurnError(f"{path.name} has a password.", "Unpack it first.")
    return members[0]
