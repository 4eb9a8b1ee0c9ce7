"""How each bus has slipped against the rest of the grid in the last four half-seconds, and what is usual for it."""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.areas.scores import even_sample
from phasorwatch.stream.arrays import Bools, Floats, Ints, bare_kernel, step
from phasorwatch.stream.robust import SAMPLE, rank

HALVES = 4
_LONGEST_PAUSE_S = 3
_NOISE_FACTOR, _NOISE_MEMORY_S = 3.5, 600  # of one half-second's spread, so seven times that of their mean
_WAVE_S = 0.8  # while the frequency falls, one end of a grid may be this far ahead of its middle
_PAUSE_S, _SECONDS = range(2)


class Slips:
    def __init__(self, buses: int, measuring: Ints) -> None:
        self._sample = measuring[even_sample(measuring, SAMPLE)]
        self.halves = np.full((HALVES, buses), np.nan, np.float32)
        self.centres = np.full(HALVES, np.nan, np.float32)
        self.mean_square = np.zeros(buses, np.float32)
        self.least = np.zeros(buses, np.float32)
        """The slip that would be unusual for each bus."""
        self.clock = np.zeros(2, np.int64)
        self._scratch = np.empty((2, buses), np.float32)

    @property
    def relative(self) -> Floats:
        """halves × buses, in Hz."""
        return self.halves - self.centres[:, None]

    def add(self, motion: Floats, apart: Bools, least_hz: float, learn: bool) -> int:
        """How many buses that are not yet apart have slipped one way all the time; -1 if nothing new came."""
        return _add(
            motion, self._sample, apart, least_hz, learn, self.halves, self.centres, self.mean_square, self.least,
            self.clock, self._scratch,
        )  # fmt: skip


@bare_kernel
def _add(
    motion: Floats, sample: Ints, apart: Bools, least_hz: float, learn: bool, halves: Floats, centres: Floats,
    mean_square: Floats, least: Floats, clock: Ints, scratch: Floats,
) -> int:  # fmt: skip
    middle = len(motion) // 2
    news = _push(motion[:middle], halves, scratch) + _push(motion[middle:], halves, scratch)
    clock[_PAUSE_S] = 0 if news else min(clock[_PAUSE_S] + 1, _LONGEST_PAUSE_S)
    for half in range(HALVES * (clock[_PAUSE_S] == _LONGEST_PAUSE_S)):
        for i in range(len(least)):
            halves[half, i] = np.nan
    if not news:
        return -1
    spread = _centre(
        halves, sample, apart, f32(least_hz), scratch[0, : len(sample)], scratch[1, : len(sample)], centres
    )
    floor = f32(max(least_hz, _WAVE_S * float(spread) / ((HALVES - 1) / 2)))
    clock[_SECONDS] = min(clock[_SECONDS] + learn, _NOISE_MEMORY_S)
    gain, slipping = f32(learn / max(clock[_SECONDS], 10)), f32(0)
    for i in range(len(least)):
        limit = least[i] = max(floor, f32(_NOISE_FACTOR) * np.sqrt(mean_square[i]))
        ahead = behind = known = slip = f32(0)
        for half in range(HALVES):
            slip = halves[half, i] - centres[half]
            ahead, behind = ahead + f32(slip + slip > limit), behind + f32(slip + slip < -limit)
            known += f32(slip == slip)
        slipping += f32((max(ahead, behind) == known) & (known >= f32(HALVES - 1)) & (not apart[i]))
        mean_square[i] += gain * (min(slip * slip, limit * limit) - mean_square[i]) if slip == slip else f32(0)
    return int(slipping)


@step
def _push(ticks: Floats, halves: Floats, scratch: Floats) -> int:
    """A half-second in which nothing came is passed over, so that a short outage costs only its own length."""
    buses, total, count, known = halves.shape[1], scratch[0], scratch[1], f32(0)
    for i in range(buses):
        total[i], count[i] = 0, 0
    for t in range(len(ticks)):
        for i in range(buses):
            present = f32(ticks[t, i] == ticks[t, i])
            total[i] += ticks[t, i] if present > 0 else f32(0)
            count[i] += present
            known += present
    if known == 0:
        return 0
    for half in range(HALVES - 1):
        for i in range(buses):
            halves[half, i] = halves[half + 1, i]
    for i in range(buses):
        halves[HALVES - 1, i] = total[i] / count[i]
    return 1


@step
def _centre(
    halves: Floats, sample: Ints, apart: Bools, least: f32, levels: Floats, row: Floats, centres: Floats
) -> f32:
    """The rest is whichever group holds the middle bus, the same in all four even if the grid is cut in half.
    Returns how far its frequency has ranged."""
    for s, bus in enumerate(sample):
        total, count = f32(0), f32(0)
        for half in range(HALVES):
            if halves[half, bus] == halves[half, bus] and not apart[bus]:
                total, count = total + halves[half, bus], count + f32(1)
        levels[s] = total / count
    middle, low, high = rank(levels, 0.5), f32(np.inf), f32(-np.inf)
    for half in range(HALVES):
        for s, bus in enumerate(sample):
            row[s] = halves[half, bus] if abs(levels[s] - middle) <= least / 2 else np.nan
        centre = centres[half] = rank(row, 0.5)
        low, high = centre if centre < low else low, centre if centre > high else high
    return f32(max(high - low, f32(0)))
