"""Brings readings of several intervals to one: energy is added up, and power averaged."""

import math
from collections.abc import Callable

import numpy as np

from phasorwatch.stream.arrays import Ints
from phasorwatch.stream.block import NS_PER_S
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.grid import Grid
from phasorwatch.studies.meters.registers import HOW_TO_SETTLE, Total
from phasorwatch.studies.meters.stamps import DAY_NS, HOUR_NS

_LEAST_COVER = 0.5  # of an interval must have readings, for them to stand for the rest


def merged(
    grids: list[Grid], names: list[str], is_energy: Callable[[int], bool | None], totals: Ints, at_ends: bool
) -> tuple[Grid, list[str]]:
    """On the longest interval, and notes. is_energy tells it of a row, if that is known; totals has each
    row's Total."""
    if len(grids) == 1:
        return grids[0], []
    untimed = sum(grid.untimed for grid in grids)
    # A few daily totals must not cost all other meters the shape of their days.
    covered = np.cumsum([float(grid.present.sum()) * grid.step_ns for grid in grids])
    longest_ns = max(HOUR_NS, grids[covered.searchsorted(covered[-1] / 2)].step_ns)
    notes = [
        f"readings {_spoken(grid.step_ns)} apart were left out, since most are closer: {_named(grid.rows, names)}"
        for grid in grids
        if grid.step_ns > longest_ns
    ]
    grids = [grid for grid in grids if grid.step_ns <= longest_ns]
    step_ns = math.lcm(*(grid.step_ns for grid in grids))
    longest = f"the longest is in {_named(grids[-1].rows, names)}"
    cause = f"intervals of {', '.join(_spoken(grid.step_ns) for grid in grids)} are mixed ({longest})"
    is_total, adds_up = totals >= Total.RISING, np.zeros(len(names), bool)
    for row in sorted({int(row) for grid in grids if grid.step_ns < step_ns for row in grid.rows}):
        if (told := is_energy(row)) is not False and totals[row] == Total.PERHAPS:
            raise InputError(
                f"{cause}, and {listing([names[row]])} may be a meter's running total, which must not be added up; "
                + HOW_TO_SETTLE
            )
        if told is None and not is_total[row]:
            raise InputError(
                f"{cause}, and no unit says whether {listing([names[row]])} is energy, to be added up, or power, to be "
                "averaged; give --readings-are energy, power or totals, or put kWh or kW in the columns' names"
            )
        adds_up[row] = bool(told)
    if len(grids) > 1:
        edges = ", and running totals were read at the edges" * bool(is_total.any())
        notes.append(f"{cause}: over {_spoken(step_ns)}, energy was added up and power averaged{edges}")
    width = len(grids[0].days) * DAY_NS // step_ns
    sums, cover = np.zeros((2, len(names), width), np.result_type(*(grid.values for grid in grids)))
    for grid in grids:
        for row, within in zip(grid.rows, grid.values.reshape(len(grid.rows), width, -1), strict=True):
            parts = within[:, [-1 if at_ends else 0]] if is_total[row] else within
            sums[row] += np.nansum(parts, axis=1) / (1 if adds_up[row] else parts.shape[1])
            cover[row] += np.isfinite(parts).mean(axis=1)
    values = sums / np.where(cover >= _LEAST_COVER, cover, np.nan)
    repeats = np.sum([grid.repeats.reshape(width, -1).sum(axis=1) for grid in grids], axis=0)
    conflicts = np.concatenate([grid.conflicts // (step_ns // grid.step_ns) for grid in grids])
    rows, present = np.arange(len(names)), np.isfinite(values).sum(axis=0)
    return Grid(grids[0].days, step_ns, rows, values, present, repeats, conflicts, untimed, rows[:0]), notes


def _named(rows: Ints, names: list[str]) -> str:
    return listing([names[row] for row in rows], 3)


def _spoken(step_ns: int) -> str:
    seconds = step_ns // NS_PER_S
    return f"{seconds} s" if seconds % 60 else f"{seconds // 60} min" if seconds % 3600 else f"{seconds // 3600} h"
