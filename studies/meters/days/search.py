"""k-means on a table of squared distances, by moving single days and relocating whole clusters.

Restarts of Lloyd's iterations spend their time on the hundreds of readings in a day, and stop in poor optima.
Here a cluster's squared error is the sum of its pairs' distances over its size, so a move costs one row of the table
however many series there are. A day moves whenever that lowers the error (Hartigan's rule, which leaves optima that
Lloyd's cannot). Then one cluster at a time is dissolved and started elsewhere, and the change is kept if it pays.
"""

from collections.abc import Callable

import numpy as np

from phasorwatch.stream.areas.kmeans import squared_distances
from phasorwatch.stream.arrays import Floats, Ints, kernel, step

_ROUNDING = 1e-12  # distances under this share of the largest norm are rounding errors between equal days
_BATCH = 100  # relocations between reports of progress
_ROWS = 256  # of the table at a time
_MOST_SWEEPS = 200  # a guard: a few dozen settle any partition


def distance_table(points: Floats) -> Floats:
    """Squared distances, days × days, from centred points, features × days. They are worked out in double precision
    and kept in single: for many years, reading the table from memory is most of the search."""
    days = points.shape[1]
    table, equal = np.empty((days, days), np.float32), _ROUNDING * np.einsum("fd,fd->d", points, points).max()
    for first in range(0, days, _ROWS):
        rows = squared_distances(points, points[:, first : first + _ROWS].T)
        np.multiply(rows, rows > equal, out=table[first : first + _ROWS])
    return table


def kmeans(table: Floats, k: int, seed: int, starts: int, relocations: int, progress: Callable[[float], None]) -> Ints:
    """The best labels of several starts, each with so many relocations. Fewer than k clusters if fewer days differ."""
    random = np.random.default_rng(seed)
    fits = []
    for start in range(starts):
        labels, draws = _seeded(table, k, random), random.random((relocations, 3))
        for done in range(0, relocations, _BATCH):
            progress((start + done / relocations) / starts)
            error = _improve(table, labels, labels.max() + 1, draws[done : done + _BATCH])
        fits.append((error, labels))
    return min(fits, key=lambda fit: fit[0])[1]


def _seeded(table: Floats, k: int, random: np.random.Generator) -> Ints:
    """Each day's nearest k-means++ seed."""
    nearest, labels = table[random.integers(len(table))], np.zeros(len(table), np.int64)
    for cluster in range(1, k):
        chances = nearest.cumsum(dtype=float)
        if not chances[-1]:
            break
        distances = table[chances.searchsorted(random.random() * chances[-1], side="right")]
        labels[distances < nearest] = cluster
        nearest = np.minimum(nearest, distances)
    return labels


@kernel
def _improve(table: Floats, best: Ints, k: int, draws: Floats) -> float:
    """Improves the labels in place and returns their squared error. draws is relocations × 3, uniform in [0, 1).

    reach[c, i] is the sum of the distances from day i to the members of cluster c. The three rows of tally hold each
    cluster's size, its squared error, and 1 / (size + 1).
    """
    days = len(best)
    labels, reach, tally = best.copy(), np.zeros((k, days)), np.zeros((3, k))
    for day in range(days):
        _count(table, reach, tally, day, labels[day], 1.0)
    best_reach, best_tally, least = reach.copy(), tally.copy(), np.inf
    for trial in range(len(draws) + 1 if k > 1 else 1):
        if trial:
            _relocate(
                table, reach, tally, labels, int(draws[trial - 1, 0] * k), draws[trial - 1, 1], draws[trial - 1, 2]
            )
        error = _settle(table, reach, tally, labels)
        if error < least:
            least = error
            _copy(labels, reach, tally, best, best_reach, best_tally)
        else:
            _copy(best, best_reach, best_tally, labels, reach, tally)
    return least


