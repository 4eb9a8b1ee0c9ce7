"""Numbers as people write them, to floats. Whatever is no number is missing."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_COMMA_DECIDES = re.compile(
    r"\d\.\d{3},\d|^[-+]?\d*,(\d{1,2}|\d{4,}|\d+[eE].*)$|^[-+]?(0|\d{4,}),\d+$|\d[ \u00a0\u202f']\d{3},\d"
)
_POINT_DECIDES = re.compile(r"\d,\d{3}\.\d|^[-+]?\d*\.(\d{1,2}|\d{4,}|\d+[eE].*)$|^[-+]?(0|\d{4,})\.\d+$|,\d{3},")


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """By a vote of the cells that can be read in one way only. 1,234 alone is decimal beside semicolons."""
    cells = list(cells)
    if "," not in "".join(cells):
        return "."
    plain = [cell.strip() for cell in cells if ":" not in cell]
    commas, points = (
        sum(pattern.search(cell) is not None for cell in plain) for pattern in (_COMMA_DECIDES, _POINT_DECIDES)
    )
    if commas == points:
        return "," if separator != "," and any(re.fullmatch(r"[-+]?\d+,\d+", cell) for cell in plain) else "."
    return "," if commas > points else "."


def as_numbers(column: Any, decimal: str = ".") -> Any:
    """An Arrow column of any type as floats."""
    if pa.types.is_floating(column.type) and column.type != pa.float16():
        return column
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return pc.cast(column, pa.float64(), safe=False)
    if pa.types.is_nested(column.type):
        return pa.nulls(len(column), pa.float64())
    text = pc.replace_substring_regex(
        pc.utf8_normalize(pc.cast(column, pa.string()), "NFKC"), "[\\s\u00a0\u202f'\"]", ""
    )
    text = pc.replace_substring(text, "−", "-")
    text = pc.replace_substring_regex(text, r"^(?:\((.+)\)|(.*\d)-)$", r"-\1\2")  # as accountants write negatives
    # A group mark is followed by exactly three digits. Anywhere else it is the other decimal mark.
    group = "," if decimal == "." else "."
    grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?$")
    text = pc.replace_substring(pc.if_else(grouped, pc.replace_substring(text, group, ""), text), ",", ".")
    return pc.cast(pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None), pa.float64())


def from_rows(rows: list[list[str]], numbers: Iterable[int], others: Iterable[int], decimal: str) -> Any:
    """Table.chunks' form, from rows of text of any length."""

    def cells(column: int) -> Any:
        return pa.array([row[column] if column < len(row) else "" for row in rows], pa.string())

    columns = [as_numbers(cells(column), decimal) for column in numbers] + [cells(column) for column in others]
    return pa.table(columns, names=[str(index) for index in range(len(columns))])
