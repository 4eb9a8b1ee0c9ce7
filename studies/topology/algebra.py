"""Matrices and graphs for the fit. On tens of buses, SciPy's sparse arrays and checks cost more than the arithmetic."""

import numpy as np
from scipy.linalg import lapack

from phasorwatch.stream.arrays import Floats, Ints, kernel


def median(values: Floats) -> float:
    """NumPy's takes ten times as long on a short vector."""
    ranked = np.sort(values)
    return float(ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2


def cholesky(matrix: Floats, added: Floats) -> Floats:
    """The lower factor of a symmetric matrix, with something added to its diagonal."""
    whole = matrix.copy()
    whole.ravel()[:: len(whole) + 1] += added
    factor, failed = lapack.dpotrf(whole.T, lower=True, overwrite_a=True)  # LAPACK's order spares a copy
    if failed:
        raise np.linalg.LinAlgError("not positive definite")
    return np.asarray(factor)


def inverse_from(factor: Floats) -> Floats:
    upper = lapack.dpotri(factor, lower=True)[0].T
    whole = upper + upper.T
    whole.ravel()[:: len(whole) + 1] /= 2
    return np.asarray(whole)


@kernel
def laplacian_times(ends: Ints, susceptance: Floats, matrix: Floats) -> Floats:
    product = np.zeros(matrix.shape)
    for line in range(len(ends)):
        i, j, b = ends[line, 0], ends[line, 1], susceptance[line]
        for column in range(matrix.shape[1]):
            flow = b * (matrix[i, column] - matrix[j, column])
            product[i, column] += flow
            product[j, column] -= flow
    return product


@kernel
def across(matrix: Floats, ends: Ints) -> Floats:
    """aᵀ·matrix·a for each pair of buses, where a is +1 at one end and −1 at the other."""
    values = np.empty(len(ends))
    for pair in range(len(ends)):
        i, j = ends[pair, 0], ends[pair, 1]
        values[pair] = matrix[i, i] - matrix[i, j] + (matrix[j, j] - matrix[j, i])
    return values


@kernel
def between(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """aᵀ·matrix·b for the pairs a of rows and b of columns."""
    values, half = np.empty((len(rows), len(columns))), np.empty(len(matrix))
    for row in range(len(rows)):
        one, other = matrix[rows[row, 0]], matrix[rows[row, 1]]
        for bus in range(len(half)):
            half[bus] = one[bus] - other[bus]
        for column in range(len(columns)):
            values[row, column] = half[np.uint64(columns[column, 0])] - half[np.uint64(columns[column, 1])]
    return values


@kernel
def spanning_tree(distance: Floats) -> Ints:
    """The shortest, by Prim's method: pairs of a bus that is in the tree, from the first on, and the next to join."""
    buses = len(distance)
    tree, nearest, outside = np.empty((buses - 1, 2), np.int64), np.zeros(buses, np.int64), np.ones(buses, np.int64)
    last = 0
    for line in range(buses - 1):
        outside[last], best = 0, -1
        for bus in range(buses):
            if outside[bus]:
                if distance[last, bus] < distance[nearest[bus], bus]:
                    nearest[bus] = last
                if best < 0 or distance[nearest[bus], bus] < distance[nearest[best], best]:
                    best = bus
        tree[line, 0], tree[line, 1], last = nearest[best], best, best
    return tree
