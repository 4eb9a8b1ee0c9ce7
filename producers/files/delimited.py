"""CSV and its relatives, read in chunks by Arrow."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from phasorwatch.producers.files import numbers as number_text
from phasorwatch.producers.files.table import find_heading, is_value
from phasorwatch.producers.recording import Notes
from phasorwatch.stream.errors import InputError

_CHUNK_BYTES, _WIDE_ROWS = 8 << 20, 150
_HEAD_BYTES, _HEAD_ROWS = 256 << 10, 64
_MOST_BLOCKS, _BLOCK_COLUMNS = 8, 1500  # the blocks of a chunk are parsed in parallel, at a price for each column
_JUDGED_LINES, _JUDGED_BYTES, _JUDGED_CHARACTERS = 150, 1 << 20, 4000
_LONGEST_LINE = 8 << 20
_BLANKS = " "  # as a separator: any run of spaces and tabs
# Any other word among the numbers is missing too, but sends its whole chunk down the slow path.
_NULLS = [*arrow_csv.ConvertOptions().null_values, "Null", "None", "none", "NAN", "na", "?", "-", "--", " "]
_LINE = re.compile(rb"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")


class DelimitedTable:
    format = "CSV"

    def __init__(self, path: Path, notes: Notes) -> None:
        self._path, self._notes = path, notes
        self.name, self.stem = str(path), Path(path.name.removesuffix(".gz")).stem
        lines = self._first_lines()
        text = [line.decode("utf-8-sig", "replace") for line in lines]
        self._separator = _separator([line[:_JUDGED_CHARACTERS] for line in text if line.strip()])
        reader, rows, line_of_row = self._reader(text), [], [0]
        for row in self._checked(reader):
            rows.append(row)
            line_of_row.append(reader.line_num)
        self._heading = find_heading(rows, self.name)
        self.header, self.examples = self._heading.header, self._heading.examples
        self._start = sum(map(len, lines[: line_of_row[self._heading.first_data_row]]))
        self._row_bytes = max(map(len, lines))
        self.rows = path.stat().st_size // len(lines[-1])
        data = self._heading.rows
        self._cells = sorted(map(len, data))[len(data) // 2]
        self._decimal = number_text.decimal_mark(chain.from_iterable(row[:100] for row in data), self._separator)
        named = max((index + 1 for index, cells in enumerate(self.header) if any(cells)), default=0)
        if self._separator == "," and all(
            sum(cell.strip().isdigit() for cell in row[named:]) >= max(1, named - 2) for row in data
        ):
            raise InputError(
                f"{self.name}: its rows have more cells than its header, as if commas were both separator "
                "and decimal mark; save it with semicolons or decimal points"
            )

    def chunks(self, numbers: Sequence[int], others: Sequence[int], head: bool = False) -> Iterator[Any]:
        is_wide = _WIDE_ROWS * self._row_bytes > _CHUNK_BYTES  # Arrow pays for each column of each chunk
        chunk_bytes = max(2 * _CHUNK_BYTES, 8 * self._row_bytes) if is_wide else _CHUNK_BYTES
        size = max(_HEAD_BYTES, _HEAD_ROWS * self._row_bytes) if head else chunk_bytes
        if self._path.suffix != ".gz":
            size = min(size, self._path.stat().st_size + 1)
        with pa.input_stream(self._path) as stream:
            stream.read(self._start)
            rest = b""
            while True:
                chunk = bytearray(len(rest) + size)
                chunk[: len(rest)] = rest
                filled = len(rest) + stream.readinto(memoryview(chunk)[len(rest) :])
                end = chunk.rfind(b"\n", 0, filled) + 1
                end = max(end, chunk.rfind(b"\r", end, filled) + 1)
                is_last, rest = filled < len(chunk), bytes(chunk[end:filled])
                if len(rest) > _LONGEST_LINE:
                    raise InputError(f"{self.name}: a line is longer than the limit of {_LONGEST_LINE >> 20} MB")
                if is_last:
                    end += len(self._unless_cut_short(rest))
                if end:
                    yield self._parse(memoryview(chunk)[:end], numbers, others)
                if is_last or (head and end):
                    return

    def _unless_cut_short(self, last_line: bytes) -> bytes:
        cells = next(self._checked(self._reader([last_line.decode("utf-8", "replace")])), [])
        if 0 < len(cells) < self._cells and is_value(cells[0]):
            self._notes.add(self.name, "cut", "its last row is cut short, and was left out")
            return b""
        return last_line

    def _parse(self, chunk: memoryview, numbers: Sequence[int], others: Sequence[int]) -> Any:
        types = {**{str(column): pa.float64() for column in numbers}, **{str(column): pa.string() for column in others}}
        blocks = min(_MOST_BLOCKS, _BLOCK_COLUMNS // self._cells + 1)
        if self._separator != _BLANKS:
            try:
                return arrow_csv.read_csv(
                    pa.py_buffer(chunk),
                    arrow_csv.ReadOptions(
                        column_names=[str(column) for column in range(self._cells)],
                        block_size=max(1 << 20, len(chunk) // blocks + 1, 2 * self._row_bytes),
                    ),
                    arrow_csv.ParseOptions(delimiter=self._separator),
                    arrow_csv.ConvertOptions(
                        column_types=types, include_columns=list(types), include_missing_columns=True,
                        decimal_point=self._decimal, null_values=_NULLS,
                    ),
                )  # fmt: skip
            except pa.ArrowInvalid:
                pass  # Arrow refuses a whole chunk for one ragged row, or one word among the numbers
        rows = list(self._checked(self._reader(io.StringIO(str(chunk, "utf-8", "replace"), newline=None))))
        return number_text.from_rows(rows, numbers, others, self._decimal)

    def _reader(self, lines: Any) -> Any:
        if self._separator == _BLANKS:
            lines = (line.replace("\t", " ").strip() for line in lines)
        else:
            lines = (line.rstrip("\r\n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True)

    def _checked(self, reader: Any) -> Iterator[list[str]]:
        try:
            yield from reader
        except csv.Error as error:
            raise InputError(
                f"{self.name}: it is no well-formed table ({error}); look for a lone quote mark"
            ) from error

    def _first_lines(self) -> list[bytes]:
        with pa.input_stream(self._path) as stream:
            head = more = stream.read(_JUDGED_BYTES)
            while more and head.count(b"\n") + head.count(b"\r") < 12 and len(head) < 4 * _LONGEST_LINE:
                head += (more := stream.read(len(head)))
            cut = bool(stream.read(1))
        if not head.strip():
            raise InputError(f"{self.name}: the file is empty")
        if b"\0" in head[:4096]:
            raise InputError(f"{self.name}: it is not UTF-8 text; save it as CSV UTF-8")
        lines = [found[0] for found, _ in zip(_LINE.finditer(head), range(_JUDGED_LINES + 1), strict=False)]
        return lines[:-1] if len(lines) > 1 and (cut or len(lines) > _JUDGED_LINES) else lines


def _separator(lines: list[str]) -> str:
    """The first that parts most rows into values. A comma comes late, since it may be a decimal mark."""
    body = lines[len(lines) // 2 :]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in body) >= len(body):
            return separator
    return _BLANKS
