"""Puts readings on one regular grid of whole days, by their stamps and never by their order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from phasorwatch.producers.files.times import NO_TIME
from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.sheets import DOUBLE_PRECISION_READINGS, MAX_READINGS, Sheet
from phasorwatch.studies.meters.stamps import DAY_NS, Stamps

_MINUTE_NS = 60 * NS_PER_S
_STEPS_NS = np.array([seconds for seconds in range(1, 86_401) if 86_400 % seconds == 0]) * NS_PER_S
_STRAY_GAP_NS, _MOST_STRAY = 3 * 365 * DAY_NS, 0.01  # a reset clock gives a few rows of 1970 or 2000
_STEP_SAMPLE = 2000


@dataclass(frozen=True)
class Grid:
    first_day: int
    """Since 1970."""
    days: int
    step_ns: int
    slots: list[Ints]
    """For each sheet, its stamps' places on the grid, or -1."""
    notes: list[str]

    @property
    def per_day(self) -> int:
        return DAY_NS // self.step_ns


@dataclass(frozen=True)
class Filled:
    values: Floats
    """series × slots."""
    present: Ints
    """For each slot, the series that have a reading."""
    repeats: Ints
    """For each slot, the readings beyond a series' first."""
    conflicts: Ints
    """The slot of each cell whose repeated readings differ."""
    untimed: int


