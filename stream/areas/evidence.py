"""Whether the areas are real: two partitions from disjoint halves of the data, and a test against noise."""

import numpy as np

from phasorwatch.stream.areas import kmeans
from phasorwatch.stream.areas.scores import r_pos
from phasorwatch.stream.areas.sketch import BATCH, Sketch
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.products import dot

_LEAST_AGREEMENT, _LEAST_SIGMAS = 0.25, 4.5


class Halves:
    """Runs of observations go to each half in turn. The first of a run is left out, since it shares a
    window with the last of the run before. Each half has k-means++ starts of its own."""

    def __init__(self, buses: int, memory: float) -> None:
        self.even, self.odd = Sketch(buses, memory / 2), Sketch(buses, memory / 2)
        self.labels: list[Ints] = []

    def clear(self) -> None:
        self.even.clear()
        self.odd.clear()
        self.labels = []

    def add(self, observation: Floats, position: int) -> None:
        if position % BATCH:
            (self.odd if position // BATCH % 2 else self.even).add(observation)

    def points(self, buses: Ints) -> list[Floats]:
        return [half.filled.take(buses, axis=1) for half in (self.even, self.odd)]

    def fit(self, buses: Ints, k: int, seed: int, cold: bool) -> float | None:
        """r_pos between the halves' partitions, or None until both have data."""
        if self.odd.count < BATCH - 1:
            return None
        fitted = []
        for half, points in enumerate(self.points(buses)):
            warm = [labels for labels in self.labels[half : half + 1] if labels.max() + 1 == k]
            fits = [kmeans.warm_fit(points, labels) for labels in warm]
            if cold or not fits:
                fits.append(kmeans.cold_fit(points, k, seed + 1 + half))
            fitted.append(fits[0] if len(fits) == 1 else min(fits, key=lambda fit: kmeans.inertia(points, fit)))
        self.labels = fitted
        return r_pos(*fitted)


class Coherence:
    """Do different buses move together at all? Two halves of the data can agree on pure noise, by chance
    on a few buses, or by both setting the noisiest PMU apart.

    Two disjoint sets of buses each say which way the leading component swung in a new observation.
    Under independent noise, of any size at each bus, they agree exactly half the time.
    """

    def __init__(self, memory: float) -> None:
        self._keep = 1 - 1 / memory
        self.contrasts: Floats | None = None
        self.agreement = 0.0
        self.weight = 0.0

    def clear(self) -> None:
        self.contrasts, self.agreement, self.weight = None, 0.0, 0.0

    def aim(self, leading: Floats, buses: Ints) -> None:
        ranked = buses[np.argsort(leading[buses])]
        self.contrasts = np.zeros((2, len(leading)), np.float32)
        for contrast, members in zip(self.contrasts, (ranked[0::2], ranked[1::2]), strict=True):
            contrast[members] = leading[members] - leading[members].mean()

    def add(self, observation: Floats) -> None:
        if self.contrasts is not None:
            product = dot(self.contrasts[0], observation) * dot(self.contrasts[1], observation)
            self.agreement = self._keep * self.agreement + (product > 0) - (product < 0)
            self.weight = self._keep * self.weight + 1

    @property
    def shown(self) -> bool:
        return self.agreement > max(_LEAST_AGREEMENT * self.weight, _LEAST_SIGMAS * self.weight**0.5)
