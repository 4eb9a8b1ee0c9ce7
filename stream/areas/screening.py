"""Keeps what is not ambient motion out of the clustering: a switching, or one PMU's wild angle."""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, bare_kernel
from phasorwatch.stream.robust import SAMPLE, rank

_FIRST = 5  # observations whose median gives each bus its first scale
_OUTLIER = 8.0  # times the bus's own RMS
_MEMORY = 100
_MOST_OUTLIERS = 0.2  # of the buses; more is something that happened to the grid
_LEAST_MOTION = 1e-4  # degrees: below this is the rounding of float32 angles


class Screen:
    def __init__(self, buses: int) -> None:
        self.first: list[Floats] = []
        self.mean_square = np.zeros(buses, np.float32)
        self.count = np.zeros(buses, np.float32)
        self._sample = np.empty(SAMPLE, np.float32)

    def admit(self, observation: Floats) -> list[Floats]:
        """The observations that may be learned now, with NaN for outliers. The first few are held back.
        This one is changed in place."""
        if not _centre(observation, self._sample):
            return []
        if self.count.any():
            return self._without_outliers(observation)
        self.first.append(observation)
        if len(self.first) < _FIRST:
            return []
        squares = np.sort(np.square(self.first), axis=0)  # NaN last
        middle = (~np.isnan(squares)).sum(axis=0) // 2
        # A median of a few squares is about half their mean, and can be far less: err on the wide side.
        self.mean_square[:] = 4 * np.nan_to_num(squares[middle, np.arange(len(middle))])
        self.count[:] = _FIRST * (self.mean_square > 0)
        held, self.first = self.first, []
        return [clean for each in held for clean in self._without_outliers(each)]

    def _without_outliers(self, observation: Floats) -> list[Floats]:
        present, outliers = _mask_outliers(observation, self.mean_square, self.count)
        return [observation] if outliers <= max(1, _MOST_OUTLIERS * present) and present - outliers >= 3 else []


@bare_kernel
def _centre(observation: Floats, sample: Floats) -> bool:
    """Takes away the median of an even sample of the buses. False unless three are known and they differ."""
    known = 0
    for i in range(len(observation)):
        known += observation[i] == observation[i]
    found, every = 0, known // len(sample) + 1
    for first in range(every):  # the second round makes up for those that are missing
        for i in range(first, len(observation) if found < len(sample) // 2 else 0, every):
            if observation[i] == observation[i] and found < len(sample):
                sample[found], found = observation[i], found + 1
    middle, moving = rank(sample[:found], 0.5), False
    for i in range(len(observation)):
        observation[i] -= middle
        moving |= abs(observation[i]) > f32(_LEAST_MOTION / 2)
    return known >= 3 and moving


@bare_kernel
def _mask_outliers(observation: Floats, mean_square: Floats, count: Floats) -> tuple[int, int]:
    typical, present, outliers = f32(0), f32(0), f32(0)
    for i in range(len(observation)):
        typical += mean_square[i]
    typical /= f32(len(observation))
    for i in range(len(observation)):
        square = observation[i] * observation[i]
        # A bus near the grid's centre hardly moves, so a limit of its own alone would be too tight.
        limit = f32(_OUTLIER**2) * (mean_square[i] + typical / f32(4))
        count[i] = min(count[i] + f32(square == square), f32(_MEMORY))
        # Clipped, so that a lasting change is admitted within a few observations and a lone one is not.
        change = (min(square, limit / f32(4)) - mean_square[i]) / count[i]
        mean_square[i] += change if square == square else f32(0)
        observation[i] += f32(np.nan) if square > limit else f32(0)
        present, outliers = present + f32(square == square), outliers + f32(square > limit)
    return int(present), int(outliers)
