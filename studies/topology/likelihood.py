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

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.topology.algebra import across, between, cholesky, inverse_from, laplacian_times
from phasorwatch.studies.topology.moments import Moments

_CUT = 1e-12  # of the stiffest bus: a pivot this small is what rounding leaves of an island's zero


@dataclass(frozen=True, eq=False)
class Noise:
    """Variances, in per unit and radians."""

    injection: Floats
    """For each bus: measurement error, and whatever else the lines do not explain."""
    angle: Floats
    """For each bus."""


class Wiring:
    """Lines that connect all buses, held against the data. Raises LinAlgError if they do not connect them."""

    def __init__(self, moments: Moments, ends: Ints, susceptance: Floats) -> None:
        self.moments, self.ends, self.susceptance = moments, ends, susceptance
        self.laplacian = self.times(np.eye(len(moments.angles)))
        own, ground = self.laplacian.diagonal(), np.zeros(len(self.laplacian))
        ground[0] = own[0]
        self._grounded = cholesky(self.laplacian, ground)
        pivots = self._grounded.diagonal() ** 2
        if pivots.min() < _CUT * own.max():
            raise np.linalg.LinAlgError("the lines leave an island")
        self.log_det = np.log(pivots).sum() - np.log(own[0])
        self.mismatch_by_angle = moments.cross - self.times(moments.angles)
        explained = self.times((moments.cross + self.mismatch_by_angle).T)
        self.mismatch = moments.injections - (explained + explained.T) / 2
        """The covariance of p − L·θ."""

    def times(self, matrix: Floats) -> Floats:
        """L·matrix"""
        return laplacian_times(self.ends, self.susceptance, np.ascontiguousarray(matrix))

    @cached_property
    def reactance(self) -> Floats:
        """An inverse of L, good for differences between buses."""
        return inverse_from(self._grounded)


class Model:
    """Raises LinAlgError if the variances are too far apart for the precision of a float."""

    def __init__(self, wiring: Wiring, noise: Noise) -> None:
        self.wiring, self.noise = wiring, noise
        self.moments, self.ends, self.susceptance = wiring.moments, wiring.ends, wiring.susceptance
        covariance = cholesky(wiring.times(noise.angle[:, None] * wiring.laplacian), noise.injection)
        self._weight = inverse_from(covariance)
        self.deviance = self.moments.degrees_of_freedom * float(
            np.vdot(self._weight, wiring.mismatch) + 2 * np.log(covariance.diagonal()).sum() - 2 * wiring.log_det
        )

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats, Floats]:
        """The slope of the log likelihood by L, the true angles' covariance, and how the injections' errors move
        the angles, weighted."""
        wiring = self.wiring
        # What a mismatch says about the errors of the angles: the best guess of the true ones is θ + gain·r.
        gain = self.noise.angle[:, None] * wiring.times(self._weight)
        mismatch_by_true_angle = wiring.mismatch_by_angle + wiring.mismatch @ gain.T
        both = gain @ (wiring.mismatch_by_angle + mismatch_by_true_angle)
        unexplained = wiring.reactance - gain.T
        slope = self._weight @ mismatch_by_true_angle + unexplained
        return slope, self.moments.angles + (both + both.T) / 2, unexplained

    def score(self, pairs: Ints) -> Floats:
        """The slope of the log likelihood by each pair's susceptance."""
        return self.moments.degrees_of_freedom * across(self._derivatives[0], pairs)

    def information(self, rows: Ints, columns: Ints) -> Floats:
        """Fisher's, between the susceptances of two lists of pairs."""
        _, true_angles, unexplained = self._derivatives
        total = between(self._weight, rows, columns) * between(true_angles, rows, columns)
        forth = between(unexplained, rows, columns)
        total += forth * (forth.T if rows is columns else between(unexplained.T.copy(), rows, columns))
        total *= self.moments.degrees_of_freedom
        return total

    def own_information(self, pairs: Ints) -> Floats:
        """The diagonal of information(pairs, pairs)."""
        _, true_angles, unexplained = self._derivatives
        total = across(self._weight, pairs) * across(true_angles, pairs) + across(unexplained, pairs) ** 2
        return self.moments.degrees_of_freedom * total

    def error_shares(self) -> tuple[Floats, Floats]:
        """For the error of each injection and each angle (2 × buses), the weighted mismatch that is seen, and that
        which its variance leads one to expect. At the likeliest variances the two are equal."""
        wiring, weight = self.wiring, self._weight
        both = [
            [each.diagonal(), np.einsum("ij,ij->i", wiring.laplacian, wiring.times(each))]
            for each in (weight @ wiring.mismatch @ weight, weight)
        ]
        shares = np.maximum(both, 1e-300) * [self.noise.injection, self.noise.angle]
        return shares[0], shares[1]
