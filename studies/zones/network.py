"""The DC model of a network, and electrical distance in it.

X is the pseudo-inverse of the susceptance matrix, and is never formed: all that is needed of it are
differences of its columns, which are the angles under a transfer, and cost one sparse solve each.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.errors import InputError
from phasorwatch.stream.text import listing


@dataclass(frozen=True, eq=False)
class Network:
    buses: tuple[str, ...]
    ends: Ints
    """branches × 2 nodes."""
    susceptance: Floats
    """For each branch, in per unit."""
    node_of_bus: Ints | None = None
    """Where closed switches join buses, or windings have a star point. Otherwise the nodes are the buses."""
    stated_areas: Ints | None = None
    """For each bus, from 0; -1 where the case states none."""

    def __post_init__(self) -> None:
        islands = self.parts(np.ones(len(self.ends), bool))[self.node]
        if islands.max() > islands.min():
            apart = [self.buses[bus] for bus in np.flatnonzero(islands != np.bincount(islands).argmax())]
            raise InputError(
                f"the network is in {len(np.unique(islands))} islands, and zones need one: "
                f"no path leads from the largest to {listing(apart)}"
            )

    @cached_property
    def node(self) -> Ints:
        """The node of each bus."""
        return np.arange(len(self.buses)) if self.node_of_bus is None else self.node_of_bus

    @cached_property
    def nodes(self) -> int:
        return int(max(self.node.max(), self.ends.max(initial=0))) + 1

    @cached_property
    def incidence(self) -> Any:
        """Sparse, branches × nodes: 1 where a branch starts and -1 where it ends."""
        branches = len(self.ends)
        places = (np.repeat(np.arange(branches), 2), self.ends.ravel())
        return sparse.csr_array((np.tile([1.0, -1.0], branches), places), shape=(branches, self.nodes))

    @cached_property
    def _factors(self) -> Any:
        # The first node is the reference, not the slack: then not even rounding depends on the slack bus.
        matrix = (self.incidence.T @ sparse.diags_array(self.susceptance) @ self.incidence).tocsc()
        try:
            return splu(matrix[1:, 1:])
        except RuntimeError:
            raise InputError("the network has no DC power flow: its reactances cancel each other") from None

    def parts(self, closed: Bools) -> Ints:
        """The island of each node, with only these branches closed."""
        joined = self.incidence[np.flatnonzero(closed)]
        return np.asarray(connected_components(joined.T @ joined)[1], np.int64)

    def angles(self, injections: Floats) -> Floats:
        """cases × nodes in radians, the first node's being 0, for injections (cases × nodes) that balance."""
        return np.pad(self._factors.solve(np.ascontiguousarray(injections.T[1:])).T, ((0, 0), (1, 0)))

    def transfers(self, ends: Ints) -> Floats:
        """pairs × nodes: the angles when one per unit goes from the first of a pair to the second."""
        injections = np.zeros((len(ends), self.nodes))
        injections[np.arange(len(ends))[:, None], ends] = (1, -1)
        return self.angles(injections)

    def average_distance(self, ends: Ints) -> Floats:
        """pairs × nodes: (r_uk − r_vk)/2 for each pair (u, v) and node k, where r_ij = X_ii + X_jj − 2·X_ij."""
        angles = self.transfers(ends)
        return np.asarray(np.take_along_axis(angles, ends, axis=1).mean(axis=1, keepdims=True) - angles)
