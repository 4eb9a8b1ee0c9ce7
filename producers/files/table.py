"""What the table formats share: the Table that each presents, and finding the header in rows of text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Protocol

from phasorwatch.stream.errors import InputError

MAX_COLUMNS = 300_000
TIME_WORDS = re.compile(
    r"time|date|stamp|zeit|datum|fecha|epoch|^\W*(t|ts|soc|utc|sec(ond)?s?|elapsed)(\W|_|$)", re.IGNORECASE
)
_VALUE = re.compile(
    r"[-+−(]?[\d.,' \u00a0\u202f]*\d[\d.,]*([eE][-+]?\d+)?[-)]?"
    r"|.*\d:\d\d.*|\d{8}[T_]\d{6}.*|\d+([-/. ])\w+\.?\2\d+.*"
)
_STAMP = re.compile(r"\d:\d\d|\d[-/]\w+[-/]\d|\d\.\d\d\.\d{4}")
_NOTHING = re.compile(r"|\.|-+|nan|null|none|n/?a|#\S+", re.IGNORECASE)
_JUDGED_COLUMNS = 100


class Table(Protocol):
    name: str
    """For messages: the path, and the sheet if there are several."""
    stem: str
    format: str
    header: list[tuple[str, ...]]
    """For each column, its cells in the header rows."""
    rows: int
    """Roughly."""

    def examples(self, column: int) -> list[str]:
        """The column's first cells, as text."""

    def chunks(self, numbers: Sequence[int], others: Sequence[int], head: bool = False) -> Iterator[Any]:
        """Arrow tables of these columns, in this order: the numbers as floats, and the others as stored.
        With head, only the first thousand rows or so."""


@dataclass(frozen=True)
class Heading:
    header: list[tuple[str, ...]]
    first_data_row: int
    rows: list[list[str]]
    """The first rows of data."""

    def examples(self, column: int) -> list[str]:
        return [cell for row in self.rows if column < len(row) and not is_nothing(cell := row[column].strip())]


def is_value(cell: str) -> bool:
    """A number, a date or a time."""
    return cell.replace(".", "", 1).isdecimal() or _VALUE.fullmatch(cell.strip()) is not None


def is_nothing(cell: str) -> bool:
    return _NOTHING.fullmatch(cell.strip()) is not None


def find_heading(rows: list[list[str]], name: str) -> Heading:
    """Passes over titles, notes and empty rows. The header may take several rows."""
    filled = [row[:_JUDGED_COLUMNS] for row in rows if any(map(is_value, row[:_JUDGED_COLUMNS]))]
    body = filled[len(filled) // 2 :]
    typed = [
        column
        for column, cells in enumerate(zip_longest(*body, fillvalue=""))
        if (all(cells) and _are_plain(cells)) or 2 * sum(map(is_value, cells)) >= len(body)
    ]

    def is_data(row: list[str]) -> bool:
        if len(row) <= typed[len(typed) // 2] or not is_value(row[typed[0]]):
            return False
        cells = [row[column] for column in typed if column < len(row)]
        if _are_plain(cells[1:]):
            return True
        cells = [cell for cell in cells if not is_nothing(cell)]
        return 2 * sum(map(is_value, cells)) > len(cells) and not _names_times(row, body[-1])

    starts = [index for index, row in enumerate(rows) if typed and is_data(row)]
    # A title such as a date alone looks like data, but a header follows it.
    worded = [
        index
        for index, row in enumerate(rows)
        if index not in starts and _width(row) > 1 and any(map(TIME_WORDS.search, row[:3]))
    ]
    starts = [index for index in starts if not worded or index > worded[0] or _width(rows[index]) > 1]
    if not starts:
        raise InputError(f"{name}: no rows of numbers in its first {len(rows)} lines")
    data = [rows[index] for index in starts]
    width = sorted(_last_filled(row) for row in data)[len(data) // 2]
    first = starts[0]
    header_row = max(
        (index for index in worded if index < first), default=next(i for i, row in enumerate(rows) if _width(row))
    )
    while first > header_row + 1 and (not _width(rows[first - 1]) or _has_readings(rows[first - 1], data[0])):
        first -= 1
    above = [row for row in rows[:first] if _width(row)]
    wide: list[list[str]] = []
    while above and len(wide) < 4 and _last_filled(above[-1]) > width // 2 and (_width(above[-1]) > 1 or not wide):
        wide.insert(0, above.pop())
    if not wide:
        raise InputError(f"{name}: no header row names its columns; add one")
    width = max(width, _last_filled(wide[-1]))
    if width > MAX_COLUMNS:
        raise InputError(f"{name}: {width:,} columns; the limit is {MAX_COLUMNS:,}")
    return Heading(_header([[cell.strip() for cell in (row + [""] * width)[:width]] for row in wide]), first, data)


def _are_plain(cells: Sequence[str]) -> bool:
    """Plain numbers or blanks, as most cells are. It is far quicker told of all at once than of each."""
    return (
        " ".join(("", *cells)).replace(" -", "").replace(" ", "").replace(".", "").isdecimal()
        and cells[-1].count(".") < 2
    )


def _names_times(row: list[str], data: list[str]) -> bool:
    """A header along which time runs, as in a meter's row for each day."""
    pairs = list(zip(row[:24], data, strict=False))
    return 2 * sum(bool(_STAMP.search(cell)) and not _STAMP.search(below) for cell, below in pairs) > max(len(pairs), 6)


def _has_readings(row: list[str], data: list[str]) -> bool:
    """Tells a row of data that lacks its time from a header row of bus numbers, which are whole."""
    if _names_times(row, data):
        return False
    cells = [cell.strip() for cell, below in zip(row[:_JUDGED_COLUMNS], data, strict=False) if is_value(below)]
    return 2 * sum(is_value(cell) and not cell.isdigit() for cell in cells) >= max(len(cells), 1)


def _header(rows: list[list[str]]) -> list[tuple[str, ...]]:
    """From the row that names the time column on. Rows above it count only while names repeat without them."""
    first = next((index for index, row in enumerate(rows) if any(map(TIME_WORDS.search, row))), max(0, len(rows) - 2))
    if not any(map(TIME_WORDS.search, rows[first])) and 2 * _width(rows[first]) <= len(rows[first]):
        first = len(rows) - 1
    while first and len(named := [cells for cells in zip(*rows[first:], strict=True) if any(cells)]) > len(set(named)):
        first -= 1
        for column in range(1, len(rows[first])):  # a merged cell stands over all its columns
            rows[first][column] = rows[first][column] or rows[first][column - 1]
    return list(zip(*rows[first:], strict=True))


def _width(row: list[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def _last_filled(row: list[str]) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)
