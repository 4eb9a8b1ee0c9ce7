"""k-means++ on buses: warm fits from the last memberships, cold fits, and the choice of k.

Points are features × buses. scikit-learn seeds, fits from cold and scores; the warm fit is written
here because it starts from memberships and lets a bus keep its area unless another is clearly nearer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from phasorwatch.stream.areas.scores import contingency, even_sample
from phasorwatch.stream.arrays import Floats, Ints, kernel

_MOST_ITERATIONS = 50
_SAMPLE = 300  # buses for a cold fit; a warm fit then takes it to all of them


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads only spin on matrices this small, and would make sums depend on their order."""
    pools = [(pool, threads) for pool in _thread_pools() if (threads := pool.num_threads) != 1]
    for pool, _ in pools:  # a tenth of the cost of ThreadpoolController.limit, which describes every library
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for pool, threads in pools:
            pool.set_num_threads(threads)


@cache
def _thread_pools() -> Any:
    import sklearn.cluster  # noqa: F401  (loads the pools that are to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers


def centroids(points: Floats, labels: Ints, k: int) -> Floats:
    """k × features."""
    members = (labels == np.arange(k)[:, None]).astype(points.dtype)
    return np.asarray((members @ points.T) / np.maximum(members.sum(axis=1), 1)[:, None])


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """k × buses."""
    distances = (-2 * centres) @ points
    distances += np.einsum("kf,kf->k", centres, centres)[:, None]
    distances += np.einsum("fb,fb->b", points, points)
    return np.asarray(distances)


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
    distances, member = np.empty((k, buses), np.float32), np.empty(buses, np.float32)
    sizes = np.empty(k, np.int64)
    for _ in range(_MOST_ITERATIONS):
        for area in range(k):
            row, size = distances[area], 0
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
            total += distances[own, i]
            nearest = nearer * distances[own, i]
            for area in range(k):
                if distances[area, i] < nearest:
                    best, nearest = area, distances[area, i]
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
    fit = KMeans(min(k, distinct(rows.T)), n_init=starts, random_state=seed).fit(rows, sample_weight=weights)
    return fit.labels_.astype(np.int64), fit.cluster_centers_


def cold_fit(points: Floats, k: int, seed: int) -> Ints:
    """A full fit of a sample of the buses, taken to all of them."""
    return _refine(points, full_fit(points[:, _sample(points)], k, seed)[1])


def nearest_members(points: Floats, labels: Ints) -> Ints:
    """For each cluster, its point that is nearest its centroid."""
    k = int(labels.max()) + 1
    distances = squared_distances(points, centroids(points, labels, k))
    return np.asarray(np.where(labels == np.arange(k)[:, None], distances, np.inf).argmin(axis=1))


def sweep(points: Floats, candidates: range, seed: int, starts: int = 8) -> dict[int, float]:
    """The mean silhouette of the best fit for each k that the points allow."""
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import euclidean_distances, silhouette_score

    sample = np.ascontiguousarray(points[:, _sample(points)])
    rows = sample.T.astype(float)
    distances = euclidean_distances(rows)
    # The first k seeds of a longer k-means++ draw are a k-means++ draw of k.
    draws = [kmeans_plusplus(rows, candidates[-1], random_state=seed + start)[0] for start in range(starts)]
    scores = {}
    for k in candidates:
        best = min((_refine(sample, seeds[:k]) for seeds in draws), key=lambda fit: inertia(sample, fit))
        if best.max() + 1 == k:
            scores[k] = float(silhouette_score(distances, best, metric="precomputed"))
    return scores


def match_labels(new: Ints, old: Ints) -> Ints:
    """The new partition, numbered from 0 so that as many buses as possible keep their number."""
    from scipy.optimize import linear_sum_assignment

    k = int(new.max()) + 1
    overlap = np.zeros((k, k), np.int64)
    table = contingency(new, old)[:, :k]
    overlap[:, : table.shape[1]] = table
    return np.asarray(linear_sum_assignment(overlap, maximize=True)[1][new])


def _sample(points: Floats) -> Ints:
    return even_sample(points[0], _SAMPLE)


def _refine(points: Floats, centres: Floats) -> Ints:
    nearest = squared_distances(points, centres).argmin(axis=0)
    numbers = np.cumsum(np.bincount(nearest) > 0) - 1  # seeds can coincide
    return warm_fit(points, numbers[nearest])