@step
def _settle(table: Floats, reach: Floats, tally: Floats, labels: Ints) -> float:
    """Moves single days until none gains, and returns the squared error."""
    unmoved = 0
    for _ in range(_MOST_SWEEPS):
        for day in range(len(labels)):
            own = labels[day]
            other, cost = _cheapest(reach, tally, day, own)
            unmoved += 1
            if cost < _gain(reach, tally, day, own) * (1 - 1e-9):  # a tie must not move back and forth
                _move(table, reach, tally, labels, day, other)
                unmoved = 0
            if unmoved == len(labels):
                break
        if unmoved == len(labels):
            break
    error = 0.0
    for cluster in range(len(reach)):
        error += tally[1, cluster]
    return error


@step
def _relocate(
    table: Floats, reach: Floats, tally: Floats, labels: Ints, cluster: int, draw: float, rival_draw: float
) -> None:
    """Dissolves a cluster, and starts it again at a day drawn in proportion to how badly that day is served. That
    day takes along those of its cluster that are nearer to it than to a random rival: among spiky days, one alone
    would attract no others."""
    total = 0.0
    for day in range(len(labels)):
        total += _gain(reach, tally, day, labels[day])
    left, start = draw * total, -1
    for day in range(len(labels)):
        left -= _gain(reach, tally, day, labels[day])
        if left < 0:
            start = day
            break
    if start < 0:  # every day is matched exactly
        return
    for day in range(len(labels)):
        if labels[day] == cluster and day != start:
            _move(table, reach, tally, labels, day, _cheapest(reach, tally, day, cluster)[0])
    home, rival = labels[start], int(rival_draw * len(labels))
    if home != cluster:
        while labels[rival] != home or rival == start:
            rival = (rival + 1) % len(labels)
        for day in range(len(labels)):
            if day == start or (labels[day] == home and table[start, day] < table[rival, day]):
                _move(table, reach, tally, labels, day, cluster)


@step
def _gain(reach: Floats, tally: Floats, day: int, own: int) -> float:
    """How far its cluster's error falls if the day leaves. The last day gains nothing, so no cluster empties."""
    return 0.0 if tally[0, own] < 2 else max(0.0, (reach[own, day] - tally[1, own]) / (tally[0, own] - 1))


@step
def _cheapest(reach: Floats, tally: Floats, day: int, own: int) -> tuple[int, float]:
    """The other cluster whose error rises least if the day joins, and that rise."""
    best, least = own, np.inf
    for cluster in range(len(reach)):
        cost = (reach[cluster, day] - tally[1, cluster]) * tally[2, cluster]
        if cost < least and cluster != own:
            best, least = cluster, cost
    return best, max(0.0, least)


@step
def _move(table: Floats, reach: Floats, tally: Floats, labels: Ints, day: int, cluster: int) -> None:
    _count(table, reach, tally, day, labels[day], -1.0)
    _count(table, reach, tally, day, cluster, 1.0)
    labels[day] = cluster


@step
def _count(table: Floats, reach: Floats, tally: Floats, day: int, cluster: int, sign: float) -> None:
    """Adds a day to a cluster's sums, or takes it out."""
    pairs = tally[1, cluster] * tally[0, cluster] + sign * reach[cluster, day]
    size = tally[0, cluster] + sign
    tally[0, cluster], tally[1, cluster], tally[2, cluster] = size, pairs / size if size > 1 else 0.0, 1 / (size + 1)
    sums, distances = reach[cluster], table[day]
    for other in range(len(sums)):
        sums[other] += sign * distances[other]


@step
def _copy(labels: Ints, reach: Floats, tally: Floats, to_labels: Ints, to_reach: Floats, to_tally: Floats) -> None:
    for day in range(len(labels)):
        to_labels[day] = labels[day]
    for cluster in range(len(reach)):
        for row in range(len(tally)):
            to_tally[row, cluster] = tally[row, cluster]
        for day in range(len(labels)):
            to_reach[cluster, day] = reach[cluster, day]
