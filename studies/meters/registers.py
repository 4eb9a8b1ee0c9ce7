"""Series that hold a register's running total, and not the use in each interval.

Shape alone cannot tell: installed capacity only rises too, and a store of energy is the sum of its flows. So the name
and the shape are weighed together, once, on reading. What they do not settle is left as it is, and named.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.text import listing
from phasorwatch.studies.meters.quantities import Nature, nature

HOW_TO_SETTLE = "give --readings-are totals or energy, or put 'register' or 'interval' in its name"

_LEAST_RISES, _LEAST_ENERGY_RISES = 24, 10  # or chance could explain them; a name of energy needs less proof
_RARE_FALLS = 0.002  # of the rises: a rollover, or a new meter
_FEW_FALLS = 0.05  # a reset each day, where a load falls about as often as it rises
_UNEVEN = 0.05  # of the mean step: use differs more than this within a day, and an interpolated trend less
# In swings, the mean change over half a day. Loads and weather stray about one from their mean, and a few from zero.
_WANDERS, _ALOOF = 3.0, 50.0
_NIGHT_H, _ONE_WAY = (22, 4), 0.99  # no roof exports in these hours
_JUMP, _JUMP_RANK = 20, 6  # a step of so many times the sixth largest is a new meter or an error code
_ROUNDING = 1e-12  # of a total: one that was computed may fall by its last digit
_GLANCE, _LEAST_GLANCE = 64, 16  # readings of each series


class Total(IntEnum):
    """Where a series' stretches differ, the highest counts."""

    NO = 0
    PERHAPS = 1
    RISING = 2
    NET = 3
    """It falls while the site exports."""


def find_totals(values: Floats, per_day: int, titles: Sequence[str], readings_are: str | None) -> Ints:
    """A Total for each row of series × whole days' intervals. titles are those of their columns."""
    found = np.full(len(values), Total.NO, np.int64)
    for row in np.flatnonzero(_worth_a_look(values, per_day) | (readings_are == "totals")).tolist():
        named = nature(titles[row])
        total = _judged(values[row], per_day, named)
        if readings_are == "totals" and total != Total.RISING and (total or named != "level"):
            total = Total.NET
        found[row] = Total.NO if readings_are and total == Total.PERHAPS else total
    return found


def use_of(totals: Floats, kinds: Ints | int, at_ends: bool) -> Floats:
    """What each interval adds, along the last axis. A dropout to zero, a reset and a new meter's jump are missing.

    kinds has each row's Total. at_ends: the totals were read as their intervals ended.

    >>> use_of(np.array([96.0, 97, 0, 98, 99, 1, 3]), Total.RISING, at_ends=False).tolist()
    [1.0, nan, nan, 1.0, nan, 2.0, nan]
    """
    rows = np.atleast_2d(totals)
    use = np.full_like(rows, np.nan)
    steps = np.subtract(rows[:, 1:], rows[:, :-1], out=use[:, 1:] if at_ends else use[:, :-1])
    for row in np.flatnonzero((rows[:, 1:] == 0).any(axis=1)):
        steps[row] = np.diff(_without_dropouts(rows[row]))
    least = np.where(np.reshape(kinds, -1) == Total.RISING, -_ROUNDING * np.abs(np.fmax.reduce(rows, axis=1)), -np.inf)
    use[use < least.astype(use.dtype)[:, None]] = np.nan
    sizes = np.abs(use)
    large = sizes > np.fmax.reduce(sizes, axis=1, keepdims=True) / _JUMP
    for row in np.flatnonzero(large.sum(axis=1, dtype=np.int32) < _JUMP_RANK):
        if len(moves := sizes[row, sizes[row] > 0]) > _JUMP_RANK:
            use[row, sizes[row] > _JUMP * np.partition(moves, -_JUMP_RANK)[-_JUMP_RANK]] = np.nan
    return use.reshape(totals.shape)


def notes_on(names: Sequence[str], totals: Ints) -> list[str]:
    """What was done with each series that is, or may be, a running total."""
    remarks = {
        Total.RISING: "running totals were turned into use in each interval: {}",
        Total.NET: "net running totals were turned into use in each interval, with export negative: {}",
        Total.PERHAPS: "taken as it is, though it may be a meter's running total: {}; to settle it, " + HOW_TO_SETTLE,
    }
    return [
        remark.format(listing([names[row] for row in np.flatnonzero(totals == total).tolist()]))
        for total, remark in remarks.items()
        if total in totals
    ]


