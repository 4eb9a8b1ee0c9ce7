"""A low-rank sketch of the observations: their leading principal components, with fading memory.

The distance between two buses' columns is the RMS difference between their series. Memory is
(rank + batch) × buses, however many observations there have been.
"""

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints, bare_kernel, step
from phasorwatch.stream.products import dot, gram, mix

RANK = 16  # the spectrum of a grid's sensitivities falls fast; more components add only noise
BATCH = 10  # observations between two compressions


class Sketch:
    def __init__(self, buses: int, memory: float) -> None:
        self._fade = max(0.0, 1 - BATCH / memory)
        self.rows = np.zeros((RANK + BATCH, buses), np.float32)
        self.rank = 0
        """The first rows are principal components, scaled by their singular values."""
        self.used = 0
        self.weight = 0.0
        self.count = 0
        self._missing, self._system = np.empty(buses + 1, np.uint32), np.empty((RANK + 1, RANK + 1))

    def add(self, observation: Floats) -> None:
        self.rows[self.used] = observation
        self.used, self.weight, self.count = self.used + 1, self.weight + 1, self.count + 1
        if self.used - self.rank == BATCH:
            rows = self.rows[: self.used]
            _, vectors = np.linalg.eigh(gram(rows))
            self.rank = self.used = min(RANK, self.used)
            fade = self._fade if self.count > RANK else 1.0
            self.rows[: self.rank] = mix(np.sqrt(fade) * vectors[:, : -self.rank - 1 : -1].T, rows)
            self.weight *= fade

    def take_over(self, other: "Sketch", buses: Ints) -> None:
        """What the other has learned of these of its buses."""
        rows = other.rows[:, buses]
        self.rows[:] = rows - rows.mean(axis=1, keepdims=True)
        self.rank, self.used, self.weight, self.count = other.rank, other.used, other.weight, other.count

    def clear(self) -> None:
        self.rank, self.used, self.weight, self.count = 0, 0, 0.0, 0

    @property
    def filled(self) -> Floats:
        """The points, but for a factor, which is all the same to k-means."""
        return self.rows[: self.used]

    @property
    def points(self) -> Floats:
        """features × buses, in the unit of the observations."""
        return np.asarray(self.rows[: self.used] * np.float32(1 / np.sqrt(max(self.weight, 1))))

    @property
    def components(self) -> Floats:
        """rank × buses, the strongest first. A row's norm is its standard deviation."""
        return np.asarray(self.rows[: self.rank] * np.float32(1 / np.sqrt(max(self.weight, 1))))

    def complete(self, observation: Floats) -> None:
        """Centres it, and replaces each NaN by what the other buses predict, so that a dropout moves no bus."""
        _complete(observation, self.rows[: self.rank], self._missing, self._system)


@bare_kernel
def _complete(observation: Floats, rows: Floats, missing: Ints, system: Floats) -> None:
    """Least squares on the present buses. The components are orthogonal and centred, so their Gram matrix there
    follows from the few that are missing."""
    count, rank = 0, len(rows)
    for i in range(len(observation)):
        missing[count] = i
        count += observation[i] != observation[i]
    absent, present, means = missing[:count], len(observation) - count, system[RANK]
    _centre(observation, absent)
    if not count or not rank:
        return
    for c in range(rank):
        means[c] = 0
        for i in absent:
            means[c] -= rows[c, i] / present
    ridge = 1e-5 * dot(rows[0], rows[0]) + 1e-30
    for c in range(rank):
        for d in range(c + 1):
            product = (dot(rows[c], rows[c]) + ridge if c == d else 0.0) - present * means[c] * means[d]
            for i in absent:
                product -= np.float64(rows[c, i]) * rows[d, i]
            system[c, d] = system[d, c] = product
        system[c, rank] = dot(rows[c], observation)
    for c in range(rank):  # Gauss-Jordan: the matrix is positive definite
        for d in range(rank):
            share = system[d, c] / system[c, c] * (d != c)
            for e in range(c, rank + 1):
                system[d, e] -= share * system[c, e]
    for c in range(rank):
        for i in absent:
            observation[i] += system[c, rank] / system[c, c] * (rows[c, i] - means[c])
    _centre(observation, missing[:0])


@step
def _centre(observation: Floats, absent: Ints) -> None:
    """The absent ones become 0."""
    for i in absent:
        observation[i] = 0
    total = np.float32(0)
    for bus in range(len(observation)):
        total += observation[bus]
    mean = total / np.float32(len(observation) - len(absent))
    for bus in range(len(observation)):
        observation[bus] -= mean
    for i in absent:
        observation[i] = 0
