"""Workbooks (.xlsx, .xls, .ods), read by calamine. Each sheet with data is a table."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from phasorwatch.producers.files import numbers as number_text
from phasorwatch.producers.files.table import find_heading
from phasorwatch.stream.errors import InputError

MAX_WORKBOOK_BYTES = 200 << 20  # a workbook is held in memory whole
_JUDGED_ROWS, _HEAD_ROWS = 150, 2000


class SheetTable:
    format = "Excel"

    def __init__(self, name: str, stem: str, cells: list[list[Any]]) -> None:
        self.name, self.stem = name, stem
        rows = [[_text(cell) for cell in row] for row in cells]
        heading = find_heading(rows[:_JUDGED_ROWS], name)
        self.header, self.examples = heading.header, heading.examples
        self._rows = rows[heading.first_data_row :]
        self.rows = len(self._rows)
        self._decimal = number_text.decimal_mark((cell for row in heading.rows for cell in row), ";")

    def chunks(self, numbers: Sequence[int], others: Sequence[int], head: bool = False) -> Iterator[Any]:
        yield number_text.from_rows(self._rows[: _HEAD_ROWS if head else None], numbers, others, self._decimal)


def sheets(path: Path) -> list[tuple[str, str, list[list[Any]]]]:
    """The arguments of a SheetTable for each sheet that is not empty."""
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(f"{path}: a workbook's limit is {MAX_WORKBOOK_BYTES >> 20} MB; save it as CSV or Parquet")
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            filled = {name: cells for name in book.sheet_names if (cells := book.get_sheet_by_name(name).to_python())}
    except CalamineError as error:
        raise InputError(f"{path}: it is no readable workbook ({error})") from error
    if not filled:
        raise InputError(f"{path}: the workbook is empty")
    if len(filled) == 1:
        return [(str(path), path.stem, cells) for cells in filled.values()]
    return [(f"{path}:{name}", f"{path.stem} {name}", cells) for name, cells in filled.items()]


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        return str(cell.total_seconds())
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
