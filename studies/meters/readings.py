"""Meter readings on a regular grid of whole days, with a count of all that was wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from phasorwatch.producers.files.formats import naming
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.frame_table import FrameTable
from phasorwatch.studies.meters.grid import Filled, Grid, fill, lay_out
from phasorwatch.studies.meters.naming import name_series
from phasorwatch.studies.meters.sheets import Sheet, read_sheet
from phasorwatch.studies.meters.stamps import DAY_NS, Stamps, check_zone

# Where clocks change, they nearly all do so before four on a Sunday of these months.
_SUNDAY, _CHANGE_MONTHS, _CHANGE_HOURS = 6, (3, 4, 9, 10, 11), 4


@dataclass(frozen=True, eq=False)
class Readings:
    frame: Any
    """A DataFrame with a float column for each series. Its index is local clock time, labels the starts of the
    intervals, and covers whole days. NaN is missing."""
    per_day: int
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    quantities: list[str] = field(default_factory=list)
    """The columns of series that are named <meter>.<column>."""

    @classmethod
    def of(
        cls, frame: Any, *, columns: Sequence[str] = (), time_zone: str | None = None, date_order: str | None = None
    ) -> "Readings":
        """From a DataFrame in any layout that a file may have. The times may be its index.

        >>> times = pd.to_datetime(["2026-01-01 00:00", "2026-01-01 06:00", "2026-01-01 18:00"])
        >>> Readings.of(pd.DataFrame({"load": [1.0, 2.0, 4.0]}, times)).frame["load"].tolist()
        [1.0, 2.0, nan, 4.0]
        """
        if isinstance(frame, Readings):
            return frame
        check_zone(time_zone)
        table = FrameTable(frame)
        with naming(table.name):
            sheet = read_sheet(table, columns, 0, lambda share: None)
        return regularise([sheet], columns, time_zone, date_order, [])


def regularise(
    sheets: list[Sheet], columns: Sequence[str], time_zone: str | None, date_order: str | None, notes: list[str]
) -> Readings:
    stamps = _stamps(sheets, time_zone, date_order)
    grid = lay_out(sheets, stamps)
    names, rows, quantities = name_series(sheets, grid.slots, columns)
    filled = fill(grid, sheets, rows, len(names))
    if not filled.present.any():
        raise InputError(f"{sheets[0].source}: there are no readings in {listing(names)}")
    changed, skipped, doubled = _clock_changes(grid, filled, stamps, time_zone)
    by_day = np.isnan(filled.values).reshape(len(names), grid.days, grid.per_day)
    counts = {
        "missing_readings": int((len(names) - filled.present)[~skipped].sum()),
        "repeated_rows": _in_rows(int(filled.repeats[~doubled].sum()), sheets[0], rows[0]),
        "conflicting_readings": int((~doubled[filled.conflicts]).sum()),
        "untimed_readings": filled.untimed,
        "daylight_saving_days": changed,
        "empty_days": int(by_day.all(axis=2).sum()),
    }
    notes = [*notes, *grid.notes]
    if words := dict.fromkeys(sheet.layout.titles[column] for sheet in sheets for column in sheet.layout.words):
        notes.append(f"columns of text were left out: {listing(list(words))}")
    if 2 * counts["conflicting_readings"] > filled.present.sum():
        notes.append("most times have several readings, which were averaged; is a column of meter names missing?")
    if changed:
        notes.append(
            "where clocks change, the skipped hour is missing and the repeated hour is the mean of its two passes"
        )
    if any(sheet.layout.across and sheet.layout.across[0].isdecimal() for sheet in sheets):
        notes.append("the numbered columns were read as the intervals of a day")
    index = pd.date_range(
        pd.Timestamp(grid.first_day * DAY_NS),
        periods=grid.days * grid.per_day,
        freq=pd.Timedelta(grid.step_ns),
        name="time",
    )
    return Readings(pd.DataFrame(filled.values.T, index, names, copy=False), grid.per_day, counts, notes, quantities)


def _stamps(sheets: list[Sheet], time_zone: str | None, date_order: str | None) -> list[Stamps]:
    """The longest table goes first, and settles day and month for those too short to show their order."""
    found: dict[int, Stamps] = {}
    order = sorted(range(len(sheets)), key=lambda at: -len(sheets[at].time_cells))
    for before, at in zip([None, *order], order, strict=False):
        sheet = sheets[at]
        if (
            before is not None
            and sheet.layout == sheets[before].layout
            and sheet.time_cells.equals(sheets[before].time_cells)
        ):
            found[at] = found[before]
            continue
        with naming(sheet.source):
            try:
                found[at] = sheet.stamps(time_zone, date_order)
            except InputError:
                shown = (
                    None if date_order or before is None else _shown_order(sheets[order[0]], found[order[0]], time_zone)
                )
                if shown is None:
                    raise
                found[at] = sheet.stamps(time_zone, shown)
    return [found[at] for at in range(len(sheets))]


def _shown_order(sheet: Sheet, stamps: Stamps, time_zone: str | None) -> str | None:
    orders = []
    for order in ("dmy", "mdy"):
        try:
            orders += [order] * np.array_equal(sheet.stamps(time_zone, order).clock_ns, stamps.clock_ns)
        except InputError:
            continue
    return orders[0] if len(orders) == 1 else None


def _in_rows(readings: int, sheet: Sheet, places: Any) -> int:
    """A repeated row repeats a reading in each of its columns."""
    series = sheet.batches[0].series[:, 0]
    return -(-readings // (len(sheet.layout.across) or max(1, int((places[series] >= 0).sum()))))


def _clock_changes(grid: Grid, filled: Filled, stamps: list[Stamps], time_zone: str | None) -> tuple[int, Any, Any]:
    """The number of daylight-saving days, and which slots they skip and repeat."""
    hour = grid.per_day // 24
    present, repeats = (each.reshape(grid.days, grid.per_day) for each in (filled.present, filled.repeats))
    skipped, doubled = np.zeros((2, grid.days, grid.per_day), bool)
    stated, count = frozenset().union(*(each.changed_days for each in stamps)), 0
    for day in range(grid.days if hour else 0):
        when = date(1970, 1, 1) + timedelta(grid.first_day + day)
        known = grid.first_day + day in stated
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
