"""Averages frames into observations and gathers their moments, a stretch at a time, so that memory stays flat."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.topology.moments import Moments
from phasorwatch.studies.topology.screening import Stretch, is_wild

LEAST_OBSERVATIONS = 15  # a bus of five lines and two error variances needs twice as many
LEAST_BUSES = 2
_LEAST_COVERAGE = 0.5  # of a window's frames, and of a bus's windows
_LONGEST_WINDOW_S = 1.0  # loads move within seconds, and the fit gains little from fewer, cleaner observations
_ENOUGH_WINDOWS = 100  # to estimate each bus's error variance within 15%
_LEAST_MEMORY = 0.2  # correlation of one frame's injections with the next's; below it the rows are snapshots
_KEPT_MEMORY = 0.85  # of that, across a window: its mean then keeps 95% of the variance of wandering loads
_MOVING = 2.0  # a constant injection's window means vary as its noise predicts; this is five times their scatter
_MOST_FILLED = 0.2  # of an observation's buses
_FILLING_RIDGES = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)  # of each variance; less as the filled cells improve


@dataclass(frozen=True, eq=False)
class Observations:
    buses: Ints
    """Those with enough data, among the stretch's."""
    moments: Moments
    mean_angle_rad: Floats
    mean_injection_pu: Floats
    steady: Bools
    """Buses whose injection varies no more than its noise."""
    count: int
    offered: int
    """Windows with any data."""
    jumps: int
    """Lasting changes of the angles, as from switching."""


