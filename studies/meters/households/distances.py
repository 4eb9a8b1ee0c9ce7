"""The distances between households. All but Fréchet's are Euclidean after a change of coordinates."""

from collections.abc import Callable, Sequence

import numpy as np

from phasorwatch.stream.arrays import Floats, kernel
from phasorwatch.stream.errors import InputError

_MOST_COORDINATES = 128  # of longer rows, such as raw readings, only the leading principal components are kept
_HOUSEHOLDS_PER_FEATURE = 2  # with fewer the covariance is near singular, and whitening makes all pairs equally far
_ROUNDING = 1e-6  # a feature that varies less is constant, and must not be scaled up
_FRECHET_REACH = 0.25  # moving this share along a curve costs as much as its whole height: 12 of 48 hours


def coordinates(blocks: list[Floats], distance: str, weights: Sequence[float], seed: int) -> Floats:
    """blocks are households × numbers, one for each kind of feature. Without weights, each kind counts equally."""
    width = sum(block.shape[1] for block in blocks)
    if weights and len(weights) not in (len(blocks), width):
        raise InputError(
            f"{len(weights)} weights: give one for each kind of feature ({len(blocks)}) or for each number ({width})"
        )
    if len(blocks) > 1 and len(weights) != width:
        blocks = [block / max(np.sqrt(block.var(axis=0).sum()), _ROUNDING) for block in blocks]
    points = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    points = points - points.mean(axis=0)
    if weights:
        each = weights if len(weights) == width else np.repeat(weights, [block.shape[1] for block in blocks])
        points *= np.sqrt(each)
    elif distance != "euclidean":
        spread = points.std(axis=0, ddof=1)
        points /= np.where(spread > _ROUNDING, spread, np.inf)
    if distance == "mahalanobis":
        points = _whitened(points)
    if width > _MOST_COORDINATES:
        from sklearn.utils.extmath import randomized_svd

        left, sizes, _ = randomized_svd(points, min(_MOST_COORDINATES, len(points)), n_iter=2, random_state=seed)
        points = left * sizes
    return points.astype(float)


def _whitened(points: Floats) -> Floats:
    from sklearn.covariance import oas

    is_ample = len(points) > _HOUSEHOLDS_PER_FEATURE * points.shape[1]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T) if is_ample else oas(points)[0]))
    kept = variances > 1e-10 * variances.max()
    return np.asarray(points @ axes[:, kept] / np.sqrt(variances[kept])) if kept.any() else points


def frechet_distances(rows: Floats, on_progress: Callable[[float], None]) -> Floats:
    """households × households. A row is a curve of (position, value): on values alone, a morning peak would be
    the same as an evening peak."""
    count, length = rows.shape
    step = float(np.median(np.ptp(rows, axis=1))) / (_FRECHET_REACH * length)
    curves = np.stack([np.broadcast_to(step * np.arange(length), rows.shape), rows], axis=2).astype(float)
    by_point = curves.transpose(1, 2, 0)
    distances = np.zeros((count, count))
    for row in range(1, count):
        distances[row, :row] = frechet_to_many(np.ascontiguousarray(curves[row]), by_point[:, :, :row].copy())
        on_progress(((row + 1) / count) ** 2)
    return distances + distances.T


@kernel
def frechet_to_many(curve: Floats, others: Floats) -> Floats:
    """The discrete Fréchet distance, by Eiter and Mannila's recursion. curve is points × coordinates, and
    others is points × coordinates × curves, so that the inner loops vectorise."""
    length, coordinates, count = others.shape
    above, leash = np.full((length + 1, count), np.inf), np.full((length + 1, count), np.inf)
    above[0] = 0
    squared = np.empty(count)
    for i in range(len(curve)):
        leash[0] = np.inf
        for j in range(length):
            squared[:] = 0
            for axis in range(coordinates):
                values, own = others[j, axis], curve[i, axis]
                for other in range(count):
                    squared[other] += (values[other] - own) ** 2
            both, up, left, here = above[j], above[j + 1], leash[j], leash[j + 1]
            for other in range(count):
                here[other] = max(squared[other], min(both[other], up[other], left[other]))
        above, leash = leash, above
    return np.asarray(np.sqrt(above[length]))
