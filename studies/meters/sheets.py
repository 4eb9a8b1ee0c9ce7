"""One table's readings, each with its series and its stamp, whatever the table's layout.

A large table repeats few names and stamps many times. So cells are only numbered while it is read, and each
distinct one is parsed once, afterwards.
"""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phasorwatch.producers.files.formats import naming
from phasorwatch.producers.files.table import Table
from phasorwatch.producers.files.timed_table import as_matrix
from phasorwatch.producers.files.times import NO_TIME
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.layout import Layout, find_layout
from phasorwatch.studies.meters.stamps import JOINT, UNDATED, Stamps, read_stamps, read_times_of_day

MAX_READINGS = 500_000_000  # 2 GB on the grid, and twice that again while a long table is read
MAX_SERIES = 300_000
MAX_STAMPS = 6_000_000  # ten years of minutes
DOUBLE_PRECISION_READINGS = 20_000_000  # past this, seven digits: more than a meter resolves, in half the memory
_MOST_UNTIMED = 0.05  # of the stamps; a footer of totals is fewer


@dataclass(frozen=True)
class Name:
    meter: str
    """Empty where the table names none."""
    column: str


@dataclass(frozen=True)
class Batch:
    """The three broadcast to the shape of values. series and stamps are positions in the sheet's lists."""

    series: Ints
    stamps: Ints
    values: Floats


@dataclass
class Sheet:
    source: str
    stem: str
    layout: Layout
    names: list[Name] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    time_cells: Any = None
    """Distinct, in the order of their first rows."""
    tab: str = ""
    """Its name in a workbook of several."""
    is_optional: bool = False
    """It is one of a folder or workbook, and may be about something else."""

    def stamps(self, time_zone: str | None, date_order: str | None) -> Stamps:
        layout = self.layout
        title = " ".join(layout.titles[column] for column in layout.time)
        within_day = read_times_of_day(layout.across) if layout.across else None
        cells = pa.array(layout.across) if layout.across and not within_day else self.time_cells
        stamps = read_stamps(cells, title, None if within_day else time_zone, date_order, self.stem)
        untimed = [cell for cell in cells.filter(pa.array(stamps.clock_ns == NO_TIME)).to_pylist() if cell]
        if len(untimed) > max(5, _MOST_UNTIMED * len(cells)) or (stamps.clock_ns == NO_TIME).all():
            example = str(next(iter(untimed), "")).replace(JOINT, " ")
            raise InputError(f"cannot read the time {example!r}; write it like 2026-01-31 12:30")
        if within_day is None:
            return stamps
        days_ns = stamps.clock_ns[:, None]
        return Stamps(
            np.where(days_ns == NO_TIME, NO_TIME, days_ns + within_day.clock_ns).ravel(), within_day.mark_ends
        )


def stamps_of(sheets: list[Sheet], time_zone: str | None, date_order: str | None) -> list[Stamps]:
    """The longest table goes first, and settles day and month for those too short to show their order."""
    order = sorted(range(len(sheets)), key=lambda at: -len(sheets[at].time_cells))
    found: dict[int, Stamps] = {}
    for before, at in zip([order[0], *order], order, strict=False):
        sheet = sheets[at]
        if found and sheet.layout == sheets[before].layout and sheet.time_cells.equals(sheets[before].time_cells):
            found[at] = found[before]
            continue
        with naming(sheet.source):
            try:
                found[at] = sheet.stamps(time_zone, date_order)
            except InputError:
                if date_order or not found or not (shown := _shown_order(sheets[order[0]], found[order[0]], time_zone)):
                    raise
                found[at] = sheet.stamps(time_zone, shown)
    return [found[at] for at in range(len(sheets))]


def _shown_order(sheet: Sheet, stamps: Stamps, time_zone: str | None) -> str | None:
    orders = []
    for order in ("dmy", "mdy"):
        with suppress(InputError):
            orders += [order] * np.array_equal(sheet.stamps(time_zone, order).clock_ns, stamps.clock_ns)
    return orders[0] if len(orders) == 1 else None