def lay_out(sheets: list[Sheet], stamps: list[Stamps]) -> Grid:
    times = [each.clock_ns for each in stamps]
    steps = [_step_ns(sheet, clock_ns) for sheet, clock_ns in zip(sheets, times, strict=True)]
    if not any(steps):
        raise InputError("too little data: every series has only one time stamp")
    step_ns, notes = max(steps), []
    if len(set(steps) - {0}) > 1:
        notes.append(
            f"the files' intervals differ; shorter ones count as repeats, averaged over {step_ns // NS_PER_S:,} s"
        )
    steps = [step or step_ns for step in steps]
    # Meters' clocks are seconds off.
    times = [
        np.where(each == NO_TIME, NO_TIME, (each + _MINUTE_NS // 2) // _MINUTE_NS * _MINUTE_NS)
        if step >= 5 * _MINUTE_NS
        else each
        for each, step in zip(times, steps, strict=True)
    ]
    first_ns, last_ns = _span_ns(times)
    # Stamps that run from one interval past midnight up to midnight close their intervals.
    closing = first_ns % DAY_NS == min(steps) and last_ns % DAY_NS == 0
    ends = [
        step < DAY_NS and (closing if each.mark_ends is None else each.mark_ends)
        for each, step in zip(stamps, steps, strict=True)
    ]
    if any(ends):
        notes.append("stamps mark the ends of their intervals; readings are labelled by the starts")
    slots = []
    for clock_ns, step, at_end in zip(times, steps, ends, strict=True):
        timed = (clock_ns >= first_ns) & (clock_ns <= last_ns)
        phase_ns = _commonest(clock_ns[timed][:_STEP_SAMPLE] % step) if timed.any() else 0
        # A stamp that is a little early still belongs to its interval. A date is never moved.
        own = (
            clock_ns // step
            if step == DAY_NS
            else (clock_ns - phase_ns + step // 4) // step - (at_end and not phase_ns)
        )
        slots.append((own * step // step_ns, timed))
    per_day = DAY_NS // step_ns
    first_day = min(int(each[timed].min()) for each, timed in slots if timed.any()) // per_day
    last_day = max(int(each[timed].max()) for each, timed in slots if timed.any()) // per_day
    places = [np.where(timed, each - first_day * per_day, -1) for each, timed in slots]
    return Grid(first_day, last_day - first_day + 1, step_ns, places, notes)


def fill(grid: Grid, sheets: list[Sheet], rows: list[Ints], series: int) -> Filled:
    """rows gives each sheet's series their places, or -1. Repeated readings that differ are averaged."""
    width = grid.days * grid.per_day
    if series * width > MAX_READINGS:
        raise InputError(
            f"{series:,} series of {width:,} intervals are more than the limit of {MAX_READINGS:,} readings"
        )
    single = series * width > DOUBLE_PRECISION_READINGS or any(
        sheet.batches[0].values.dtype == np.float32 for sheet in sheets
    )
    values = np.full((series, width), np.nan, np.float32 if single else np.float64)
    cells, written, untimed = values.reshape(-1), np.zeros(width, np.int64), 0

    def located() -> Iterator[tuple[Ints, Ints, Floats, Bools]]:
        """For each batch: its rows and slots, its readings, and which of them are wanted."""
        for sheet, slots, places in zip(sheets, grid.slots, rows, strict=True):
            takes_all = places.min() >= 0
            for batch in sheet.batches:
                row, kept = places[batch.series], np.isfinite(batch.values)
                yield (
                    row,
                    slots[batch.stamps],
                    batch.values.astype(values.dtype, copy=False),
                    kept if takes_all else kept & (row >= 0),
                )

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
    present = series - np.isnan(values).sum(axis=0, dtype=np.int32)
    conflicts: Ints = np.empty(0, np.int64)
    if (written > present).any():
        # One of a cell's readings is on the grid by now. Where another differs, the cell is cleared and averaged.
        changed = np.unique(np.concatenate([at[cells[at] != readings] for at, readings in scattered()]))
        cells[changed], sums, numbers = np.nan, np.zeros(len(changed)), np.zeros(len(changed))
        for at, readings in scattered() if len(changed) else ():
            cleared = np.isnan(cells[at])
            which = np.searchsorted(changed, at[cleared])
            np.add.at(sums, which, readings[cleared])
            np.add.at(numbers, which, 1)
        cells[changed], conflicts = sums / numbers, changed % width
    return Filled(values, present, written - present, conflicts, untimed)


def _is_run(places: Ints) -> bool:
    return bool(places[0] >= 0 and (np.diff(places) == 1).all())


def _step_ns(sheet: Sheet, clock_ns: Ints) -> int:
    """The commonest time between one series' readings; 0 if there is only one."""
    if sheet.layout.keys and not sheet.layout.across:  # two meters' clocks need not agree
        batch = sheet.batches[0]
        own = clock_ns[batch.stamps[0, batch.series[0] == np.bincount(batch.series[0]).argmax()]]
        clock_ns = own if len(np.unique(own)) > 10 else clock_ns
    gaps_ns = np.diff(_distinct(clock_ns))
    if not len(gaps_ns):
        return 0
    gaps_ns = gaps_ns[:: len(gaps_ns) // _STEP_SAMPLE + 1]
    if np.median(gaps_ns) < NS_PER_S / 2:
        raise InputError(
            f"{sheet.source}: its rows are under a second apart; meter readings are a second to a day apart"
        )
    if gaps_ns.min() > 1.5 * DAY_NS:
        raise InputError(
            f"{sheet.source}: its rows are {gaps_ns.min() / DAY_NS:.0f} days apart or more; the limit is one day"
        )
    unit_ns = _MINUTE_NS if np.median(gaps_ns) > 4 * _MINUTE_NS else NS_PER_S
    gap_ns = _commonest(np.maximum((gaps_ns + unit_ns // 2) // unit_ns, 1)) * unit_ns
    return int(_STEPS_NS[np.abs(_STEPS_NS - gap_ns).argmin()])


def _span_ns(times: list[Ints]) -> tuple[int, int]:
    """The first and last stamps, but for a few that lie years from the rest."""
    every = _distinct(
        np.concatenate([each for at, each in enumerate(times) if not at or not np.array_equal(each, times[at - 1])])
    )
    breaks = np.flatnonzero(np.diff(every) > _STRAY_GAP_NS) + 1
    few = max(1, _MOST_STRAY * len(every))
    first = max(breaks[breaks <= few], default=0)
    last = min(breaks[(breaks >= len(every) - few) & (breaks > first)], default=len(every))
    return int(every[first]), int(every[last - 1])


def _distinct(clock_ns: Ints) -> Ints:
    """In order. Sorting is far quicker than numpy.unique's hashing, since stamps are nearly in order already."""
    ordered = np.sort(clock_ns, kind="stable")
    return np.asarray(ordered[np.diff(ordered, prepend=NO_TIME) != 0])


def _commonest(numbers: Ints) -> int:
    distinct, counts = np.unique(numbers, return_counts=True)
    return int(distinct[counts.argmax()])