class Gatherer:
    """The first stretch with enough data decides the window and the buses."""

    def __init__(self, rate_fps: float, base_mva: float, window_frames: int | None) -> None:
        self._rate_fps, self._base_mva, self.window_frames = rate_fps, base_mva, window_frames
        self._first: Observations | None = None
        self._moments: Moments | None = None
        self._count = self._jumps = self._offered = self._most_buses = 0
        self._noise_variance: Floats | float = 0.0

    @property
    def started(self) -> bool:
        return self._first is not None

    def add(self, stretch: Stretch) -> None:
        window = self.window_frames or choose_window(stretch.injection_mw, self._rate_fps)
        starts = np.flatnonzero(np.diff((stretch.frames - stretch.frames[0]) // window, prepend=-1))
        angle, injection = (_means(each, starts, window) for each in (stretch.angle_deg, stretch.injection_mw))
        present = np.isfinite(angle[np.isfinite(angle).any(axis=1)])
        if not len(present):
            return
        self._offered += len(present)
        buses = self._first.buses if self._first else np.flatnonzero(present.mean(axis=0) >= _LEAST_COVERAGE)
        self._most_buses = max(self._most_buses, len(buses))
        if len(buses) < LEAST_BUSES:
            return
        angle, injection = _complete(np.radians(angle[:, buses]), injection[:, buses] / self._base_mva)
        pieces = _between_jumps(angle) if window > 1 else [np.arange(len(angle))]
        if not (pieces := [rows for rows in pieces if len(rows) > 1]):
            return
        moments = reduce(add, (Moments.of(angle[rows], injection[rows]) for rows in pieces))
        self._jumps += len(pieces) - 1
        self._moments = self._moments + moments if self._moments else moments
        self._count += sum(map(len, pieces))
        if self._first is None:
            self.window_frames = window
            steps = np.diff(stretch.injection_mw[:, buses], axis=0) / self._base_mva
            if window > 1:
                self._noise_variance = np.nansum(steps**2, axis=0) / (2 * window * np.isfinite(steps).sum(axis=0) + 1)
            means = angle[pieces[0]].mean(axis=0), injection[pieces[0]].mean(axis=0)
            self._first = Observations(buses, moments, *means, np.zeros(len(buses), bool), 0, 0, 0)

    def result(self) -> Observations:
        first, moments = self._first, self._moments
        if self._offered and self._most_buses < LEAST_BUSES:
            raise InputError(f"too few buses: a line needs {LEAST_BUSES} that have data at the same time")
        if first is None or moments is None or self._count < LEAST_OBSERVATIONS:
            shorter = "; give a shorter window" * ((self.window_frames or 1) > 1)
            raise InputError(
                f"too few observations: {self._count} are usable, and at least {LEAST_OBSERVATIONS} are needed{shorter}"
            )
        steady = moments.injections.diagonal() <= _MOVING * self._noise_variance
        means = first.mean_angle_rad, first.mean_injection_pu
        return Observations(first.buses, moments, *means, steady, self._count, self._offered, self._jumps)


def choose_window(injection: Floats, rate_fps: float) -> int:
    """In frames: as long as the injections (frames × buses) keep their values, so that averaging takes only noise."""
    longest = int(min(_LONGEST_WINDOW_S * rate_fps, len(injection) / _ENOUGH_WINDOWS))
    if longest < 2:
        return 1
    good = np.isfinite(injection)
    moved = np.where(good, injection - np.nansum(injection, axis=0) / np.maximum(good.sum(axis=0), 1), 0)
    size = np.linalg.norm(moved, axis=0)
    varying = size > 1e-9 * size.max()
    unit = moved[:, varying] / size[varying]

    def memory(lag: int) -> float:
        return float(np.vdot(unit[lag:], unit[:-lag])) / max(1, unit.shape[1])

    if (first := memory(1)) < _LEAST_MEMORY:
        return 1
    return next((lag - 1 for lag in range(2, longest + 1) if memory(lag) < _KEPT_MEMORY * first), longest)


def _means(values: Floats, starts: Ints, window: int) -> Floats:
    if window == 1:
        return values
    good = np.isfinite(values)
    counts = np.add.reduceat(good, starts, dtype=np.int64)
    sums = np.add.reduceat(np.where(good, values, 0), starts)
    return np.where(counts >= _LEAST_COVERAGE * window, sums / np.maximum(counts, 1), np.nan)


def _between_jumps(angle: Floats) -> list[Ints]:
    """Runs of observations. A line that trips, or a clock that is set, moves angles with no change of injection,
    so each run has its own mean. A jump may fall within the observation on either side of it."""
    if len(angle) < 2:
        return []
    steps = np.diff(angle, axis=0)
    jumped = is_wild(steps - np.median(steps, axis=1, keepdims=True), alike=True).any(axis=1)
    rows = np.flatnonzero(~(np.append(jumped, False) | np.append(False, jumped)))
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)


def _complete(angle: Floats, injection: Floats) -> tuple[Floats, Floats]:
    """The observations that have every bus. Where those are the fewer, small holes in the others are filled."""
    missing = np.isnan(angle).mean(axis=1)
    whole, nearly = missing == 0, missing <= _MOST_FILLED
    if 2 * whole.sum() >= nearly.sum() or np.isnan(angle[nearly]).mean(axis=0).max() > _LEAST_COVERAGE:
        return angle[whole], injection[whole]
    filled = _fill(np.hstack([angle[nearly], injection[nearly]]))
    return filled[:, : angle.shape[1]], filled[:, angle.shape[1] :]


def _fill(values: Floats) -> Floats:
    """Each hole gets its expected value given the rest of its row, under the covariance of all rows."""
    holes, mean, spread = np.isnan(values), np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scaled = np.where(holes, 0, values - mean) / np.where(spread > 0, spread, 1)
    rows = [(row, np.flatnonzero(holes[row])) for row in np.flatnonzero(holes.any(axis=1))]
    for ridge in _FILLING_RIDGES:
        precision = np.linalg.inv(scaled.T @ scaled / len(scaled) + ridge * np.eye(len(mean)))
        pulls = scaled @ precision
        # Without its own row in the covariance, or a hole would only confirm what it was last given.
        room = len(scaled) - np.einsum("ij,ij->i", pulls, scaled)
        for row, at in rows:
            pull = pulls[row, at]
            without = precision[np.ix_(at, at)] + np.outer(pull, pull) / room[row]
            scaled[row, at] -= np.linalg.solve(without, pull * len(scaled) / room[row])
    return np.asarray(mean + scaled * spread)
