"""Meter readings on a regular grid of whole days, with a count of all that was wrong with them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from phasorwatch.producers.files.formats import naming
from phasorwatch.producers.files.frame_table import FrameTable
from phasorwatch.stream.arrays import Bools, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.grid import Grid, grids_of
from phasorwatch.studies.meters.intervals import commonest_step_ns, whole_sheets
from phasorwatch.studies.meters.layout import NoSeriesError
from phasorwatch.studies.meters.merging import merged
from phasorwatch.studies.meters.naming import name_series
from phasorwatch.studies.meters.quantities import adds_up
from phasorwatch.studies.meters.registers import find_totals
from phasorwatch.studies.meters.sheets import Sheet, read_sheet, stamps_of
from phasorwatch.studies.meters.stamps import DAY_NS, Stamps

# Where clocks change, they nearly all do so before four on a Sunday of these months.
_SUNDAY, _CHANGE_MONTHS, _CHANGE_HOURS = 6, (3, 4, 9, 10, 11), 4


@dataclass(frozen=True, eq=False)
class Readings:
    frame: Any
    """A DataFrame with a float column for each series. Its index is local clock time, labels the starts of the
    intervals, and covers whole days. NaN is missing."""
    per_day: int
    at_ends: bool
    """The stamps closed their intervals, so a running total includes its own."""
    totals: Ints
    """For each series, a registers.Total. The frame holds a running total as it was read."""
    counts: dict[str, int]
    notes: list[str]
    quantities: list[str]
    """The columns of series that are named <meter>.<column>."""

    @classmethod
    def of(cls, frame: Any, *, columns: Sequence[str] = ()) -> "Readings":
        """From a DataFrame in any layout that a file may have. The times may be its index.

        >>> times = pd.to_datetime(["2026-01-01 00:00", "2026-01-01 06:00", "2026-01-01 18:00"])
        >>> Readings.of(pd.DataFrame({"load": [1.0, 2.0, 4.0]}, times)).frame["load"].tolist()
        [1.0, 2.0, nan, 4.0]
        """
        if isinstance(frame, Readings):
            return frame
        table = FrameTable(frame)
        with naming(table.name):
            sheet = read_sheet(table, columns, 0, lambda share: None)
        return regularise([sheet], [], columns)


def regularise(
    sheets: list[Sheet],
    notes: list[str],
    columns: Sequence[str],
    time_zone: str | None = None,
    date_order: str | None = None,
    readings_are: str | None = None,
) -> Readings:
    """notes are added to."""
    sheets, stamps, steps_ns = _timed(sheets, stamps_of(sheets, time_zone, date_order), notes)
    parts = whole_sheets(sheets, stamps, steps_ns)
    series = name_series(sheets, parts, columns)
    parts = [replace(part, rows=rows) for part, rows in zip(parts, series.rows, strict=True) if rows.max() >= 0]
    at_ends = any(part.at_ends for part in parts)

    def is_energy(row: int) -> bool | None:
        told = adds_up(series.columns[row])
        return readings_are == "energy" if told is None and readings_are in ("energy", "power") else told

    grids, totals = grids_of(parts, len(series.labels)), np.zeros(len(series.labels), np.int64)
    for each in grids:
        found = find_totals(each.values, each.per_day, [series.columns[row] for row in each.rows], readings_are)
        totals[each.rows] = np.maximum(totals[each.rows], found)
    grid, mixed = merged(grids, series.labels, is_energy, totals, at_ends)
    del grids, each  # where intervals were mixed, they are as large as the readings
    if not grid.present.any():
        raise InputError(f"{sheets[0].source}: there are no readings in {listing(series.labels)}")
    changed, skipped, doubled = _clock_changes(grid, stamps, time_zone)
    by_day = np.isnan(grid.values).reshape(-1, grid.per_day)
    counts = {
        "missing_readings": int((len(grid.rows) - grid.present)[~skipped].sum()),
        "repeated_rows": _in_rows(int(grid.repeats[~doubled].sum()), sheets[0], series.rows[0]),
        "conflicting_readings": int((~doubled[grid.conflicts]).sum()),
        "untimed_readings": grid.untimed,
        "daylight_saving_days": changed,
        "empty_days": int(by_day.all(axis=1).sum()),
    }
    words = dict.fromkeys(sheet.layout.titles[column] for sheet in sheets for column in sheet.layout.words)
    remarks = {
        "stamps mark the ends of their intervals; readings are labelled by the starts": at_ends,
        f"columns of text were left out: {listing(list(words))}": words,
        "most times have several readings, which were averaged; is a column of meter names missing?": (
            2 * counts["conflicting_readings"] > grid.present.sum()
        ),
        "where clocks change, the skipped hour is missing and the repeated hour is the mean of its two passes": changed,
        "the numbered columns were read as the intervals of a day": any(
            sheet.layout.across and sheet.layout.across[0].isdecimal() for sheet in sheets
        ),
    }
    notes += [*mixed, *(remark for remark, applies in remarks.items() if applies)]
    first, step = pd.Timestamp(grid.days[0] * DAY_NS), pd.Timedelta(grid.step_ns)
    index = pd.date_range(first, periods=len(grid.present), freq=step, name="time")
    frame = pd.DataFrame(grid.values.T, index, series.labels, copy=False)
    return Readings(frame, grid.per_day, at_ends, totals, counts, notes, series.quantities)


def _timed(sheets: list[Sheet], stamps: list[Stamps], notes: list[str]) -> tuple[list[Sheet], list[Stamps], list[int]]:
    """The sheets that hold series, with their stamps and intervals. One of monthly totals does not."""
    steps_ns, skipped = {}, list[InputError]()
    for at, sheet in enumerate(sheets):
        with skipping(sheet.source, sheet.is_optional, skipped):
            steps_ns[at] = commonest_step_ns(sheet, stamps[at].clock_ns)
    if not steps_ns:
        raise skipped[0]
    notes += [f"skipped {error}" for error in skipped]
    return [sheets[at] for at in steps_ns], [stamps[at] for at in steps_ns], list(steps_ns.values())


@contextmanager
def skipping(source: str, is_optional: bool, skipped: list[InputError]) -> Iterator[None]:
    """Beside the readings, a folder or workbook often holds a table of attributes, totals or remarks."""
    try:
        with naming(source):
            yield
    except InputError as error:
        if not (is_optional and isinstance(error.__cause__, NoSeriesError)):
            raise
        skipped.append(error)


def _in_rows(readings: int, sheet: Sheet, places: Ints) -> int:
    """A repeated row repeats a reading in each of its columns."""
    series = sheet.batches[0].series[:, 0]
    return -(-readings // (len(sheet.layout.across) or max(1, int((places[series] >= 0).sum()))))


def _clock_changes(grid: Grid, stamps: list[Stamps], time_zone: str | None) -> tuple[int, Bools, Bools]:
    """The number of daylight-saving days, and which slots they skip and repeat."""
    hour = grid.per_day // 24
    present, repeats = (each.reshape(-1, grid.per_day) for each in (grid.present, grid.repeats))
    skipped, doubled = np.zeros((2, *present.shape), bool)
    stated, count = frozenset().union(*(each.changed_days for each in stamps)), 0
    for day, number in enumerate(grid.days if hour else ()):
        when = date(1970, 1, 1) + timedelta(number)
        known = number in stated
        if known or (
            _zone_changes(when, time_zone) if time_zone else when.weekday() == _SUNDAY and when.month in _CHANGE_MONTHS
        ):
            for marks, odd in ((skipped, present[day] == 0), (doubled, 2 * repeats[day] > present[day])):
                at = np.flatnonzero(odd[: None if known or time_zone else _CHANGE_HOURS * hour + 1])
                if len(at) == hour and at[-1] - at[0] == hour - 1 and (known or odd.sum() < 2 * hour):
                    marks[day, at] = known = True
            count += known
    return count, skipped.ravel(), doubled.ravel()


def _zone_changes(day: date, time_zone: str) -> bool:
    return (
        len({datetime.combine(day + timedelta(ahead), time(), ZoneInfo(time_zone)).utcoffset() for ahead in (0, 1)}) > 1
    )
