"""Writes rows as CSV, xlsx or Parquet, so that no text becomes a formula; and reads ids back."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from churn.errors import ChurnError
from churn.files import PARTIAL, make_private_folder, move_into_place

ID = "customer_id"
XLSX_ROWS = 1_048_575
# What a spreadsheet would run. Full-width signs count in some locales.
_FORMULA = r"^([\s\p{Z}]*[=+\-@＝＋－＠]|[\t\r\n])"


def as_csv_text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    coded = cells.dictionary_encode()
    safe = pc.replace_substring_regex(coded.dictionary, _FORMULA, r"'\1", max_replacements=1)
    return cells if safe.equals(coded.dictionary) else safe.take(coded.indices)


def _write_csv(rows: pa.RecordBatchReader, path: Path) -> int:
    names = as_csv_text(pa.array(rows.schema.names)).to_pylist()
    schema, count = pa.schema(zip(names, rows.schema.types, strict=True)), 0
    with pa.OSFile(str(path), "wb") as file:
        # Without the mark, Excel reads UTF-8 as the machine's old code page.
        file.write("".encode("utf-8-sig"))
        with csv.CSVWriter(file, schema) as writer:
            for batch in rows:
                safe = [as_csv_text(c) if c.type == pa.string() else c for c in batch.columns]
                writer.write(pa.record_batch(safe, schema=schema))
                count += len(batch)
    return count


def _write_parquet(rows: pa.RecordBatchReader, path: Path) -> int:
    count = 0
    with pq.ParquetWriter(path, rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write(batch)
            count += len(batch)
    return count


def _write_xlsx(rows: pa.RecordBatchReader, path: Path) -> int:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "tmpdir": str(path.parent),
        "default_date_format": "yyyy-mm-dd",
        "use_zip64": True,
    }
    count = 0
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        # The text format keeps an id's zeros even after somebody edits the cell.
        text = book.add_format({"num_format": "@"})
        writers = {
            pa.string(): lambda row, column, cell: sheet.write_string(row, column, cell, text),
            pa.date32(): sheet.write_datetime,
            pa.bool_(): sheet.write_boolean,
        }
        write = [writers.get(kind, sheet.write_number) for kind in rows.schema.types]
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(rows.schema.names):
            sheet.set_column(column, column, 40 if name.startswith("reason_") else 18)
            sheet.write_string(0, column, name, text)
        for batch in rows:
            for cells in zip(*(each.to_pylist() for each in batch.columns), strict=True):
                count += 1
                for column, cell in enumerate(cells):
                    if cell is not None:
                        write[column](count, column, cell)
    return count


# Each returns how many rows it wrote.
WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], int]] = {
    ".csv": _write_csv,
    ".xlsx": _write_xlsx,
    ".parquet": _write_parquet,
}


def holds_any(path: Path, ids: pa.Array) -> bool:
    """Whether a file that was written here has a row for one of these customers."""
    wanted = as_csv_text(ids) if path.suffix.lower() == ".csv" else ids
    return any(pc.is_in(part, wanted).true_count for part in _read_ids(path))


def _read_ids(path: Path) -> Iterator[pa.Array]:
    if path.suffix.lower() == ".xlsx":
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_path(path) as book:
            rows = book.get_sheet_by_index(0, load_merged_cells=False).iter_rows()
            place = next(rows).index(ID)
            yield pa.array([row[place] for row in rows], pa.string())
    elif path.suffix.lower() == ".csv":
        only_id = csv.ConvertOptions(include_columns=[ID], column_types={ID: pa.string()})
        with csv.open_csv(path, None, csv.ParseOptions(newlines_in_values=True), only_id) as file:
            yield from (batch[0] for batch in file)
    else:
        with pq.ParquetFile(path) as file:
            yield from (batch[0] for batch in file.iter_batches(columns=[ID]))


def require_known_format(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise ChurnError(
            f"Can't tell a format from {path.name}.", "End it in .csv, .xlsx or .parquet."
        )


def draft_folder(path: Path) -> Path:
    return path.with_name(f".{path.name}{PARTIAL}")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yield a file to write, which then replaces `path`, for its owner alone."""
    # A folder, since the xlsx writer keeps files of its own beside the draft.
    draft = draft_folder(path) / path.name
    shutil.rmtree(draft.parent, ignore_errors=True)
    try:
        with _naming_failures(path):
            make_private_folder(draft.parent)
            yield draft
            move_into_place(draft, path)
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


def write_rows(rows: pa.RecordBatchReader, draft: Path) -> int:
    # A full disk is worded here, or it would be blamed on the database that the rows come from.
    with _naming_failures(draft.parent.parent / draft.name):
        return WRITERS[draft.suffix.lower()](rows, draft)


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Can't write {path}: {error.strerror or type(error).__name__}."
        raise ChurnError(problem, "Check the folder and its free space.") from None
