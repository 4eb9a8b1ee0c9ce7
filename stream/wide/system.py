"""The system's frequency: three series, the quartiles over a sample of the buses, and how far it has just moved.

A move counts only as far as the nearer quartile has moved. So neither one PMU nor one area that swings against
another can look like one.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.areas.scores import even_sample
from phasorwatch.stream.arrays import Bools, Floats, Ints, bare_kernel
from phasorwatch.stream.robust import SAMPLE, median_of_three, rank, ranks
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.wide.ticks import Ticks

LOW, MEDIAN, HIGH = range(3)
KEPT_S, _BEFORE_S = 8, 3  # the level before is the median of the oldest three of the last eight seconds
_NOISE_FACTOR, _JITTER_FACTOR, _NOISE_MEMORY_S = 6.0, 4.0, 600
_MEAN_SQUARE, _SECONDS = range(2)


class SystemFrequency:
    def __init__(self, measuring: Ints, ticks_per_s: float, settings: Settings) -> None:
        self._sample, self._before = measuring[even_sample(measuring, SAMPLE)], max(1, round(_BEFORE_S * ticks_per_s))
        self._limits = (settings.frequency_change_hz, settings.frequency_band_hz)
        self.last_two = np.full((2, len(self._sample)), np.nan, np.float32)
        self.recent = np.full((round(KEPT_S * ticks_per_s), HIGH + 1), np.nan, np.float32)
        """ticks × quartiles, in Hz off nominal. A median of three makes them one tick late."""
        self.noise = np.zeros(2)
        self._scratch = np.empty((3, max(SAMPLE, len(self.recent))), np.float32)

    def add(self, ticks: Ticks, apart: Bools, learn: bool) -> tuple[float, float, bool]:
        """The level before, the least change that is no noise, and whether a new tick is beyond that or the band."""
        return _add(
            ticks.motion, ticks.channel, ticks.nominal, self._sample, apart, self.last_two, self.recent, self._before,
            *self._limits, self.noise, learn, self._scratch,
        )  # fmt: skip


def beyond(quartiles: Floats, level: float) -> Floats:
    """For each tick, how far the nearer quartile is above the level or below it; 0 if they straddle it."""
    return np.asarray(np.maximum(quartiles[:, LOW] - level, 0) + np.minimum(quartiles[:, HIGH] - level, 0))


@bare_kernel
def _add(
    motion: Floats, channel: Floats, nominal: float, sample: Ints, apart: Bools, last_two: Floats, recent: Floats,
    before_ticks: int, change_hz: float, band_hz: float, noise: Floats, learn: bool, scratch: Floats,
) -> tuple[float, float, bool]:  # fmt: skip
    past, known = len(recent) - len(motion), 0
    row, levels, steps = scratch[0, : len(sample)], scratch[1], scratch[2]
    for t in range(past):
        for quartile in range(HIGH + 1):
            recent[t, quartile] = recent[t + len(motion), quartile]
        levels[known], steps[known] = recent[t, MEDIAN], abs(recent[t, MEDIAN] - levels[known - 1]) if known else np.nan
        known += levels[known] == levels[known]
    before, jitter = rank(levels[: min(before_ticks, (known + 1) // 2)], 0.5), rank(steps[:known], 0.75)
    least = max(
        change_hz, _NOISE_FACTOR * noise[_MEAN_SQUARE] ** 0.5, _JITTER_FACTOR * float(jitter) if known > 1 else 0.0
    )

    stirred, squares, count = False, 0.0, 0
    for t in range(len(motion)):
        for s, bus in enumerate(sample):
            hz = channel[t, bus] - f32(nominal) if channel[t, bus] == channel[t, bus] else motion[t, bus]
            row[s] = np.nan if apart[bus] else median_of_three(last_two[0, s], last_two[1, s], hz)
            last_two[0, s], last_two[1, s] = last_two[1, s], hz
        # Of two buses the quartiles are the lower and the higher, and of three the middle one.
        low, median, high = ranks(row, 0.251, 0.5, 0.749)
        recent[past + t, LOW], recent[past + t, MEDIAN], recent[past + t, HIGH] = low, median, high
        moved = max(low - before, before - high)
        stirred = bool(stirred or moved > least or low > band_hz or high < -band_hz)
        if moved == moved:
            squares, count = squares + min(max(float(moved), 0.0), least / 2) ** 2, count + 1
    if learn and count:
        noise[_SECONDS] = min(noise[_SECONDS] + 1, _NOISE_MEMORY_S)
        noise[_MEAN_SQUARE] += (squares / count - noise[_MEAN_SQUARE]) / max(noise[_SECONDS], 2 * KEPT_S)
    return float(before), least, stirred
