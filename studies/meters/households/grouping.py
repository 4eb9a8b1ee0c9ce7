"""Partitions for each k, by k-means++ or from a tree, and the choice among them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from phasorwatch.stream.areas import kmeans, scores
from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.households.settings import Settings

SAMPLE = 1000  # households on which k is chosen and silhouettes are scored, since the score is quadratic
WEAK_SILHOUETTE, FAIR_SILHOUETTE = 0.25, 0.5  # Kaufman and Rousseeuw's bounds of weak and of reasonable structure
LEAST_TYPE = 4  # fewer households are outliers, not a type
_SAME = 1e-5  # households this near differ only by rounding, and cannot be parted
# Halving an even spread along a line scores 0.63, with a standard deviation of about 0.22/√n. A gap must beat that.
_UNBROKEN_SILHOUETTE, _CHANCE_MARGIN = 0.63, 0.7


@dataclass(frozen=True, eq=False)
class Space:
    """Either households × coordinates, or households × households of distances."""

    values: Floats
    is_pairwise: bool = False

    def take(self, which: Ints) -> "Space":
        return Space(self.values[np.ix_(which, which)] if self.is_pairwise else self.values[which], self.is_pairwise)

    def condensed(self) -> Floats:
        return np.asarray(squareform(self.values, checks=False) if self.is_pairwise else pdist(self.values))

    def square(self) -> Floats:
        return self.values if self.is_pairwise else scores.distances(self.values.T)


@dataclass(frozen=True, eq=False)
class Grouping:
    labels: Ints
    silhouette: float | None
    silhouettes: dict[int, float]
    """Of each k that was tried."""
    types_are_apart: bool
    """There are at least two types, and a clear gap between every two."""
    tree: Floats | None
    """SciPy's linkage matrix, over the households that shaped the groups."""


def group(space: Space, shaping: Bools, settings: Settings) -> Grouping:
    """Only the shaping households form the groups. Each of the others joins the nearest."""
    rng = np.random.default_rng(settings.seed)
    fitted = space if shaping.all() else space.take(np.flatnonzero(shaping))
    count = len(fitted.values)
    sample = np.sort(rng.permutation(count)[:SAMPLE])
    sampled = fitted.take(sample)
    distances = sampled.square()
    distinct = int((~np.triu(distances <= _SAME, 1).any(axis=0)).sum())
    if settings.k and settings.k > distinct:
        raise InputError(
            f"too little data: {settings.k} groups need as many households that differ, and there are {distinct}"
        )
    candidates = (
        [settings.k] if settings.k else list(range(2, min(settings.max_groups, distinct, count - 1) + 1)) or [1]
    )
    tree = None
    if settings.chosen_linkage:
        tree = hierarchy.linkage(fitted.condensed(), settings.chosen_linkage)
        whole = {k: _cut(tree, k) for k in candidates}
        partitions = {k: labels[sample] for k, labels in whole.items()}
    else:
        points = _columns(sampled.values)
        partitions = {k: kmeans.cold_fit(points, k, settings.seed) for k in candidates}
    silhouettes = {
        k: score for k, labels in partitions.items() if (score := scores.silhouette_from(distances, labels)) is not None
    }
    k = _choose(partitions, silhouettes, distances) if len(silhouettes) > 1 else next(iter(silhouettes), candidates[0])
    if tree is not None:
        labels = whole[k]
    elif count > len(sample):
        labels = _settled(
            _columns(fitted.values), kmeans.centroids(sampled.values.T, partitions[k], int(partitions[k].max()) + 1)
        )
    else:
        labels = partitions[k]
    score, apart = scores.silhouette_from(distances, labels[sample]), _all_apart(distances, _types(labels[sample]))
    return Grouping(_with_the_rest(space, shaping, labels), score, silhouettes, apart, tree)


def _choose(partitions: dict[int, Ints], silhouettes: dict[int, float], distances: Floats) -> int:
    """The best silhouette, or a larger k that has more types with a clear gap between every two.

    One remote type, or one faulty meter, makes all the rest look like a single group to the mean silhouette.
    """
    best = max(silhouettes, key=silhouettes.__getitem__)
    most = len(_types(partitions[best]))
    for k in range(best + 1, max(silhouettes) + 1):
        types = _types(partitions[k])
        if len(types) > most and _all_apart(distances, types):
            best, most = k, len(types)
    return best


def _types(labels: Ints) -> list[Ints]:
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) >= LEAST_TYPE)]


def _all_apart(distances: Floats, types: list[Ints]) -> bool:
    # Near pairs go first, so that one without a gap is met at once.
    pairs = sorted(combinations(types, 2), key=lambda pair: distances[pair[0][0], pair[1][0]])
    return bool(pairs) and all(_are_apart(distances, *pair) for pair in pairs)


def _are_apart(distances: Floats, one: Ints, other: Ints) -> bool:
    """By the silhouette of the two alone, which pure noise fails, and by that along the line between their
    centres, which a continuum fails."""
    both = np.concatenate([one, other])
    among, side = distances[np.ix_(both, both)], (np.arange(len(both)) >= len(one)).astype(int)
    if (scores.silhouette_from(among, side) or 0) < WEAK_SILHOUETTE:
        return False
    # The difference of the mean squared distances to two groups is linear along that line.
    along = among**2 @ np.where(side, 1 / len(other), -1 / len(one))
    score = scores.silhouette_from(np.abs(along[:, None] - along), side) or 0
    return bool(score > _UNBROKEN_SILHOUETTE + _CHANCE_MARGIN / np.sqrt(2 * min(len(one), len(other))))


def _columns(rows: Floats) -> Floats:
    return np.ascontiguousarray(rows.T, np.float32)


def _settled(points: Floats, centres: Floats) -> Ints:
    nearest = kmeans.squared_distances(points, centres).argmin(axis=0)
    return kmeans.warm_fit(points, np.unique(nearest, return_inverse=True)[1])


def _cut(tree: Floats, k: int) -> Ints:
    """By the order of the merges rather than their heights, so that ties still give k groups."""
    ranked = np.column_stack([tree[:, :2], np.arange(len(tree)), tree[:, 3]])
    return np.asarray(hierarchy.fcluster(ranked, k, "maxclust") - 1, np.int64)


def _with_the_rest(space: Space, shaping: Bools, labels: Ints) -> Ints:
    """Groups are numbered from the largest."""
    k = int(labels.max()) + 1
    every = np.empty(len(shaping), np.int64)
    every[shaping] = labels
    if space.is_pairwise:
        apart = kmeans.centroids(space.values[np.ix_(~shaping, shaping)], labels, k)
    else:
        apart = kmeans.squared_distances(space.values[~shaping].T, kmeans.centroids(space.values[shaping].T, labels, k))
    every[~shaping] = apart.argmin(axis=0)
    _, first, sizes = np.unique(every, return_index=True, return_counts=True)
    return np.asarray(np.argsort(np.lexsort((first, -sizes)))[every])
