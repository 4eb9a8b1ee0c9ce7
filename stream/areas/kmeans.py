"""k-means++ on buses: warm fits from the last memberships, cold fits, and the choice of k.

Points are features × buses. The monitor's own fits are kernels: a warm fit starts from memberships and lets a
bus keep its area unless another is clearly nearer, and on a few hundred buses scikit-learn spends ten times as long
checking its input as fitting it. Zones that are weighted or large use scikit-learn's.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from phasorwatch.stream.areas.scores import contingency, distances, even_sample, mean_silhouette
from phasorwatch.stream.arrays import Floats, Ints, kernel, step

_MOST_ITERATIONS, _COLD_STARTS, _SWEEP_STARTS = 50, 10, 8
_SAMPLE = 300  # buses for a cold fit; a warm fit then takes it to all of them


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads only spin on matrices this small, and would make sums depend on their order."""
    pools = [(pool, threads) for pool in _thread_pools(len(sys.modules)) if (threads := pool.num_threads) != 1]
    for pool, _ in pools:  # a tenth of the cost of ThreadpoolController.limit, which describes every library
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for pool, threads in pools:
            pool.set_num_threads(threads)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> Any:
    """They are sought again when more modules have been imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers


def centroids(points: Floats, labels: Ints, k: int) -> Floats:
    """k × features."""
    members = (labels == np.arange(k)[:, None]).astype(points.dtype)
    return np.asarray((members @ points.T) / np.maximum(members.sum(axis=1), 1)[:, None])


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """k × buses."""
    squares = (-2 * centres) @ points
    squares += np.einsum("kf,kf->k", centres, centres)[:, None]
    squares += np.einsum("fb,fb->b", points, points)
    return np.asarray(squares)


def inertia(points: Floats, labels: Ints) -> float:
    return _lloyd(points, labels.copy(), 0.0)


def warm_fit(points: Floats, labels: Ints, nearer: float = 1.0) -> Ints:
    """Lloyd's iterations from the given memberships. A bus moves only to a centroid whose squared
    distance is under `nearer` times that of its own."""
    labels = labels.copy()
    _lloyd(points, labels, nearer)
    return labels


@kernel
def _lloyd(points: Floats, labels: Ints, nearer: float) -> float:
    """Improves labels in place and returns their inertia. An area's last bus stays, so none empties."""
    features, buses = points.shape
    k = 0
    for label in labels:
        k = max(k, label + 1)
    squares, member = np.empty((k, buses), np.float32), np.empty(buses, np.float32)
    sizes = np.empty(k, np.int64)
    for _ in range(_MOST_ITERATIONS):
        for area in range(k):
            row, size = squares[area], 0
            for i in range(buses):
                member[i], row[i] = labels[i] == area, 0
                size += labels[i] == area
            sizes[area] = size
            for feature in range(features):
                values, centre = points[feature], np.float32(0)
                for i in range(buses):
                    centre += member[i] * values[i]
                centre /= np.float32(size)
                for i in range(buses):
                    row[i] += (values[i] - centre) * (values[i] - centre)
        total, moved = 0.0, False
        for i in range(buses):
            own = best = labels[i]
            total += squares[own, i]
            nearest = nearer * squares[own, i]
            for area in range(k):
                if squares[area, i] < nearest:
                    best, nearest = area, squares[area, i]
            if best != own and sizes[own] > 1:
                labels[i], moved = best, True
                sizes[own] -= 1
        if not moved:
            break
    return total


def distinct(points: Floats) -> int:
    """How many of the points differ, which is the most clusters that they can make."""
    return len(np.unique((np.linspace(1, 2, len(points)) @ points).astype(np.float32)))


def full_fit(points: Floats, k: int, seed: int, starts: int = 10, weights: Floats | None = None) -> tuple[Ints, Floats]:
    """The labels and centres of the best of several k-means++ starts: fewer than k if fewer points differ."""
    from sklearn.cluster import KMeans

    rows = points.T.astype(float)  # scikit-learn is slower on float32
    with one_thread():
        fit = KMeans(min(k, distinct(rows.T)), n_init=starts, random_state=seed).fit(rows, sample_weight=weights)
    return fit.labels_.astype(np.int64), fit.cluster_centers_


