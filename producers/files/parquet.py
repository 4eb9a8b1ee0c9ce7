"""Parquet, read in batches by Arrow."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from phasorwatch.producers.files.numbers import as_numbers
from phasorwatch.producers.files.table import MAX_COLUMNS
from phasorwatch.stream.errors import InputError

_CHUNK_CELLS, _HEAD_CELLS = 1_500_000, 100_000
_LEAST_ROWS = 850  # each batch has a cost for each column; more rows are quicker, but take memory
_ROWS_FOR_THREADS = 2000  # a shorter column is decoded sooner than it is handed to a thread
_FLOAT_TYPES = (pa.float32().id, pa.float64().id)
_LARGE_GROUP_BYTES, _PAGE_BUFFER_BYTES = 40 << 20, 4 << 10  # without a buffer, a whole row group is read at once


class ParquetTable:
    format = "Parquet"

    def __init__(self, path: Path, row_groups: range | None = None) -> None:
        self._row_groups = row_groups and list(row_groups)
        self._path, self.name, self.stem = path, str(path), path.stem
        self._metadata = parquet.read_metadata(path)
        self.rows: int = self._metadata.num_rows
        if not self.rows or self._metadata.num_columns > MAX_COLUMNS:
            raise InputError(f"{path}: a table needs at least one row, and at most {MAX_COLUMNS:,} columns")
        schema = _opened(self).schema_arrow
        self._names, self._types = schema.names, schema.types
        self.header: list[tuple[str, ...]] = [("" if name.startswith("__index_") else name,) for name in self._names]

    def open(self) -> Any:
        groups = (self._metadata.row_group(index) for index in range(self._metadata.num_row_groups))
        buffer_bytes = _PAGE_BUFFER_BYTES * any(group.total_byte_size > _LARGE_GROUP_BYTES for group in groups)
        return parquet.ParquetFile(self._path, metadata=self._metadata, pre_buffer=False, buffer_size=buffer_bytes)

    def examples(self, column: int) -> list[str]:
        cells = next(self.chunks([], [column], head=True)).column(0).slice(0, 100).drop_null()
        return [] if pa.types.is_nested(cells.type) else [str(cell) for cell in cells.cast(pa.string()).to_pylist()]

    def chunks(self, numbers: Sequence[int], others: Sequence[int], head: bool = False) -> Iterator[Any]:
        names = [self._names[column] for column in (*numbers, *others)]
        rows = min(2000, max(64, _HEAD_CELLS // len(names))) if head else max(_LEAST_ROWS, _CHUNK_CELLS // len(names))
        unconverted = [index for index, column in enumerate(numbers) if self._types[column].id not in _FLOAT_TYPES]
        rows = min(rows, 8 * _CHUNK_CELLS // len(names))
        for batch in _opened(self).iter_batches(rows, self._row_groups, names, use_threads=rows >= _ROWS_FOR_THREADS):
            table = pa.Table.from_batches([batch])
            for index in unconverted:
                table = table.set_column(index, names[index], as_numbers(table.column(index)))
            yield table
            if head:
                return


@lru_cache(maxsize=1)
def _opened(table: ParquetTable) -> Any:
    """Opening a wide file is slow, and an archive may have more files than a process may keep open."""
    return table.open()
