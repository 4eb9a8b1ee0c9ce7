"""Writes blocks as the native table: a time column, then <bus>.<quantity> columns."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from phasorwatch.stream.alignment.feed import FLAGS
from phasorwatch.stream.block import Block
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import as_spreadsheet_text

# A reader holds the metadata of every column in every row group, and one page of each column.
_GROUP_CELLS, _PAGE_BYTES = 24_000_000, 16 << 10


def write_table(blocks: Iterable[Block], path: Path, with_flags: bool = False) -> None:
    """CSV or Parquet, by the suffix. The blocks share one layout."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: the output must end in .csv or .parquet")
    is_csv, writer = path.suffix.lower() == ".csv", None
    with path.open("wb") as file:
        try:
            for group in _groups(blocks, _GROUP_CELLS // 8 if is_csv else _GROUP_CELLS):
                table = _table(group, with_flags, is_csv)
                if writer is None and is_csv:
                    writer = csv.CSVWriter(file, table.schema)
                elif writer is None:  # noisy floats neither repeat nor compress
                    writer = parquet.ParquetWriter(
                        file,
                        table.schema,
                        use_dictionary=False,
                        compression="none",
                        write_statistics=False,
                        data_page_size=_PAGE_BYTES,
                    )
                writer.write_table(table)
        finally:
            if writer is not None:
                writer.close()


def _groups(blocks: Iterable[Block], most_cells: int) -> Iterator[list[Block]]:
    group, cells = [], 0
    for block in blocks:
        group.append(block)
        if (cells := cells + block.values.size) >= most_cells:
            yield group
            group, cells = [], 0
    if group:
        yield group


def _table(blocks: list[Block], with_flags: bool, is_csv: bool) -> Any:
    layout = blocks[0].layout
    times_ns = np.concatenate([layout.times_ns(block.first_frame, len(block)) for block in blocks])
    values = np.ascontiguousarray(np.concatenate([block.values for block in blocks]).T)
    flags = np.concatenate([block.flags for block in blocks]).T
    columns = {
        "time": pa.array((times_ns + 500) // 1000, pa.timestamp("us", "UTC")) if layout.dated else times_ns / 1e9
    }
    for index, bus in enumerate(layout.buses):
        name = as_spreadsheet_text(bus) if is_csv else bus
        for plane in np.flatnonzero(layout.measured[:, index]):
            columns[f"{name}.{layout.quantities[plane]}"] = values[index, plane]
        if with_flags:
            columns[f"{name}.{FLAGS}"] = flags[index]
    return pa.table(columns)
