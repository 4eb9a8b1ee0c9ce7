"""A low-rank sketch of the observations: their leading principal components, with fading memory.

The distance between two buses' columns is the RMS difference between their series. Memory is
(rank + batch) × buses, however many observations there have been.
"""

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints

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

    def add(self, observation: Floats) -> None:
        self.rows[self.used] = observation
        self.used, self.weight, self.count = self.used + 1, self.weight + 1, self.count + 1
        if self.used - self.rank == BATCH:
            rows = self.rows[: self.used].astype(np.float64)
            _, vectors = np.linalg.eigh(rows @ rows.T)
            self.rank = self.used = min(RANK, self.used)
            fade = self._fade if self.count > RANK else 1.0
            self.rows[: self.rank] = (np.sqrt(fade) * vectors[:, : -self.rank - 1 : -1].T) @ rows
            self.weight *= fade

    def take_over(self, other: "Sketch", buses: Ints) -> None:
        """What the other has learned of these of its buses."""
        rows = other.rows[:, buses]
        self.rows[:] = rows - rows.mean(axis=1, keepdims=True)
        self.rank, self.used, self.weight, self.count = other.rank, other.used, other.weight, other.count

    def clear(self) -> None:
        self.rank, self.used, self.weight, self.count = 0, 0, 0.0, 0

    @property
    def points(self) -> Floats:
        """features × buses, in the unit of the observations."""
        return np.asarray(self.rows[: self.used] * np.float32(1 / np.sqrt(max(self.weight, 1))))

    @property
    def components(self) -> Floats:
        """rank × buses, the strongest first. A row's norm is its standard deviation."""
        return np.asarray(self.rows[: self.rank] * np.float32(1 / np.sqrt(max(self.weight, 1))))

    def complete(self, observation: Floats) -> Floats:
        """Centred, with each NaN replaced by what the other buses predict, so that a dropout moves no bus."""
        missing = np.flatnonzero(np.isnan(observation))
        if len(missing):
            observation, present = observation.copy(), len(observation) - len(missing)
            observation[missing] = 0
            observation -= observation.sum() / present
            observation[missing] = 0
            if self.rank:
                # Least squares on the present buses. The components are orthogonal and centred, so their
                # Gram matrix there follows from the few that are missing.
                rows = self.rows[: self.rank]
                absent, strengths = rows[:, missing].astype(float), np.einsum("fb,fb->f", rows, rows)
                mean = -absent.sum(axis=1) / present
                gram = np.diag(strengths + 1e-5 * strengths[0] + 1e-30) - absent @ absent.T
                weights = np.linalg.solve(gram - present * np.outer(mean, mean), rows @ observation)
                observation[missing] = weights @ (absent - mean[:, None])
        return np.asarray(observation - observation.sum() / len(observation))
