"""A recording, as every reader presents it: named columns, a time grid, and rows in chunks."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.alignment.timing import Timing

log = logging.getLogger("phasorwatch")


@dataclass(frozen=True)
class Column:
    name: str
    position: int
    """In the rows' values. A column that serves several buses is listed once for each."""
    bus: str = ""
    quantity: str = ""
    """One of conversion.READABLE, or empty if the column is ignored."""
    unit: str = ""
    ignored: str = ""
    """Why."""
    named_by_file: bool = False


@dataclass(frozen=True)
class Part:
    """For a job that needs less than the whole of a table."""

    magnitudes_only: bool = False
    row_groups: range | None = None
    """Of a Parquet file."""
    is_piece: bool = False
    """Of a larger archive, so the channel map may well name more than it holds."""


class Notes:
    """What a reader had to skip or assume. Each is logged once, and stays for the summary."""

    def __init__(self) -> None:
        self.lines: dict[tuple[str, str], str] = {}

    def add(self, source: str, topic: str, text: str) -> None:
        if (source, topic) not in self.lines:
            self.lines[source, topic] = f"{source}: {text}"
            log.warning("%s: %s", source, text)


@dataclass(frozen=True, eq=False)
class Recording:
    name: str
    format: str
    columns: list[Column]
    timing: Timing
    head: Samples
    """Its first rows, from which units are judged."""
    read: Callable[[], Iterator[Samples]] = field(repr=False)
    rows: int
    """Roughly, for showing progress."""
    nominal_hz: float | None = None