class _Numbering:
    """Numbers cells in the order in which they first appear."""

    def __init__(self, what: str, most: int) -> None:
        self._what, self._most = what, most
        self.cells: Any = None

    def numbers(self, columns: list[Any]) -> Ints:
        column = columns[0]
        if len(columns) > 1 or pa.types.is_dictionary(column.type):
            column = pc.binary_join_element_wise(
                *(pc.fill_null(pc.cast(each, pa.string()), "") for each in columns), JOINT
            )
        coded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
        if self.cells is None:
            self.cells = coded.dictionary.slice(0, 0)
        # The chunk's few cells are hashed, and the known ones, which may be millions, only looked up.
        found = pc.fill_null(pc.index_in(self.cells, coded.dictionary), -1).to_numpy()
        places = np.full(len(coded.dictionary), -1)
        places[found[found >= 0]] = np.flatnonzero(found >= 0)
        if (new := places < 0).any():
            places[new] = len(self.cells) + np.arange(new.sum())
            self.cells = pa.concat_arrays([self.cells, coded.dictionary.filter(pa.array(new))])
        if len(self.cells) > self._most:
            raise InputError(f"it has more than the limit of {self._most:,} {self._what}")
        return np.asarray(places.astype(np.min_scalar_type(len(self.cells)))[coded.indices.to_numpy()])


def read_sheet(table: Table, wanted: Sequence[str], held: int, on_progress: Callable[[float], None]) -> Sheet:
    """held is the number of readings that earlier tables gave."""
    layout = find_layout(table)
    columns, folded = layout.values, {name.casefold() for name in wanted}
    if folded and not layout.across and folded <= {layout.titles[column].casefold() for column in columns}:
        columns = [column for column in columns if layout.titles[column].casefold() in folded]
    # Rows are only estimated, so the early refusal leaves a margin.
    _check_size(held + table.rows * len(columns) // 2)
    kind = np.float32 if held + table.rows * len(columns) > DOUBLE_PRECISION_READINGS else np.float64
    sheet = Sheet(table.name, table.stem, layout)
    times, meters = _Numbering("time stamps", MAX_STAMPS), _Numbering("meters", MAX_SERIES)
    across, rows = np.arange(len(columns), dtype=np.int32)[:, None], 0
    for chunk in table.chunks(columns, layout.time + layout.keys):
        if not chunk.num_rows:
            continue
        values = as_matrix(chunk.select(range(len(columns))), kind).T
        labels = chunk.select(range(len(columns), chunk.num_columns)).columns
        stamp = times.numbers(labels[: len(layout.time)]) if layout.time else np.zeros(1, np.uint8)
        meter = meters.numbers(labels[len(layout.time) :]) if layout.keys else np.zeros(1, np.uint8)
        if not layout.keys and not layout.time:
            meter = rows + np.arange(chunk.num_rows)
        if layout.across:
            sheet.batches.append(
                Batch(meter[None], stamp.astype(np.int32) * len(columns) + across if layout.time else across, values)
            )
        else:
            series = meter[None] if len(columns) == 1 else meter.astype(np.int32) * len(columns) + across
            sheet.batches.append(Batch(series, stamp[None], values))
        rows += chunk.num_rows
        _check_size(held + rows * len(columns))
        on_progress(min(1.0, rows / max(table.rows, 1)))
    if not rows:
        raise InputError("it has no rows")
    sheet.time_cells = times.cells if layout.time else pa.array([UNDATED])
    titles = [""] if layout.across else _distinct([layout.titles[at] or f"column {at + 1}" for at in columns])
    if layout.keys:
        for key in pc.cast(meters.cells, pa.string()).to_pylist():
            name, _, channel = (part.strip() for part in unicodedata.normalize("NFC", key or "").partition(JOINT))
            below = [channel] if channel and len(titles) == 1 else [f"{channel}." * bool(channel) + t for t in titles]
            sheet.names += [Name(name or "(unnamed)", column) for column in below]
    elif layout.time:
        sheet.names = [Name("", title) for title in titles]
    else:
        sheet.names = [Name(str(row + 1), "") for row in range(rows)]
    return sheet


def _distinct(titles: list[str]) -> list[str]:
    """Two columns under one title are still two series."""
    seen: dict[str, int] = {}
    for at, title in enumerate(titles):
        seen[title] = seen.get(title, 0) + 1
        titles[at] = title if seen[title] == 1 else f"{title} ({seen[title]})"
    return titles


def _check_size(readings: int) -> None:
    if readings > MAX_READINGS:
        raise InputError(f"more than the limit of {MAX_READINGS:,} readings; give fewer meters or a shorter time")
