"""Keeps what is not ambient motion out of the clustering: a switching, or one PMU's wild angle."""

import numpy as np

from phasorwatch.stream.arrays import Floats, kernel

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

    def admit(self, observation: Floats) -> list[Floats]:
        """The observations that may be learned now, with NaN for outliers. The first few are held back."""
        ranked = np.sort(observation)  # NaN last
        known = int(ranked.searchsorted(np.inf))
        if known < 3 or ranked[known - 1] - ranked[0] < _LEAST_MOTION:
            return []
        observation = observation - ranked[known // 2]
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
        clean = observation.copy()
        present, outliers = _mask_outliers(clean, self.mean_square, self.count)
        return [clean] if outliers <= max(1, _MOST_OUTLIERS * present) and present - outliers >= 3 else []


@kernel
def _mask_outliers(observation: Floats, mean_square: Floats, count: Floats) -> tuple[int, int]:
    typical, present, outliers = 0.0, 0, 0
    for square in mean_square:
        typical += square / len(mean_square)
    for i in range(len(observation)):
        square = observation[i] * observation[i]
        if square == square:
            # A bus near the grid's centre hardly moves, so a limit of its own alone would be too tight.
            limit = _OUTLIER**2 * (mean_square[i] + typical / 4)
            count[i] = min(count[i] + 1, _MEMORY)
            # Clipped, so that a lasting change is admitted within a few observations and a lone one is not.
            mean_square[i] += (min(square, limit / 4) - mean_square[i]) / count[i]
            present += 1
            if square > limit:
                observation[i], outliers = np.nan, outliers + 1
    return present, outliers
