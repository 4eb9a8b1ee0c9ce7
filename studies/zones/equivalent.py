"""Equivalents that give the tie-line flows from nothing but each zone's total injection, and their errors."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.studies.zones.network import Network
from phasorwatch.studies.zones.zoning import Zoning

_NO_VARIATION = 1e-9  # of the largest: the totals sum to zero, and a zone may inject nothing


@dataclass(frozen=True, eq=False)
class ZonalModel:
    """outputs = base + (the changes of the zones' totals) · factors"""

    labels: Ints
    """For each node."""
    factors: Floats
    """zones × outputs."""
    base: Floats

    @classmethod
    def fitted(cls, labels: Ints, changes: Floats, outputs: Floats, base: Floats | None = None) -> "ZonalModel":
        """By least squares on scenarios: changes is scenarios × nodes, and outputs scenarios × outputs.
        The base is fitted too unless it is given."""
        totals = zone_totals(labels, changes)
        if len(totals) < 2 * totals.shape[1]:
            raise InputError(
                f"too few observations: the factors of {totals.shape[1]} zones need {2 * totals.shape[1]} "
                f"scenarios that solve, and there are {len(totals)}"
            )
        if base is not None:
            return cls(labels, np.linalg.pinv(totals, _NO_VARIATION) @ (outputs - base), base)
        factors = np.linalg.pinv(totals - totals.mean(axis=0), _NO_VARIATION) @ outputs
        return cls(labels, factors, outputs.mean(axis=0) - totals.mean(axis=0) @ factors)

    @classmethod
    def of_paper(cls, zoning: Zoning, injection: Floats) -> "ZonalModel":
        """One bus for each zone, with the lines between two zones merged. A tie within a zone carries nothing."""
        labels, ties = zoning.node_labels, zoning.ties
        across = merged(zoning).transfers(labels[ties.ends]) * (labels[ties.ends[:, :1]] != labels[ties.ends[:, 1:]])
        factors = across.T * ties.susceptance
        return cls(labels, factors, zone_totals(labels, injection) @ factors)

    def predict(self, changes: Floats) -> Floats:
        return np.asarray(self.base + zone_totals(self.labels, changes) @ self.factors)


def zone_totals(labels: Ints, injections: Floats) -> Floats:
    """… × zones, from … × nodes."""
    return np.asarray(injections @ np.eye(labels.max() + 1)[labels])


def merged(zoning: Zoning) -> Network:
    network = zoning.ties.network
    ends = np.sort(zoning.node_labels[network.ends], axis=1)
    between = ends[:, 0] != ends[:, 1]
    pairs, pair = np.unique(ends[between], axis=0, return_inverse=True)
    names = tuple(f"zone {zone}" for zone in range(zoning.k))
    return Network(names, pairs, np.bincount(pair, network.susceptance[between]).astype(float))


def net_error_percent(predicted: Floats, true: Floats) -> float | None:
    """The mean absolute error of the ties' summed flow, over its mean absolute value. Both are scenarios × ties."""
    size = np.abs(true.sum(axis=-1)).mean()
    if size <= _NO_VARIATION * max(1, np.abs(true).max()):
        return None
    return float(100 * np.abs((predicted - true).sum(axis=-1)).mean() / size)