@one_thread()
def cold_fit(points: Floats, k: int, seed: int) -> Ints:
    """The best of several k-means++ starts on a sample of the buses, taken to all of them. It has fewer than k areas
    if fewer buses differ."""
    sample = _sample(points)
    labels = _best_fit(sample, _draws(k, seed, _COLD_STARTS))
    nearest = squared_distances(points, centroids(sample, labels, int(labels.max()) + 1)).argmin(axis=0)
    return warm_fit(points, (np.cumsum(np.bincount(nearest) > 0) - 1)[nearest])


def nearest_members(points: Floats, labels: Ints) -> Ints:
    """For each cluster, its point that is nearest its centroid."""
    k = int(labels.max()) + 1
    squares = squared_distances(points, centroids(points, labels, k))
    return np.asarray(np.where(labels == np.arange(k)[:, None], squares, np.inf).argmin(axis=1))


@one_thread()
def sweep(points: Floats, candidates: range, seed: int) -> dict[int, float]:
    """The mean silhouette of the best fit for each k that the points allow."""
    sample = _sample(points)
    apart = distances(sample)
    fits = {k: _best_fit(sample, _draws(k, seed, _SWEEP_STARTS)) for k in candidates}
    return {k: mean_silhouette(apart, labels) for k, labels in fits.items() if labels.max() + 1 == k}


def match_labels(new: Ints, old: Ints) -> Ints:
    """The new partition, numbered from 0 so that as many buses as possible keep their number."""
    from scipy.optimize import linear_sum_assignment

    k = int(new.max()) + 1
    overlap = np.zeros((k, k), np.int64)
    table = contingency(new, old)[:, :k]
    overlap[:, : table.shape[1]] = table
    return np.asarray(linear_sum_assignment(overlap, maximize=True)[1][new])


def _sample(points: Floats) -> Floats:
    return np.ascontiguousarray(points[:, even_sample(points[0], _SAMPLE)])


def _draws(k: int, seed: int, starts: int) -> Floats:
    """starts × k × trials, uniform. Each seed is the best of a few trials, as in scikit-learn."""
    return np.random.default_rng(seed).random((starts, k, 2 + int(np.log(k))))


@kernel
def _best_fit(points: Floats, draws: Floats) -> Ints:
    buses = points.shape[1]
    best, labels, least = np.empty(buses, np.int64), np.empty(buses, np.int64), np.inf
    scratch = np.empty((3, buses), np.float32)
    for start in range(len(draws)):
        _seed(points, draws[start], labels, scratch[0], scratch[1], scratch[2])
        total = _lloyd(points, labels, 1.0)
        if total < least or start == 0:
            best, labels, least = labels, best, total
    return best


@step
def _seed(points: Floats, draws: Floats, labels: Ints, nearest: Floats, trial: Floats, chosen: Floats) -> None:
    """k-means++: each seed is a bus drawn in proportion to its squared distance from the seeds so far."""
    buses, potential = len(labels), float(len(labels))
    for i in range(buses):
        nearest[i] = 1
    for area in range(len(draws)):
        least = np.inf
        for draw in draws[area, : draws.shape[1] if area else 1]:
            bus, left = 0, draw * potential
            for i in range(buses):
                bus = i if left >= 0 and nearest[i] > 0 else bus
                left -= nearest[i]
            for i in range(buses):
                trial[i] = 0
            for feature in range(len(points)):
                values, centre = points[feature], points[feature, bus]
                for i in range(buses):
                    trial[i] += (values[i] - centre) * (values[i] - centre)
            total = np.float32(0)
            for i in range(buses):
                total += min(trial[i], nearest[i]) if area else trial[i]
            if total < least:
                least, trial, chosen = float(total), chosen, trial
        for i in range(buses):
            if area == 0 or chosen[i] < nearest[i]:
                labels[i], nearest[i] = area, chosen[i]
        if not (potential := least) > 0:
            return
