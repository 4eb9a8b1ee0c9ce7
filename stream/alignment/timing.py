"""The time grid behind a source's stamps, which are rounded, jitter, repeat and have gaps."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.block import NS_PER_S, check_rate
from phasorwatch.stream.errors import InputError

_USUAL_RATES = np.array([1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 24, 25, 30, 40, 48, 50, 60, 100, 120, 200, 240, 1000])
_ON_THE_GRID = 0.15  # frames: stamps this near to whole frames are merely rounded
_UNEVEN_MOST_FPS = 240.0
_STRAY_NS = 600 * NS_PER_S


@dataclass(frozen=True)
class Timing:
    rate_fps: float
    dated: bool = True
    phase_ns: int = 0
    """How far the stamps are from whole multiples of the period."""
    uneven: bool = False
    """A simulator's variable step: each row holds until the next."""
    coarse: bool = False
    """Several frames share each stamp."""

    def __post_init__(self) -> None:
        check_rate(self.rate_fps)

    @classmethod
    def of(cls, times_ns: Ints, dated: bool, rate_fps: float | None = None) -> "Timing":
        """From the first stamps of a source, in order. Rows that repeat whole must have been removed."""
        steps = np.diff(times_ns) / NS_PER_S
        if not steps.any() and rate_fps is None:
            raise InputError("all its time stamps are the same, so the rate is unknown; give --rate")
        step = float(np.median(steps[steps > 0])) if steps.any() else np.inf
        if (steps == 0).sum() > max(1, 0.1 * len(steps)):
            return cls(rate_fps or _coarse_rate(steps, step), dated, coarse=True)
        if rate_fps is None:
            single = (steps > 0.4 * step) & (steps < 1.6 * step)
            # With stamps rounded to nearly a frame, a step of two units is still one frame.
            if _is_rounding(step) and (double := np.isclose(steps, 2 * step)).mean() > 0.12 and _regular(double):
                single |= double
            step = float(steps[single].mean()) if single.any() else step
            misfit = np.abs(steps / step - np.rint(steps / step))
            if not dated and not _is_rounding(steps[steps > 0].min()) and (misfit > 0.2).mean() > 0.05:
                return cls(min(_UNEVEN_MOST_FPS, float(f"{1 / step:.3g}")), dated, uneven=True)
            rate_fps = _fit_rate(steps, step)
        period_ns = NS_PER_S / rate_fps
        whole_ns = NS_PER_S * max(1, round(1 / rate_fps)) * 1000  # keeps the floats small
        turns = (times_ns - times_ns[0] // whole_ns * whole_ns) / period_ns
        phase = float(np.angle(np.exp(2j * np.pi * turns).mean())) / (2 * np.pi)
        if abs(phase) < _ON_THE_GRID and (whole_ns / period_ns) % 1 < 1e-6:
            return cls(rate_fps, dated)
        anchor_ns = int(times_ns[0] // whole_ns * whole_ns) + round((np.rint(turns[0] - phase) + phase) * period_ns)
        return cls(rate_fps, dated, anchor_ns)


class Spreader:
    """Gives each row a time of its own where stamps are coarser than frames: rows follow one another by one
    period, and jump ahead only when a stamp says so."""

    def __init__(self, rate_fps: float) -> None:
        self._period_ns = NS_PER_S / rate_fps
        self._origin_ns: int | None = None
        self._next = 0

    def spread(self, times_ns: Ints) -> Ints:
        first = self._origin_ns is None
        self._origin_ns = int(times_ns[0]) // NS_PER_S * NS_PER_S if self._origin_ns is None else self._origin_ns
        rows = np.arange(len(times_ns))
        earliest = np.floor((times_ns - self._origin_ns) / self._period_ns + 1e-3).astype(np.int64) - rows
        if first:  # the file may begin part of the way through its first stamp
            second_stamp = int(np.searchsorted(times_ns, times_ns[0], side="right"))
            near = earliest[: second_stamp + 12]
            self._next = int(near[near <= near[0] + 1 / self._period_ns * 60 * NS_PER_S].max())
        frames = rows + np.maximum(np.maximum.accumulate(earliest), self._next)
        self._next = int(frames[-1]) + 1
        return np.asarray(self._origin_ns + np.rint(frames * self._period_ns).astype(np.int64))


def strays(times_ns: Ints) -> Bools:
    """One or two rows far in time from the rows round them, such as a stamp of zero in a recording of today."""
    if len(times_ns) < 5 or (jumps := np.abs(np.diff(times_ns))).max() < _STRAY_NS:
        return np.zeros(len(times_ns), bool)
    around = np.sort(np.lib.stride_tricks.sliding_window_view(times_ns, 5))[:, 2]
    return np.asarray(np.abs(times_ns - np.pad(around, 2, mode="edge")) > max(_STRAY_NS, 1000 * np.median(jumps)))


def _is_rounding(step_s: float) -> bool:
    return bool(np.isclose(step_s, [1e-3, 1e-2, 1e-1, 1, 60], rtol=1e-3).any())


def _regular(long_steps: Bools) -> bool:
    """Rounding spreads its long steps evenly; lost frames fall at random."""
    apart = np.diff(np.flatnonzero(long_steps))
    return len(apart) > 3 and bool((np.abs(apart - np.median(apart)) <= 1).mean() > 0.95)


def _coarse_rate(steps: Floats, step: float) -> float:
    if not _is_rounding(step):
        raise InputError(
            "its time stamps repeat with different values, as if it held several PMUs: add a column "
            "named pmu that tells them apart, or give --rate if the stamps are merely rounded"
        )
    changes = np.flatnonzero(steps)
    if len(changes) < 2:
        raise InputError("its time stamps are too coarse to show the rate; give --rate")
    rows = np.diff(changes)
    whole = rows[np.abs(rows - np.median(rows)) <= 1]
    estimate = float(whole.mean()) / step
    nearest = float(_USUAL_RATES[np.abs(_USUAL_RATES / estimate - 1).argmin()])
    return nearest if abs(nearest / estimate - 1) < 0.04 else estimate


def _fit_rate(steps: Floats, step: float) -> float:
    """A usual rate if the stamps never drift from it, else the rate that they do keep."""
    short = steps[steps < 20 * step]
    elapsed = np.concatenate([[0], np.cumsum(short)])
    nearest = float(_USUAL_RATES[np.abs(_USUAL_RATES * step - 1).argmin()])
    turns = np.exp(2j * np.pi * elapsed * nearest)
    halves = [half.mean() for half in np.array_split(turns, 2)]
    drift = abs(float(np.angle(halves[0] * np.conj(halves[1])))) / (2 * np.pi)
    if abs(nearest * step - 1) < max(0.02, 0.5 / len(short)) and abs(turns.mean()) > 0.25:
        scatter = float(np.sqrt(-2 * np.log(min(abs(halves[0]), 1.0)))) / (2 * np.pi)
        if drift <= 1e-4 + 0.5 * scatter:
            return nearest
    frames = np.concatenate([[0], np.cumsum(np.rint(short / step))])
    return 1 / float(f"{np.polyfit(frames, elapsed, 1)[0]:.7g}")
