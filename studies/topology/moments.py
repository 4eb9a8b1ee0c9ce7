"""All that the fit needs of any number of observations: their means and covariances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.studies.topology.algebra import median

CHANCE = 3.5  # standard errors that a moment reaches by chance in one test of 2,000
_ROUNDING = 1e-12  # a variance this far below the others is what float32 leaves of a constant


@dataclass(frozen=True, eq=False)
class Moments:
    """Of angles in radians and injections in per unit. The matrices are buses × buses."""

    degrees_of_freedom: int
    angles: Floats
    cross: Floats
    """Injections by angles."""
    injections: Floats

    @classmethod
    def of(cls, angle_rad: Floats, injection_pu: Floats) -> "Moments":
        """From observations × buses. Each bus's mean is left out, and with it any fixed offset of its PMU."""
        angle, injection = angle_rad - angle_rad.mean(axis=0), injection_pu - injection_pu.mean(axis=0)
        angle -= angle.mean(axis=1, keepdims=True)
        count = len(angle) - 1
        return cls(count, angle.T @ angle / count, injection.T @ angle / count, injection.T @ injection / count)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.degrees_of_freedom + other.degrees_of_freedom
        own, theirs = self.degrees_of_freedom / count, other.degrees_of_freedom / count
        return Moments(
            count,
            own * self.angles + theirs * other.angles,
            own * self.cross + theirs * other.cross,
            own * self.injections + theirs * other.injections,
        )

    @cached_property
    def typical_injection(self) -> float:
        """The median variance of the injections that vary."""
        power = self.injections.diagonal()
        return median(power[power > _ROUNDING * power.max()])

    @cached_property
    def distance(self) -> Floats:
        """The variance of the angle between each two buses."""
        own = self.angles.diagonal()
        return np.asarray(np.maximum(own[:, None] + own - 2 * self.angles, _ROUNDING * own.mean()))

    def select(self, buses: Ints) -> "Moments":
        both = np.ix_(buses, buses)
        return Moments(self.degrees_of_freedom, self.angles[both], self.cross[both], self.injections[both])

    def blurred(self, share: float) -> "Moments":
        """As if every injection had further noise, of this share of a typical one's spread."""
        noise = share**2 * self.typical_injection * np.eye(len(self.injections))
        return Moments(self.degrees_of_freedom, self.angles, self.cross, self.injections + noise)

    def scaled(self, factor: Floats) -> "Moments":
        """With each bus's injection multiplied by its factor."""
        column = factor[:, None]
        return Moments(self.degrees_of_freedom, self.angles, column * self.cross, column * self.injections * factor)
