"""A user's DataFrame as a table, so that it is read by the same code as a file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phasorwatch.producers.files.numbers import as_numbers
from phasorwatch.stream.errors import InputError

_CHUNK_CELLS, _HEAD_ROWS, _EXAMPLES = 16_000_000, 2000, 100


class FrameTable:
    name = "the DataFrame"
    format = "DataFrame"

    def __init__(self, frame: Any, stem: str = "series") -> None:
        self.stem = stem
        if isinstance(frame, pd.Series):
            frame = frame.to_frame(self.stem if frame.name is None else frame.name)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"the DataFrame must be one of pandas, not a {type(frame).__name__}")
        if frame.empty:
            raise InputError("the DataFrame is empty")
        index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
        counts_rows = index.nlevels == 1 and index.name is None and pd.api.types.is_integer_dtype(index)
        levels = [] if counts_rows else [index.get_level_values(level) for level in range(index.nlevels)]
        titles = ["" if level.name is None else level.name for level in levels] + list(frame.columns)
        self.header: list[tuple[str, ...]] = [
            (".".join(map(str, title)) if isinstance(title, tuple) else str(title),) for title in titles
        ]
        self.rows: int = len(frame)
        self._columns = [_as_arrow(column) for column in (*levels, *(column for _, column in frame.items()))]

    def examples(self, column: int) -> list[str]:
        return [
            str(cell) for cell in self._columns[column].slice(0, _EXAMPLES).drop_null().cast(pa.string()).to_pylist()
        ]

    def chunks(self, numbers: Sequence[int], others: Sequence[int], head: bool = False) -> Iterator[Any]:
        columns = [as_numbers(self._columns[at]) for at in numbers] + [self._columns[at] for at in others]
        table = pa.table(columns, names=[str(at) for at in range(len(columns))])
        rows = _HEAD_ROWS if head else max(1, _CHUNK_CELLS // len(columns))
        for start in range(0, 1 if head else self.rows, rows):
            yield table.slice(start, rows)


def _as_arrow(column: Any) -> Any:
    if column.dtype in (np.float32, np.float64):
        return pa.array(column.to_numpy())
    try:
        return pa.array(column)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and words in one column
        return pa.array(column.astype(str))
