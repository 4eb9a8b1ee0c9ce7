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
from phasorwatch.stream.arrays import Floats, Ints

_MOST_ITERATIONS = 50
_SAMPLE = 400  # buses for a cold fit; a warm fit then takes it to all of them


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads only spin on matrices this small, and would make sums depend on their order."""
    with _thread_pools().limit(limits=1):
        yield


@cache
def _thread_pools() -> Any:
    import sklearn.cluster  # noqa: F401  (loads the pools that are to be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
    centres = centroids(points, labels, int(labels.max()) + 1)
    return float(np.square(points - centres.T[:, labels]).sum(dtype=float))


def warm_fit(points: Floats, labels: Ints, k: int, seed: int, nearer: float = 1.0) -> Ints:
    """Lloyd's iterations from the given memberships. A bus moves only to a centroid whose squared
    distance is under `nearer` times that of its own."""
    everyone = np.arange(len(labels))
    for _ in range(_MOST_ITERATIONS):
        distances = squared_distances(points, centroids(points, labels, k))
        own = np.maximum(distances[labels, everyone], 0)
        movers = np.flatnonzero(np.maximum(distances.min(axis=0), 0) < nearer * own)
        if not len(movers):
            break
        labels = labels.copy()
        labels[movers] = distances[:, movers].argmin(axis=0)
        for emptied in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
            # The k-means++ draw, among the buses whose leaving empties no other area.
            odds = (own.astype(float) + 1e-30) * (np.bincount(labels, minlength=k)[labels] > 1)
            labels[np.random.default_rng([seed, emptied]).choice(everyone, p=odds / odds.sum())] = emptied
    return labels


def cold_fit(points: Floats, k: int, seed: int, starts: int = 10) -> Ints:
    """The best of several k-means++ starts. It has fewer than k areas if fewer buses differ."""
    from sklearn.cluster import KMeans

    sample = points[:, _sample(points)].T
    k = min(k, len(np.unique(sample @ np.linspace(1, 2, sample.shape[1]))))
    centres = KMeans(k, n_init=starts, random_state=seed).fit(sample).cluster_centers_
    return _refine(points, centres, seed)


def sweep(points: Floats, candidates: range, seed: int, starts: int = 4) -> dict[int, float]:
    """The mean silhouette of the best fit for each k that the points allow."""
    from sklearn.cluster import kmeans_plusplus
    from sklearn.metrics import euclidean_distances, silhouette_score

    sample = np.ascontiguousarray(points[:, _sample(points)])
    distances = euclidean_distances(sample.T.astype(float))
    # The first k seeds of a longer k-means++ draw are a k-means++ draw of k.
    draws = [kmeans_plusplus(sample.T, candidates[-1], random_state=seed + start)[0] for start in range(starts)]
    scores = {}
    for k in candidates:
        best = min((_refine(sample, seeds[:k], seed) for seeds in draws), key=lambda fit: inertia(sample, fit))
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


def _refine(points: Floats, centres: Floats, seed: int) -> Ints:
    present, labels = np.unique(squared_distances(points, centres).argmin(axis=0), return_inverse=True)
    return warm_fit(points, labels, len(present), seed)
