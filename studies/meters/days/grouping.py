"""Which days belong together: the four methods, and the elbow that chooses how many groups there are."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasorwatch.stream.areas.kmeans import centroids, one_thread, squared_distances
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.meters.days.search import distance_table, kmeans

METHODS = ("kmeans", "gmm", "dbscan", "hierarchical")

_MANY_DAYS = 1500  # past this the optima lie so close together that a second start only doubles the time
_RELOCATIONS_PER_CLUSTER = 10  # four times as many found nothing better on years of load, sun and wind
_MOST_RELOCATIONS = 500  # hundreds of clusters then take seconds, not minutes
_QUICK_RELOCATIONS, _QUICK_DAYS = 10, 1000  # for the elbow, whose shape does not hang on the last 1%
_MIXTURE_COMPONENTS = 6  # a full covariance needs more days than dimensions, and a cluster has a few dozen
_MIXTURE_FLOOR = 1e-3  # of the mean variance, added to each covariance so that a small cluster cannot collapse
_RADII = np.linspace(0.05, 1, 20)  # DBSCAN tries the radii that make these shares of the days core days
_TINY = 1e-30  # a radius of 0, between equal days, which scikit-learn does not take
_AS_GOOD = 1.05  # of radii whose squared errors are this close, the one with the fewest clusters wins


@dataclass(frozen=True)
class Grouping:
    labels: Ints
    """From 0, with no number unused."""
    eps: float | None = None
    noise_days: int = 0


class Grouper:
    """Groups the same days for any k. points is features × days."""

    def __init__(self, points: Floats, method: str, seed: int, eps: float | None = None, core_days: int = 5) -> None:
        self.points = points - points.mean(axis=1, keepdims=True)
        self.method, self.seed, self.eps, self.core_days = method, seed, eps, core_days
        self._table = distance_table(self.points)

    def group(self, k: int, quick: bool = False, progress: Callable[[float], None] = lambda share: None) -> Grouping:
        """At most k groups."""
        if self.method == "dbscan":
            return self._dense(k)
        if self.method == "hierarchical":
            return Grouping(self._ward(k))
        if quick:
            labels = self._rough(k)
        else:
            starts = 1 if len(self._table) > _MANY_DAYS else 2
            relocations = min(_RELOCATIONS_PER_CLUSTER * k, _MOST_RELOCATIONS)
            labels = kmeans(self._table, k, self.seed, starts, relocations, progress)
        return Grouping(self._mixture(labels) if self.method == "gmm" else labels)

    def _rough(self, k: int) -> Ints:
        """k-means of a sample, since the search is quadratic in the days. The others join the nearest centroid."""
        sample, table = self._sample
        labels = kmeans(table, k, self.seed, 1, _QUICK_RELOCATIONS, lambda share: None)
        if len(table) == len(self._table):
            return labels
        return _renumbered(squared_distances(self.points, centroids(sample, labels, labels.max() + 1)).argmin(axis=0))

    @cached_property
    def _sample(self) -> tuple[Floats, Floats]:
        days = np.sort(np.random.default_rng(self.seed).permutation(len(self._table))[:_QUICK_DAYS])
        return self.points[:, days], self._table[np.ix_(days, days)]

    def _ward(self, k: int) -> Ints:
        from scipy.cluster.hierarchy import fcluster

        return _renumbered(fcluster(self._tree, k, "maxclust")) if k > 1 else np.zeros(len(self._table), np.int64)

    @cached_property
    def _tree(self) -> Floats:
        from scipy.cluster.hierarchy import ward
        from scipy.spatial.distance import squareform

        return np.asarray(ward(np.sqrt(squareform(self._table, checks=False))))

    def _mixture(self, start: Ints) -> Ints:
        """Each day's likeliest component, after expectation-maximisation from the k-means clusters."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        k = int(start.max()) + 1
        if k in (1, len(start)):
            return start
        rows = self._components
        floor = _MIXTURE_FLOOR * rows.var(axis=0).mean()
        means = centroids(rows.T, start, k)
        within = rows - means[start]
        precision = np.linalg.inv(within.T @ within / len(rows) + floor * np.eye(rows.shape[1]))
        mixture = GaussianMixture(
            k,
            reg_covar=floor,
            weights_init=np.bincount(start) / len(start),
            means_init=means,
            precisions_init=np.tile((precision + precision.T) / 2, (k, 1, 1)),
            random_state=self.seed,
        )
        # Stopping early still gives a partition, and its errors are reported.
        with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return _renumbered(mixture.fit_predict(rows))

    @cached_property
    def _components(self) -> Floats:
        from sklearn.decomposition import PCA

        analysis = PCA(min(_MIXTURE_COMPONENTS, *self.points.shape), random_state=self.seed)
        return np.asarray(analysis.fit_transform(self.points.T))

    def _dense(self, most: int) -> Grouping:
        counts = [int(found.labels.max()) + 1 for found, _ in self._dense_trials]
        allowed = [(count, *trial) for count, trial in zip(counts, self._dense_trials, strict=True) if count <= most]
        if not allowed:
            raise InputError(f"DBSCAN finds {min(counts)} clusters, and at most {most} are allowed: raise eps or k")
        least = min(error for _, _, error in allowed)
        return min((each for each in allowed if each[2] <= _AS_GOOD * least), key=lambda each: (each[0], each[2]))[1]

    @cached_property
    def _dense_trials(self) -> list[tuple[Grouping, float]]:
        """DBSCAN and its squared error at each radius. A radius is an RMS difference between scaled days."""
        from sklearn.cluster import DBSCAN

        features, days = self.points.shape
        if days < self.core_days:
            raise InputError(f"too little data for DBSCAN: {days} days, and a core day needs {self.core_days}")
        if self.eps is None:
            to_core = [np.partition(row, self.core_days - 1)[self.core_days - 1] for row in self._table]
            radii = np.unique([*np.quantile(to_core, _RADII), self._table.max()])  # the last leaves one cluster
        else:
            radii = np.array([self.eps**2 * features])
        trials = []
        for squared in radii:
            scan = DBSCAN(max(float(squared), _TINY), min_samples=self.core_days, metric="precomputed")
            labels = scan.fit_predict(self._table)
            noise = labels < 0
            if noise.all():
                raise InputError(f"DBSCAN finds no {self.core_days} days within eps {self.eps} of one day: raise eps")
            centres = centroids(self.points, labels, labels.max() + 1)
            labels[noise] = squared_distances(self.points[:, noise], centres).argmin(axis=0)
            found = Grouping(labels, float(np.sqrt(squared / features)), int(noise.sum()))
            trials.append((found, squared_error(self.points, labels)))
        return trials


def squared_error(points: Floats, labels: Ints) -> float:
    """Of all days from their centroids."""
    return float(np.square(points.T - centroids(points, labels, int(labels.max()) + 1)[labels]).sum())


def elbow(errors: dict[int, float]) -> int:
    """The k whose error lies furthest below the straight line between the ends of the curve.

    >>> elbow({1: 1.0, 2: 0.6, 3: 0.2, 4: 0.18, 5: 0.17})
    3
    """
    ks, curve = np.array(list(errors)), np.array(list(errors.values()))
    below = np.interp(ks, ks[[0, -1]], curve[[0, -1]]) - curve
    # A curve that never bends gains as much from its last day as from any other.
    return int(ks[below.argmax()] if below.max() > 0 else ks[-1])


def _renumbered(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]
