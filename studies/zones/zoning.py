"""The paper's Algorithm 1: k-means++ on each bus's average electrical distance to the tie-lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phasorwatch.stream.areas import kmeans, scores
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.events import significant
from phasorwatch.studies.zones.network import Network
from phasorwatch.studies.zones.ties import Ties

MAX_ZONES = 200
MOST_BY_SILHOUETTE = 10  # radial buses share their distances, so the silhouette creeps to 1 as k grows
_OTHER_SEEDS = 5
_FEW_BUSES = 300  # the monitor's fit is 30 times as fast, but samples a larger grid and would miss small zones


@dataclass(frozen=True, eq=False)
class Zoning:
    ties: Ties
    labels: Ints
    """For each bus. Zones are numbered in the order of their first buses."""
    seed: int
    weights: Floats | None

    @classmethod
    def fit(cls, ties: Ties, k: int, seed: int, weights: Floats | None = None) -> "Zoning":
        """With a weight for each bus, the variance of its injection, k-means minimises the variance of the ties'
        flows that the zones' totals leave unexplained. A distance times the tie's susceptance is a shift factor."""
        most = most_zones(ties)
        if not 2 <= k <= most:
            raise InputError(f"k is {k}, but the buses' distances to these tie-lines allow 2 to {most} zones")
        if weights is not None:
            labels = kmeans.full_fit(ties.points * ties.susceptance[:, None], k, seed, weights=weights)[0]
        elif len(ties.network.buses) > _FEW_BUSES:
            labels = kmeans.full_fit(ties.points, k, seed)[0]
        else:
            labels = kmeans.cold_fit(np.ascontiguousarray(ties.points, np.float32), k, seed)
        _, first, compact = np.unique(labels, return_index=True, return_inverse=True)
        return cls(ties, first.argsort().argsort()[compact], seed, weights)

    @classmethod
    def by_silhouette(cls, ties: Ties, seed: int, most: int = MOST_BY_SILHOUETTE) -> "Zoning":
        candidates = range(2, max(2, min(most, most_zones(ties))) + 1)
        return max((cls.fit(ties, k, seed) for k in candidates), key=lambda zoning: zoning.silhouette or -1)

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def points(self) -> Floats:
        return self.ties.points

    @cached_property
    def centroids(self) -> Floats:
        return kmeans.centroids(self.points, self.labels, self.k)

    @cached_property
    def node_labels(self) -> Ints:
        """A node that is no bus, such as a transformer's star point, joins the nearest zone."""
        labels = kmeans.squared_distances(self.ties.distances, self.centroids).argmin(axis=0)
        labels[self.ties.network.node] = self.labels
        return np.asarray(labels)

    @cached_property
    def silhouette(self) -> float | None:
        return scores.silhouette(self.points, self.labels)

    @property
    def spreads(self) -> Floats:
        """For each zone, the RMS distance of its buses from its centroid, in per unit."""
        squares = np.square(self.points - self.centroids[self.labels].T).sum(axis=0)
        return np.sqrt(np.bincount(self.labels, squares) / np.bincount(self.labels))

    @cached_property
    def variation_of_information(self) -> float:
        """The mean, against the zones that other seeds give."""
        others = (Zoning.fit(self.ties, self.k, (self.seed + 1 + n) % 2**31, self.weights) for n in range(_OTHER_SEEDS))
        return float(np.mean([scores.variation_of_information(self.labels, other.labels) for other in others]))

    @cached_property
    def pilots(self) -> Ints:
        return kmeans.nearest_members(self.points, self.labels)

    def to_dict(self) -> dict[str, Any]:
        buses, sizes = self.ties.network.buses, np.bincount(self.labels)
        # What a zone explains is its part of the spread of all buses about their common mean.
        offsets = np.square(self.centroids - self.points.mean(axis=1)).sum(axis=1)
        explains = sizes * offsets / (len(buses) * self.points.var(axis=1).sum())
        figures = {
            "silhouette": self.silhouette,
            "davies_bouldin": scores.davies_bouldin(self.points, self.labels),
            "variation_of_information": self.variation_of_information,
        }
        return {
            "k": self.k,
            "labels": dict(zip(buses, self.labels.tolist(), strict=True)),
            "tie_lines": self.ties.names,
            **{name: None if value is None else round(value, 4) for name, value in figures.items()},
            "critical_buses": [buses[pilot] for pilot in self.pilots[np.argsort(-explains, kind="stable")]],
            "zones": [
                {
                    "zone": zone,
                    "buses": int(sizes[zone]),
                    "pilot": buses[self.pilots[zone]],
                    "spread": significant(round(spread, 12)),
                    "explains": significant(explains[zone]),
                }
                for zone, spread in enumerate(self.spreads)
            ],
            "graph": scores.couplings(self.centroids),
        }


def most_zones(ties: Ties) -> int:
    return min(MAX_ZONES, kmeans.distinct(ties.points))


def find_zoning(network: Network, tie_lines: Sequence[str] | str = (), k: int | None = None, seed: int = 0) -> Zoning:
    """Zones from the lines alone, with no operating point."""
    ties = Ties.of(network, tie_lines)
    return Zoning.by_silhouette(ties, seed) if k is None else Zoning.fit(ties, k, seed)
