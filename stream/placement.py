"""Where to draw the buses when nothing gives their coordinates."""

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints

_PIVOTS = 50
_MOST_IN_A_TREE = 300  # past this its buses overlap
_MOST_SMOOTHED, _SMOOTHING_STEPS = 1000, 60  # smoothing is quadratic, and matters only where single buses show


def graph_positions(ends: Ints, nodes: int) -> Floats:
    """nodes × 2, so that distances in the plane follow the number of branches between two nodes (pivot MDS)."""
    from scipy import sparse
    from scipy.sparse.csgraph import shortest_path

    graph = sparse.csr_array((np.ones(len(ends)), ends.T.astype(np.int32)), shape=(nodes, nodes))
    pivots = np.arange(nodes) if nodes <= _MOST_SMOOTHED else np.linspace(0, nodes - 1, _PIVOTS).astype(int)
    hops = shortest_path(graph, directed=False, unweighted=True, indices=pivots)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1  # an island lies beyond the farthest bus
    squares = np.square(hops.T)
    squares = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    vectors, values, _ = np.linalg.svd(squares, full_matrices=False)
    positions = np.zeros((nodes, 2))
    positions[:, : min(2, nodes)] = vectors[:, :2] * np.sqrt(values[:2] / 2)
    return _smoothed(positions, hops) if nodes <= _MOST_SMOOTHED else positions


def likeness_positions(points: Floats, labels: Ints) -> tuple[Floats, Ints]:
    """Places for buses from how they move (features × buses), and the tree that joins each to the most alike.
    The leading components themselves would crowd most buses into a corner."""
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial.distance import pdist, squareform

    if len(labels) > _MOST_IN_A_TREE:
        return _tiled(points, labels), np.zeros((0, 2), np.int64)
    apart = squareform(pdist(points.T))
    # A step into another area is the longest, so that each area is one branch. No length is 0, which means no link.
    lengths = 1 + apart / (apart.max() or 1) + 2 * (labels[:, None] != labels)
    links = np.column_stack(minimum_spanning_tree(np.triu(lengths, 1)).nonzero())
    return graph_positions(links, len(labels)), links


def _tiled(points: Floats, labels: Ints) -> Floats:
    """An even sheet, with a band for each area: across by the leading component, and down by the second."""
    first, second = np.linalg.eigh(points @ points.T)[1].T[[-1, -2]] @ points
    band = (np.bincount(labels, first) / np.bincount(labels)).argsort().argsort()[labels]
    height = int(np.sqrt(len(labels) / 2))
    column = np.lexsort([first, band]).argsort() // height
    return np.column_stack([column + band, np.lexsort([second, band, column]).argsort() % height]).astype(float)


def _smoothed(positions: Floats, hops: Floats) -> Floats:
    """Stress majorisation, which parts the radial buses that scaling leaves on top of each other."""
    weights = 1 / np.square(np.where(hops > 0, hops, np.inf))
    places = positions @ (1, 1j) + 0.01 * np.exp(1j * np.arange(len(positions)))
    for _ in range(_SMOOTHING_STEPS * (len(places) > 1)):
        apart = places[:, None] - places
        places = (weights * (places + hops * apart / (np.abs(apart) + 1e-12))).sum(axis=1) / weights.sum(axis=1)
    return np.column_stack([places.real, places.imag])
