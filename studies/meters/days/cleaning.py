"""From readings with gaps to whole days. A day that cannot be completed is left out and counted, never made up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phasorwatch.stream.arrays import Bools, Floats
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing, printable
from phasorwatch.studies.meters.readings import Readings
from phasorwatch.studies.meters.registers import Total, notes_on, use_of

MOST_DAYS = 7400  # twenty years, whose table of distances takes 220 MB
MOST_READINGS = 25_000_000  # 200 MB, of which the work holds a few copies
_MANY_LEFT_OUT = 0.1  # of the days: enough to tilt the seasons


@dataclass(frozen=True)
class WholeDays:
    values: Floats
    """days × series × per_day."""
    dates: pd.DatetimeIndex
    names: list[str]
    left_out: pd.DatetimeIndex
    counts: dict[str, int]
    notes: list[str]


def whole_days(readings: Readings, fill_hours: float, min_coverage: float) -> WholeDays:
    """Turns running totals into use, bridges short gaps, sets aside series with under min_coverage of the whole days
    that the best has, and keeps the days that are whole in all the others."""
    frame, per_day = readings.frame, readings.per_day
    if frame.size > MOST_READINGS:
        raise InputError(f"{frame.size:,} readings are too many: at most {MOST_READINGS:,}. Choose fewer columns")
    names, dates = np.array([str(name) for name in frame.columns], object), frame.index[::per_day].normalize()
    rows = np.array(frame.to_numpy(float).T, order="C")
    for at in np.flatnonzero(readings.totals >= Total.RISING):
        rows[at] = use_of(rows[at], readings.totals[at], readings.at_ends)
    missing = ~np.isfinite(rows)
    for row, absent in zip(rows, missing, strict=True):
        _bridge(row, absent, int(fill_hours * per_day / 24))
    by_day = rows.reshape(len(rows), -1, per_day)
    whole = np.asarray(np.isfinite(by_day).all(axis=2))
    coverage = whole.sum(axis=1)
    kept = (coverage > 0) & (coverage >= min_coverage * coverage.max(initial=0))
    used = np.asarray(whole[kept].all(axis=0) & kept.any())
    gappiest = names[kept][np.argsort(coverage[kept], kind="stable")].tolist()
    if used.sum() < 2:
        blame = f"; the fewest are in {listing(gappiest, 3)}" if len(gappiest) > 1 else ""
        raise InputError(
            f"too little data: 2 days must be whole in every series, and {used.sum()} of {len(dates):,} are{blame}"
        )
    if used.sum() > MOST_DAYS:
        raise InputError(f"{used.sum():,} days are too many: at most {MOST_DAYS:,}")
    values = by_day[kept][:, used]
    notes = notes_on(names[kept].tolist(), readings.totals[kept])
    if not kept.all():
        notes.append(f"left out for having few whole days: {listing(names[~kept].tolist())}")
    if (~used).mean() > _MANY_LEFT_OUT:
        notes.append(
            f"{(~used).mean():.0%} of the days are left out, so the weights may favour some seasons; "
            f"{printable(gappiest[0])} has the fewest whole days"
        )
    peaks = np.max(rows[kept], axis=1, where=~missing[kept], initial=-np.inf)
    if (lost := peaks > values.max(axis=(1, 2))).any():
        notes.append(f"the highest reading lies on a day that is left out: {listing(names[kept][lost].tolist())}")
    counts = {
        "interpolated_readings": int(missing.reshape(by_day.shape)[kept][:, used].sum()),
        "days_left_out": int((~used).sum()),
        "series_left_out": int((~kept).sum()),
    }
    days_first = np.ascontiguousarray(values.transpose(1, 0, 2))
    return WholeDays(days_first, dates[used], names[kept].tolist(), dates[~used], counts, notes)


def _bridge(row: Floats, absent: Bools, longest: int) -> None:
    """Draws a straight line, in place, across each gap of at most so many readings; at either end, a level one."""
    gaps, known = np.flatnonzero(absent), np.flatnonzero(~absent)
    if len(gaps) and len(known):
        lengths = np.diff(known, prepend=-1, append=len(row)) - 1
        short = gaps[lengths[known.searchsorted(gaps)] <= longest]
        row[short] = np.interp(short, known, row[known])
