"""Parquet, read in batches by Arrow."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from phasorwatch.producers.files.numbers import as_numbers
from phasorwatch.producers.files.table import MAX_COLUMNS
from phasorwatch.stream.errors import InputError

_CHUNK_CELLS, _HEAD_CELLS = 4_000_000, 100_000
_PAGE_BUFFER_BYTES = 1 << 16  # without it a whole row group is read at once, however large


class ParquetTable:
    format = "Parquet"

    def __init__(self, path: Path) -> None:
        self._path, self.name, self.stem = path, str(path), path.stem
        self._metadata = parquet.read_metadata(path)
        self.rows: int = self._metadata.num_rows
        self._schema = self._metadata.schema.to_arrow_schema()
        self._names: list[str] = self._schema.names
        if len(self._names) > MAX_COLUMNS or not self._metadata.num_rows:
            raise InputError(f"{path}: a table needs at least one row, and at most {MAX_COLUMNS:,} columns")
        self.header: list[tuple[str, ...]] = [
            ("" if name.startswith("__index_level") else name,) for name in self._names
        ]

    def examples(self, column: int) -> list[str]:
        cells = next(self.chunks([], [column], head=True)).column(0).slice(0, 100).drop_null()
        return [] if pa.types.is_nested(cells.type) else [str(cell) for cell in cells.cast(pa.string()).to_pylist()]

    def chunks(self, numbers: Sequence[int], others: Sequence[int], head: bool = False) -> Iterator[Any]:
        names = [self._names[column] for column in (*numbers, *others)]
        rows = min(2000, max(64, _HEAD_CELLS // len(names))) if head else max(64, _CHUNK_CELLS // len(names))
        floats = (pa.float32(), pa.float64())
        unconverted = [index for index, column in enumerate(numbers) if self._schema.field(column).type not in floats]
        with parquet.ParquetFile(
            self._path, metadata=self._metadata, pre_buffer=False, buffer_size=_PAGE_BUFFER_BYTES
        ) as file:
            for batch in file.iter_batches(rows, columns=names):
                table = pa.Table.from_batches([batch])
                for index in unconverted:
                    table = table.set_column(index, names[index], as_numbers(table.column(index)))
                yield table
                if head:
                    return
