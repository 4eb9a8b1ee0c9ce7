"""The last twenty seconds of all buses' swings, as a few components: an SVD that is updated every two seconds.

The mean of the buses is kept apart, as a last component: it wanders far more than they differ.
Memory is components × (buses + ticks). The slow drift of the system's frequency is filtered out first, and a
tick in which a fault or a switching jolts the angles is blanked, since it would drown everything else.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Bools, Floats, Ints, bare_kernel, kernel, step
from phasorwatch.stream.products import dot, gram, mix

RANK = 6
WINDOW_S, BATCH_S = 20, 2
DRIFT_S = 3.0  # the high-pass filter's time constant: its corner is at half the slowest swing
_FADE = 0.8  # of the components' strength at each batch, so that a new swing soon displaces old noise
_ROUNDS, _FILLING = 6, 2
_SCATTER = np.sin(1.0 + np.outer(np.arange(1, RANK + 1), np.arange(64) ** 2))
_JOLT, _FASTEST_RISE = 25.0, 1.5  # of the usual squared step between two ticks
_LEAST_STEP_HZ = 0.002


class Components:
    def __init__(self, buses: int, ticks_per_s: float) -> None:
        self._gain = 1 / (DRIFT_S * ticks_per_s)
        self.rows = np.zeros((RANK + BATCH_S * int(ticks_per_s + 1), buses), np.float32)
        """The basis, and after it the ticks that are not yet in it."""
        self.news = np.zeros((2, len(self.rows) - RANK))
        """Of those ticks: the common frequency, and 1 if it is valid."""
        self.count = 0
        self.strengths = np.zeros(RANK)
        self.window = np.zeros((WINDOW_S * round(ticks_per_s), RANK + 2))
        """For each tick its weight on each of the basis, the common frequency and 1 if it is valid. All in Hz."""
        self.filters = np.full((2, buses), np.nan, np.float32)
        """Each bus's drift, and its last value without it."""
        self.usual_step = np.zeros(1)

    @property
    def valid(self) -> Bools:
        return np.asarray(self.window[:, -1] > 0)

    @property
    def series(self) -> Floats:
        """ticks × components, the last of them the common one."""
        return np.asarray(self.window[:, :-1] * np.append(self.strengths, 1))

    def directions(self, buses: Ints) -> Floats:
        """components × buses. series @ directions is each bus's frequency."""
        return np.vstack([self.rows[:RANK, buses] / (self.strengths[:, None] + 1e-20), np.ones(len(buses))])

    def add(self, motion: Floats) -> None:
        _filter(motion, self._gain, self.filters, self.usual_step, self.rows, self.news, self.count)
        self.count += len(motion)

    def compress(self) -> None:
        """Call every BATCH_S."""
        rows, count, self.count = self.rows[: RANK + self.count], self.count, 0
        weights = np.empty((RANK, len(rows)), np.float32)
        if _advance(gram(rows), self.news, count, self.window, self.strengths, weights):
            rows[:RANK] = mix(weights, rows)
        else:
            self.filters[:] = np.nan


@kernel
def _advance(products: Floats, news: Floats, count: int, window: Floats, strengths: Floats, weights: Floats) -> bool:
    """Moves the window on, and gives the weights of the rows in the new basis. False if no new tick is valid."""
    old, valid = len(window) - count, 0.0
    for t in range(len(window)):
        for column in range(RANK + 2):
            window[t, column] = (
                window[t + count, column] if t < old else (news[column - RANK, t - old] if column >= RANK else 0.0)
            )
        valid += window[t, RANK + 1] * (t >= old)
    if not valid:
        return False
    size = len(products)
    faded, turn, spare = np.empty((size, size)), np.empty((RANK, size)), np.empty(size)
    for i in range(size):
        for j in range(size):
            faded[i, j] = products[i, j] * (_FADE if i < RANK else 1.0) * (_FADE if j < RANK else 1.0)
    _leading(faded, turn, spare, strengths)
    for t in range(len(window)):
        for c in range(RANK):
            spare[c] = turn[c, RANK + t - old] if t >= old else 0.0
            for earlier in range(RANK):
                spare[c] += window[t, earlier] * turn[c, earlier] / _FADE
        for c in range(RANK):
            window[t, c] = spare[c]
    for c in range(RANK):
        for j in range(size):
            weights[c, j] = turn[c, j] * (_FADE if j < RANK else 1.0)
    return True


