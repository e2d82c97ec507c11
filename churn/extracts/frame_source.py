"""A pandas data frame or an Arrow table as a source."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from churn.errors import ChurnError
from churn.extracts.cells import computable, from_python, in_one_piece
from churn.extracts.headers import ColumnSelection
from churn.extracts.limits import batch_rows
from churn.extracts.source import Source
from churn.settings.contract import SOURCE_ROW, Format


class FrameSource(Source):
    name = "the data frame"

    def __init__(self, frame: pd.DataFrame | pa.Table) -> None:
        if isinstance(frame, pd.DataFrame):
            # The id is often the index.
            levels = [name for name in frame.index.names if name and name not in frame.columns]
            self._columns = [frame.index.get_level_values(name).to_series() for name in levels]
            self._columns += [cells for _, cells in frame.items()]
            self._header = [str(cells.name) for cells in self._columns]
        elif hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pd.Series):
            table = pa.table(frame)
            self._columns, self._header = table.columns, table.column_names
        else:
            raise ChurnError(
                f"A {type(frame).__name__} is not a table of customers.",
                "Give a pandas DataFrame, an Arrow table or the path of a file.",
            )

    def batches(self, format: Format, selection: ColumnSelection) -> Iterator[pa.Table]:
        positions = selection.locate(self._header)
        table = pa.table({n: _as_arrow(self._columns[at], format) for n, at in positions.items()})
        table = table.append_column(SOURCE_ROW, pa.array(np.arange(1, len(table) + 1)))
        size = batch_rows(len(positions))
        for start in range(0, len(table), size):
            part = table.slice(start, size)
            yield pa.table([computable(in_one_piece(c)) for c in part.columns], part.column_names)


def _as_arrow(cells: pd.Series | pa.ChunkedArray, format: Format) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.ChunkedArray):
        return cells
    with suppress(pa.ArrowException, OverflowError):
        if not isinstance((typed := pa.array(cells)).type, pa.BaseExtensionType):
            return typed
    return from_python(cells.astype(object).where(cells.notna(), None).tolist(), format.decimal)
