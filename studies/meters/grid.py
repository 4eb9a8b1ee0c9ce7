"""Puts readings on regular grids of whole days, by their stamps and never by their order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from phasorwatch.producers.files.times import NO_TIME
from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.intervals import STRETCH_GAPS, Part
from phasorwatch.studies.meters.sheets import DOUBLE_PRECISION_READINGS, MAX_READINGS
from phasorwatch.studies.meters.stamps import DAY_NS

# A stretch at a shorter interval leaves repeats, and one at a longer leaves evenly spaced gaps: at least so many.
_TELLING = STRETCH_GAPS // 4


@dataclass(frozen=True)
class Grid:
    days: range
    """Since 1970."""
    step_ns: int
    rows: Ints
    """Its series' places among all."""
    values: Floats
    """rows × slots."""
    present: Ints
    """For each slot, the series that have a reading."""
    repeats: Ints
    """For each slot, the readings beyond a series' first."""
    conflicts: Ints
    """The slot of each cell whose repeated readings differ."""
    untimed: int
    uneven: Ints
    """The rows that may have another interval, for a stretch at least."""

    @property
    def per_day(self) -> int:
        return DAY_NS // self.step_ns


def grids_of(parts: list[Part], series: int) -> list[Grid]:
    """One for each interval, from the shortest, over the same days. If there is only one, it has all the series."""
    grids = _by_interval(parts, series)
    if len(uneven := np.concatenate([grid.uneven for grid in grids])):
        pieces = [piece for part in parts for piece in part.split(uneven)]
        if pieces and [each.step_ns for each in pieces] != [each.step_ns for each in parts]:
            return _by_interval(pieces, series)
    return grids


def _by_interval(parts: list[Part], series: int) -> list[Grid]:
    slots = [part.slots() for part in parts]
    ends = [
        int(end(timed)) * part.step_ns // DAY_NS
        for part, each in zip(parts, slots, strict=True)
        if len(timed := each[each != NO_TIME])
        for end in (np.min, np.max)
    ]
    days, grids = range(min(ends, default=0), max(ends, default=0) + 1), []
    for step_ns in sorted({part.step_ns for part in parts}):
        alike = [(part, each) for part, each in zip(parts, slots, strict=True) if part.step_ns == step_ns]
        rows = np.unique(np.concatenate([part.rows[part.rows >= 0] for part, _ in alike]))
        grids.append(_filled(alike, days, step_ns, rows if len(alike) < len(parts) else np.arange(series)))
    return grids


def _filled(parts: list[tuple[Part, Ints]], days: range, step_ns: int, rows: Ints) -> Grid:
    """Each part comes with its slots. Repeated readings that differ are averaged."""
    series, per_day = len(rows), DAY_NS // step_ns
    width = len(days) * per_day
    if series * width > MAX_READINGS:
        raise InputError(
            f"{series:,} series of {width:,} intervals are more than the limit of {MAX_READINGS:,} readings"
        )
    single = series * width > DOUBLE_PRECISION_READINGS or any(
        part.batches[0].values.dtype == np.float32 for part, _ in parts
    )
    values = np.full((series, width), np.nan, np.float32 if single else np.float64)
    cells, written, untimed = values.reshape(-1), np.zeros(width, np.int64), 0

    def located() -> Iterator[tuple[Ints, Ints, Floats, Bools]]:
        """For each batch: its rows and slots, its readings, and which of them are wanted."""
        for part, slots in parts:
            places = np.where(part.rows < 0, -1, rows.searchsorted(part.rows))
            columns, takes_all = np.where(slots == NO_TIME, -1, slots - days[0] * per_day), places.min() >= 0
            for batch in part.batches:
                row, kept = places[batch.series], np.isfinite(batch.values)
                readings = batch.values.astype(values.dtype, copy=False)
                yield row, columns[batch.stamps], readings, kept if takes_all else kept & (row >= 0)

    def scattered() -> Iterator[tuple[Ints, Floats]]:
        for row, slot, readings, kept in located():
            kept &= slot >= 0
            yield np.broadcast_to(row * width + slot, kept.shape)[kept], readings[kept]

    for row, slot, readings, kept in located():
        if slot.min() < 0:
            untimed += int(np.count_nonzero(kept & (slot < 0)))
            kept &= slot >= 0
        if row.shape[1] == len(slot) == 1 and _is_run(row[:, 0]) and _is_run(slot[0]):  # a wide table, in order
            span = slice(slot[0, 0], slot[0, -1] + 1)
            np.copyto(values[row[0, 0] : row[-1, 0] + 1, span], readings, where=kept)
            written[span] += kept.sum(axis=0, dtype=np.int32)
        else:
            cells[np.broadcast_to(row * width + slot, kept.shape)[kept]] = readings[kept]
            written += np.bincount(np.broadcast_to(slot, kept.shape)[kept], minlength=width)
    missing = np.isnan(values)
    present, uneven = series - missing.sum(axis=0, dtype=np.int32), _have_even_gaps(missing)
    conflicts: Ints = np.empty(0, np.int64)
    if (written > present).any():
        # One of a cell's readings is on the grid by now. Where another differs, the cell is cleared and averaged.
        differing, repeats = [], missing.sum(axis=1) - width
        for at, readings in scattered():
            differing.append(at[cells[at] != readings])
            repeats += np.bincount(at // width, minlength=series)
        uneven |= repeats >= _TELLING
        changed = np.unique(np.concatenate(differing))
        cells[changed], sums, numbers = np.nan, np.zeros(len(changed)), np.zeros(len(changed))
        for at, readings in scattered() if len(changed) else ():
            cleared = np.isnan(cells[at])
            which = np.searchsorted(changed, at[cleared])
            np.add.at(sums, which, readings[cleared])
            np.add.at(numbers, which, 1)
        cells[changed], conflicts = sums / numbers, changed % width
    return Grid(days, step_ns, rows, values, present, written - present, conflicts, untimed, rows[uneven])


def _have_even_gaps(missing: Bools) -> Bools:
    """For each row."""
    cells, found = missing.reshape(-1), np.zeros(len(missing), bool)
    starts = np.flatnonzero(cells[1:] > cells[:-1])
    changes = np.cumsum(np.diff(starts, 2) != 0)
    even = np.flatnonzero(changes[_TELLING - 2 :] == changes[: 2 - _TELLING])
    found[starts[even + 2] // missing.shape[1]] = True
    return found


def _is_run(places: Ints) -> bool:
    return bool(places[0] >= 0 and (np.diff(places) == 1).all())