@step
def _leading(matrix: Floats, vectors: Floats, spare: Floats, roots: Floats) -> None:
    """Its leading eigenvectors, as rows, and the roots of their eigenvalues, by orthogonal iteration. LAPACK takes ten
    times as long to find them all, and a swing is so far above the rest that a few rounds find it."""
    size = len(matrix)
    for c in range(RANK):
        for j in range(size):
            vectors[c, j] = (j == c) + 0.3 * _SCATTER[c, j % _SCATTER.shape[1]]  # the old basis, and some of each tick
    for _ in range(_ROUNDS):
        for c in range(RANK):
            for i in range(size):
                spare[i] = dot(matrix[i], vectors[c])
            whole = dot(spare, spare)
            for earlier in range(c):
                along = dot(spare, vectors[earlier])
                for i in range(size):
                    spare[i] -= along * vectors[earlier, i]
            left = dot(spare, spare)
            length = np.sqrt(left) if left > 1e-20 * whole else 0.0  # a few buses have fewer components
            for i in range(size):
                vectors[c, i] = spare[i] / length if length else 0.0
            roots[c] = np.sqrt(length)
        if not roots[0]:
            return


@bare_kernel
def _filter(motion: Floats, gain: float, filters: Floats, usual: Floats, rows: Floats, news: Floats, at: int) -> None:
    """Writes the ticks into the rows, without drift and without what is common to them."""
    drift, last = filters[0], filters[1]
    for t in range(len(motion)):
        hz, row = motion[t], rows[RANK + at + t]
        total, count, squares = f32(0), f32(0), f32(0)
        for i in range(len(hz)):
            row[i] = hz[i] - drift[i]
            known, change = row[i] == row[i], row[i] - last[i]
            total += row[i] if known else f32(0)
            count += f32(known)
            squares += change * change if change == change else f32(0)
        common, jump = total / max(count, f32(1)), squares / max(count, f32(1))
        level = max(usual[0], _LEAST_STEP_HZ**2)
        valid = count > 0 and (jump < _JOLT * level or usual[0] == 0)
        if jump > 0:  # it may rise by half each tick, so that a violent swing is a jolt only at its start
            usual[0] += (jump - usual[0]) if usual[0] == 0 else (_FASTEST_RISE - 1) * (min(jump, 2 * level) - usual[0])
        taken = f32(valid)
        news[0, at + t], news[1, at + t] = taken * common, taken
        for i in range(len(hz)):
            known = row[i] == row[i]
            last[i] = row[i] if taken > 0 else last[i]
            row[i] = taken * (row[i] - common if known else f32(0))
        for c in range(_FILLING if valid and count < len(hz) else 0):
            _fill(rows[c], last, row)
        for i in range(len(hz)):
            drift[i] = drift[i] + f32(gain) * (row[i] + taken * common) if drift[i] == drift[i] else hz[i] - common


@step
def _fill(component: Floats, present: Floats, row: Floats) -> None:
    """A bus without data follows the component as the others do. As a zero it would give a swing false sidebands."""
    along, square = f32(0), f32(1e-30)
    for i in range(len(row)):
        known = f32(present[i] == present[i])
        along, square = along + known * component[i] * row[i], square + known * component[i] * component[i]
    share = along / max(square, f32(0.3) * dot(component, component))
    for i in range(len(row)):
        row[i] += f32(present[i] != present[i]) * share * component[i]
