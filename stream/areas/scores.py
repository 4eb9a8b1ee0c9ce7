"""How alike two partitions are, and how good one is. Labels are integers from 0.

Tests hold the scores to scikit-learn's. They are written out because importing it would double a short analysis.
"""

from typing import Any

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.events import significant

_SILHOUETTE_SAMPLE = 1000  # the exact score is quadratic in the buses


def contingency(one: Ints, other: Ints) -> Ints:
    rows, columns = int(one.max()) + 1, int(other.max()) + 1
    return np.bincount(one * columns + other, minlength=rows * columns).reshape(rows, columns)


def r_pos(one: Ints, other: Ints) -> float:
    """The absolute Pearson correlation, over all pairs of buses, of being in the same area.

    >>> r_pos(np.array([0, 0, 1, 1]), np.array([1, 1, 0, 0]))
    1.0
    """
    table = contingency(one, other).astype(float)
    pairs, both, in_one, in_other = (
        float((counts * (counts - 1)).sum() / 2)
        for counts in (table.sum(), table, table.sum(axis=1), table.sum(axis=0))
    )
    spread = in_one * (pairs - in_one) * in_other * (pairs - in_other)
    return min(1.0, abs(pairs * both - in_one * in_other) / float(np.sqrt(spread))) if spread else 0.0


def variation_of_information(one: Ints, other: Ints) -> float:
    """In nats: 0 for the same partition."""
    joint = contingency(one, other) / len(one)
    entropies = [-(p[p > 0] * np.log(p[p > 0])).sum() for p in (joint, joint.sum(axis=0), joint.sum(axis=1))]
    return max(0.0, round(float(2 * entropies[0] - entropies[1] - entropies[2]), 12))


def distances(points: Floats) -> Floats:
    """buses × buses, from features × buses."""
    centred = points - points.mean(axis=1, keepdims=True, dtype=float)
    squares = -2 * centred.T @ centred
    own = squares.diagonal() / 2
    squares -= own
    squares -= own[:, None]
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def mean_silhouette(apart: Floats, labels: Ints) -> float:
    """From the distances between all points, and labels with no number left out. A point on its own counts as 0."""
    members, sizes = np.eye(labels.max() + 1, dtype=bool)[labels], np.bincount(labels)
    sums = apart @ members.astype(float)
    inside, outside = (
        sums[members] / np.maximum(sizes[labels] - 1, 1),
        np.where(members, np.inf, sums / sizes).min(axis=1),
    )
    return float(((sizes[labels] > 1) * (outside - inside) / (np.maximum(inside, outside) + 1e-300)).mean())


def silhouette(points: Floats, labels: Ints) -> float | None:
    """points is features × buses. Past a thousand buses, the score of an even sample."""
    sample = even_sample(labels, _SILHOUETTE_SAMPLE)
    return silhouette_from(distances(points[:, sample]), labels[sample])


def silhouette_from(apart: Floats, labels: Ints) -> float | None:
    """From the distances between all points. None for one cluster, or one for each point."""
    present, compact = np.unique(labels, return_inverse=True)
    return mean_silhouette(apart, compact) if 1 < len(present) < len(labels) else None


def davies_bouldin(points: Floats, labels: Ints) -> float | None:
    """The mean over the clusters of the largest (their two spreads) / (the distance between their centroids)."""
    present, compact, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not 1 < len(present) < len(labels):
        return None
    centres = points @ np.eye(len(present))[compact] / sizes
    spreads, apart = (
        np.bincount(compact, np.linalg.norm(points - centres[:, compact], axis=0)) / sizes,
        distances(centres),
    )
    return float(((spreads + spreads[:, None]) / np.where(apart > 0, apart, np.inf)).max(axis=1).mean())


def couplings(centres: Floats) -> list[dict[str, Any]]:
    """The low-rank graph: every pair of centres. Coupling is 1 for the nearest pair, and falls as 1/distance."""
    ones, others = np.triu_indices(len(centres), 1)
    apart = np.linalg.norm(centres[ones] - centres[others], axis=1) + 1e-30
    return [
        {"from": int(one), "to": int(other), "coupling": significant(coupling)}
        for one, other, coupling in zip(ones, others, apart.min(initial=np.inf) / apart, strict=True)
    ]


def even_sample(order_by: Floats | Ints, size: int) -> Ints:
    """Positions spread evenly over the ranking, or all of them if they are few enough."""
    if len(order_by) <= size:
        return np.arange(len(order_by))
    return np.asarray(np.argsort(order_by, kind="stable")[np.linspace(0, len(order_by) - 1, size).round().astype(int)])
