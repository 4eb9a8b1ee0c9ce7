"""The likelihood of a set of lines, when both angles and injections are measured with error.

With L the lines' Laplacian, the mismatch r = p − L·θ has covariance Σ = U + L·D·L, where U and D are the
diagonal error variances of injections and angles. Given the injections, the angles have the deviance

    tr(Σ⁻¹·cov r) + log det Σ − 2·log det L

for each observation. With exact angles its first term is the paper's least squares, at both ends of every line
at once. Σ undoes the shrinking that noisy regressors cause. The last term keeps a bus that injects nothing in
the network: least squares alone fits it perfectly by cutting it off.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.topology.moments import Moments


@dataclass(frozen=True, eq=False)
class Noise:
    """Variances, in per unit and radians."""

    injection: Floats
    """For each bus: measurement error, and whatever else the lines do not explain."""
    angle: Floats
    """For each bus."""


def across(matrix: Floats, ends: Ints) -> Floats:
    """aᵀ·matrix·a for each pair of buses, where a is +1 at one end and −1 at the other."""
    i, j = ends.T
    return np.asarray(matrix[i, i] + matrix[j, j] - matrix[i, j] - matrix[j, i])


def _across_all(matrix: Floats) -> Floats:
    half = matrix.diagonal() - matrix
    return np.asarray(half + half.T)


def between(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """aᵀ·matrix·b for the pairs a of rows and b of columns."""
    half = matrix.take(columns[:, 0], axis=1) - matrix.take(columns[:, 1], axis=1)
    whole = half.take(rows[:, 0], axis=0)
    whole -= half.take(rows[:, 1], axis=0)
    return whole


def cholesky(matrix: Floats) -> Floats:
    factor, failed = lapack.dpotrf(matrix.T, lower=True)  # it is symmetric, and LAPACK's order spares a copy
    if failed:
        raise np.linalg.LinAlgError("not positive definite")
    return np.asarray(factor)


def inverse_from(factor: Floats) -> Floats:
    lower = lapack.dpotri(factor, lower=True)[0]
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return np.asarray(whole)


class Model:
    """Lines that connect all buses, held against the data. Raises LinAlgError if they do not connect them."""

    def __init__(self, moments: Moments, ends: Ints, susceptance: Floats, noise: Noise) -> None:
        self.moments, self.ends, self.susceptance, self.noise = moments, ends, susceptance, noise
        buses, (i, j), b = len(moments.angles), ends.T, susceptance
        entries = np.concatenate([b, b, -b, -b]), (np.concatenate([i, j, i, j]), np.concatenate([i, j, j, i]))
        self._laplacian = laplacian = sparse.csr_array(entries, shape=(buses, buses))
        grounded = laplacian.toarray()
        covariance = cholesky(laplacian @ (noise.angle[:, None] * grounded) + np.diag(noise.injection))
        grounded[0, 0] += np.median(b)
        self._grounded = cholesky(grounded)
        self.weight = inverse_from(covariance)
        self._mismatch_by_angle = moments.cross - laplacian @ moments.angles
        mismatch_by_injection = moments.injections - laplacian @ moments.cross.T
        self.mismatch = mismatch_by_injection - (laplacian @ self._mismatch_by_angle.T).T
        """The covariance of p − L·θ."""
        log_det_laplacian = 2 * np.log(self._grounded.diagonal()).sum() - np.log(np.median(b))
        self.deviance = moments.degrees_of_freedom * float(
            np.vdot(self.weight, self.mismatch) + 2 * np.log(covariance.diagonal()).sum() - 2 * log_det_laplacian
        )

    @cached_property
    def reactance(self) -> Floats:
        """An inverse of L, good for differences between buses."""
        return inverse_from(self._grounded)

    @cached_property
    def _weighted_mismatch(self) -> Floats:
        return np.asarray(self.weight @ self.mismatch)

    @cached_property
    def _gain(self) -> Floats:
        """What a mismatch says about the errors of the angles: the best guess of the true ones is θ + gain·r."""
        return np.asarray(self.noise.angle[:, None] * (self._laplacian @ self.weight))

    @cached_property
    def _unexplained(self) -> Floats:
        """How the injections' errors move the angles, weighted."""
        return self.reactance - self._gain.T

    @cached_property
    def _mismatch_by_true_angle(self) -> Floats:
        return np.asarray(self._mismatch_by_angle + self.noise.angle * (self._laplacian @ self._weighted_mismatch).T)

    @cached_property
    def _true_angles(self) -> Floats:
        both = self._gain @ (self._mismatch_by_angle + self._mismatch_by_true_angle)
        return np.asarray(self.moments.angles + (both + both.T) / 2)

    @cached_property
    def _slope(self) -> Floats:
        return np.asarray(self.weight @ self._mismatch_by_true_angle + self._unexplained)

    def score(self, pairs: Ints) -> Floats:
        """The slope of the log likelihood by each pair's susceptance."""
        return self.moments.degrees_of_freedom * across(self._slope, pairs)

    def information(self, rows: Ints, columns: Ints) -> Floats:
        """Fisher's, between the susceptances of two lists of pairs."""
        total = between(self.weight, rows, columns) * between(self._true_angles, rows, columns)
        forth = between(self._unexplained, rows, columns)
        total += forth * (forth.T if rows is columns else between(self._unexplained.T, rows, columns))
        return self.moments.degrees_of_freedom * total

    def own_information(self, pairs: Ints) -> Floats:
        """The diagonal of information(pairs, pairs)."""
        total = across(self.weight, pairs) * across(self._true_angles, pairs) + across(self._unexplained, pairs) ** 2
        return self.moments.degrees_of_freedom * total

    def steepness(self) -> Floats:
        """buses × buses: the score of every pair over the root of its own information, but for a common factor."""
        slope, weight, angles, unexplained = map(
            _across_all, (self._slope, self.weight, self._true_angles, self._unexplained)
        )
        steepness = slope / np.sqrt(np.maximum(weight * angles + unexplained**2, np.finfo(float).tiny))
        np.fill_diagonal(steepness, -np.inf)
        return np.asarray(steepness)

    def error_shares(self) -> tuple[Floats, Floats]:
        """For the error of each injection and each angle (2 × buses), the weighted mismatch that is seen, and that
        which its variance leads one to expect. At the likeliest variances the two are equal."""
        seen, laplacian = self._weighted_mismatch @ self.weight, self._laplacian
        both = [[each.diagonal(), laplacian.multiply(laplacian @ each).sum(axis=1)] for each in (seen, self.weight)]
        shares = np.maximum(both, 1e-300) * [self.noise.injection, self.noise.angle]
        return shares[0], shares[1]
