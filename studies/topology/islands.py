"""The likelihood keeps the network in one piece. This finds the lines that exist for no other reason."""

import numpy as np

from phasorwatch.stream.arrays import Bools, Ints
from phasorwatch.studies.topology.algebra import median, spanning_tree
from phasorwatch.studies.topology.likelihood import Model
from phasorwatch.studies.topology.moments import CHANCE

_BALANCED = 0.02  # variance of a part's total injection over the sum of its buses': what noise and losses leave
_ADRIFT = 10.0  # variance of the angle across a line, over a typical line's


def between_islands(model: Model, metered: Bools) -> Bools:
    """The lines across each cut whose angle bears no relation to what the smaller side injects, where that side
    balances itself, or hangs by one line and swings widely."""
    moments, ends = model.moments, model.ends
    tree = spanning_tree(model.wiring.laplacian)  # the stiffest lines are its most negative entries
    sides = _smaller_sides(tree)
    crossing, members = sides[:, ends[:, 0]] != sides[:, ends[:, 1]], sides.astype(float)
    swing, apart = moments.distance[*tree.T], members @ moments.injections.diagonal()
    total = np.einsum("cb,cb->c", members @ moments.injections, members)
    flow_by_angle = np.einsum("cb,bc->c", members, moments.cross[:, tree[:, 0]] - moments.cross[:, tree[:, 1]])
    balanced = total < _BALANCED * apart
    adrift = (crossing.sum(axis=1) == 1) & (swing > _ADRIFT * median(moments.distance[*ends.T]))
    unrelated = flow_by_angle**2 * moments.degrees_of_freedom <= CHANCE**2 * total * swing
    unrelated |= total < 1e-9 * apart  # an exact balance leaves rounding errors, which may relate to anything
    return np.asarray(crossing[(metered | ~sides).all(axis=1) & (balanced | adrift) & unrelated].any(axis=0))


def _smaller_sides(tree: Ints) -> Bools:
    """lines × buses: the smaller part that each line of the tree cuts off."""
    below = np.eye(len(tree) + 1, dtype=bool)
    for parent, bus in tree[::-1].tolist():
        below[parent] |= below[bus]
    sides = below[tree[:, 1]]
    return np.asarray(sides ^ (2 * sides.sum(axis=1, keepdims=True) > len(below)))