def _worth_a_look(values: Floats, per_day: int) -> Bools:
    """For each row. A few readings of each rule out nearly all loads, with room for the error of so small a sample."""
    lag = max(1, per_day // 2)
    if values.shape[1] <= lag:
        return np.zeros(len(values), bool)
    # Multiples of the golden ratio fall evenly on all times of day, whatever the length.
    at = np.unique((np.arange(_GLANCE) * 0.618034 % 1 * (values.shape[1] - lag)).astype(int))
    now, following, later = (values.take(at + ahead, axis=1) for ahead in (0, 1, lag))
    rises, falls = (following > now).sum(axis=1), (following < now).sum(axis=1)
    spread, level = _in_swings(now, later)
    nights = values.reshape(len(values), -1, per_day)[:, :_LEAST_GLANCE]
    dusk, dawn = (hour * per_day // 24 for hour in _NIGHT_H)
    marks = np.diff([nights[:, :-1, dusk], nights[:, 1:, 0], nights[:, 1:, dawn]], axis=0)
    return np.asarray(
        (4 * falls <= rises)
        | (np.isfinite(later - now).sum(axis=1) < _LEAST_GLANCE)
        | (2 * spread >= _WANDERS)
        | (2 * level >= _ALOOF)
        | (10 * (marks < 0).sum(axis=(0, 2)) < (marks > 0).sum(axis=(0, 2)))
    )


def _judged(series: Floats, per_day: int, named: Nature) -> Total:
    read = series[np.abs(series) > 0]  # a zero may be a dropout
    steps = np.diff(read)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < -_ROUNDING * np.abs(read[1:]))
    is_energy = named in ("energy", "register")
    if max(rises, falls) < (_LEAST_ENERGY_RISES if is_energy else _LEAST_RISES):
        return Total.NO
    if falls <= _RARE_FALLS * rises:
        if is_energy or (named != "level" and _steps_like_use(series, per_day)):
            return Total.RISING
        return Total.PERHAPS if named != "level" or _steps_like_use(series, per_day) else Total.NO
    if named in ("level", "store"):
        return Total.NO
    if is_energy and falls < _FEW_FALLS * (rises + falls) and _steps_like_use(series, per_day):
        resets = np.count_nonzero((steps < 0) & (np.abs(read[1:]) < read[:-1] / 2))
        return Total.RISING if 2 * resets >= falls else Total.NET
    return _judged_as_net(series, per_day, named)


def _judged_as_net(series: Floats, per_day: int, named: Nature) -> Total:
    """A net register strays far from where it was, or from zero, and rises all through each night."""
    lag = max(1, per_day // 2)
    use = use_of(series, Total.NET, at_ends=False)
    mended = np.where(np.isnan(use), np.nan, series)  # a dropout or an error code is no swing
    spread, level = _in_swings(mended[:-lag], mended[lag:])
    wanders, is_aloof = spread >= _WANDERS, level >= _ALOOF
    rises_at_night = _rises_at_night(use.reshape(-1, per_day))
    if named == "register":
        return Total.NET if wanders or is_aloof or rises_at_night else Total.NO
    if rises_at_night and (wanders or (is_aloof and named == "energy")):
        return Total.NET
    # Noise changes as much in one interval as in half a day. A sum of flows changes more, the longer it runs.
    is_sum = _mean(np.abs(mended[lag:] - mended[:-lag])) >= np.sqrt(lag) * _mean(np.abs(use))
    if named == "energy":
        is_far = wanders or is_aloof if per_day > 1 else wanders and is_aloof
        return Total.PERHAPS if rises_at_night or (is_far and is_sum) else Total.NO
    return Total.PERHAPS if is_aloof and is_sum and (wanders or rises_at_night) else Total.NO


def _rises_at_night(use: Floats) -> bool:
    """use is days × intervals. Both sides of midnight count, since a summer's sun rises before the night ends."""
    dusk, dawn = (hour * use.shape[1] // 24 for hour in _NIGHT_H)
    sides = (use[:, dusk:], use[:, :dawn])
    rises, falls = (sum(np.count_nonzero(sign * side > 0) for side in sides) for sign in (1, -1))
    is_nightly = all(4 * (side > 0).any(axis=1).sum() > np.isfinite(side).any(axis=1).sum() for side in sides)
    return bool(is_nightly and rises >= max(_LEAST_ENERGY_RISES, _ONE_WAY * (rises + falls)))


def _steps_like_use(series: Floats, per_day: int) -> bool:
    """Uneven, and several in a day. Capacity and prices are raised now and then, or interpolated."""
    steps = np.diff(series, append=series[-1])
    steps[steps < 0] = np.nan
    moves = (steps > 0).reshape(-1, per_day).sum(axis=1)
    is_frequent = moves.sum() >= (2 * np.count_nonzero(moves) if per_day > 2 else np.isfinite(steps).sum() / 2)
    lag = max(1, per_day // 4)
    return bool(is_frequent and _mean(np.abs(steps[lag:] - steps[:-lag])) > _UNEVEN * _mean(steps))


def _in_swings(now: Floats, later: Floats) -> tuple[Floats, Floats]:
    """Along the last axis: the mean distance from the mean, and from zero, over the mean change from now to later."""
    with np.errstate(divide="ignore", invalid="ignore"):
        swing = _mean(np.abs(later - now))
        return _mean(np.abs(now - _mean(now)[..., None])) / swing, _mean(np.abs(now)) / swing


def _without_dropouts(totals: Floats) -> Floats:
    """Zeros are missing if the register never goes on, or goes on nearer to where it was than to zero."""
    read, zeros = np.flatnonzero(np.abs(totals) > 0), np.flatnonzero(totals == 0)
    if not len(read):
        return totals
    around = np.concatenate([[0], totals[read], totals[read[-1:]]])
    before, after = (around[read.searchsorted(zeros) + side] for side in (0, 1))
    mended = totals.copy()
    mended[zeros[np.abs(after - before) < np.abs(after)]] = np.nan
    return mended


def _mean(values: Floats) -> Floats:
    """Along the last axis, of what is not missing; 0 if all is."""
    known = ~np.isnan(values)
    return np.asarray(np.where(known, values, 0).sum(axis=-1) / np.maximum(known.sum(axis=-1), 1))
