"""The likelihood keeps the network in one piece. This finds the lines that exist for no other reason."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from phasorwatch.stream.arrays import Bools
from phasorwatch.studies.topology.likelihood import Model
from phasorwatch.studies.topology.moments import CHANCE

_BALANCED = 0.02  # variance of a part's total injection over the sum of its buses': what noise and losses leave
_ADRIFT = 10.0  # variance of the angle across a line, over a typical line's


def between_islands(model: Model, metered: Bools) -> Bools:
    """The lines across each cut whose angle bears no relation to what the smaller side injects, where that side
    balances itself, or hangs by one line and swings widely."""
    moments, ends = model.moments, model.ends
    distance, power = moments.distance, moments.injections.diagonal()
    typical_swing = np.median(distance[*ends.T])
    idle = np.zeros(len(ends), bool)
    for i, j, side in _cuts(model):
        crossing = side[ends[:, 0]] != side[ends[:, 1]]
        total = moments.injections[np.ix_(side, side)].sum()
        balanced = total < _BALANCED * power[side].sum()
        adrift = crossing.sum() == 1 and distance[i, j] > _ADRIFT * typical_swing
        flow_by_angle = (moments.cross[side, i] - moments.cross[side, j]).sum()
        unrelated = flow_by_angle**2 * moments.degrees_of_freedom <= CHANCE**2 * total * distance[i, j]
        # An exact balance leaves rounding errors, which may relate to anything.
        if metered[side].all() and (balanced or adrift) and (unrelated or total < 1e-9 * power[side].sum()):
            idle |= crossing
    return idle


def _cuts(model: Model) -> Iterator[tuple[int, int, Bools]]:
    """Each line of the tree of stiffest lines, and the smaller part that it cuts off."""
    buses = len(model.weight)
    graph = sparse.csr_array((1 / model.susceptance, tuple(model.ends.T)), shape=(buses, buses))
    order, parent = breadth_first_order(minimum_spanning_tree(graph), 0, directed=False)
    below = np.eye(buses, dtype=bool)
    for bus in order[:0:-1]:
        below[parent[bus]] |= below[bus]
        yield bus, parent[bus], below[bus] if 2 * below[bus].sum() <= buses else ~below[bus]
