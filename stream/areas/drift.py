"""Notices that the grid has changed, with river's Page-Hinkley test.

Whitened by components that were learned some time ago, the observations of an unchanged grid point in
all directions. A changed grid adds a direction that used to be rare, so they begin to line up. The
score is how well each lines up with those just before it, and ignores size: a busier hour is no drift.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.areas.sketch import Sketch
from phasorwatch.stream.arrays import Floats, bare_kernel
from phasorwatch.stream.products import dot

_REFRESH = 30  # observations; the reference is one to two of these old, so that it cannot absorb a change
_RECENT = 16
_KEPT_SCORES = 100
_ALLOWED_RISE, _THRESHOLD = 0.35, 7.0  # of the score, which is a logarithm


class DriftWatch:
    def __init__(self, buses: int) -> None:
        self.recent = np.zeros((_RECENT, buses), np.float32)
        """A ring of observations, each of length 1 once whitened."""
        self.filled = 0
        self.reference: Floats | None = None
        self.next_reference: Floats | None = None
        self.scores: list[float] = []
        """river's state cannot be saved but by pickle, so the test is rebuilt from these."""
        self._test: Any = None
        self._weighted = np.empty(buses, np.float32)

    def clear(self) -> None:
        self.recent[:], self.filled = 0, 0
        self.reference, self.next_reference, self.scores, self._test = None, None, [], None

    def has_drifted(self, observation: Floats, sketch: Sketch) -> bool:
        if sketch.count and sketch.count % _REFRESH == 0:
            latest = _strong(sketch.components)
            self.reference = latest if self.next_reference is None else self.next_reference
            self.next_reference = latest
        if self.reference is None:
            return False
        alignment = _line_up(observation, self.reference, self.recent, sketch.count, self._weighted)
        if self.filled < _RECENT:
            self.filled += 1
            return False
        return self._update(math.log(alignment + 1e-3))

    def _update(self, score: float) -> bool:
        if len(self.scores) >= 2 * _KEPT_SCORES:
            self.scores, self._test = self.scores[-_KEPT_SCORES:], None
        if self._test is None:
            from river.drift import PageHinkley

            self._test = PageHinkley(10, _ALLOWED_RISE, _THRESHOLD, mode="up")
            for earlier in self.scores:
                self._test.update(earlier)
        self.scores.append(score)
        self._test.update(score)
        return bool(self._test.drift_detected)


@bare_kernel
def _line_up(observation: Floats, components: Floats, recent: Floats, count: int, weighted: Floats) -> float:
    """Its mean squared cosine with the recent ones, among which it is then put. weighted becomes the inverse
    covariance applied to it, in which directions beyond the components count like the weakest."""
    weakest = dot(components[-1], components[-1])
    for i in range(len(observation)):
        weighted[i] = observation[i] / weakest
    for c in range(len(components)):
        component = components[c]
        variance = dot(component, component)
        share = (f32(1) / weakest - f32(1) / variance) * dot(component, observation) / variance
        for i in range(len(observation)):
            weighted[i] -= share * component[i]
    length, total = np.sqrt(max(dot(weighted, observation), f32(1e-30))), 0.0
    for position in range(_RECENT):
        if position != (count - 1) % _RECENT:  # neighbours share a window
            total += float(dot(recent[position], weighted) / length) ** 2
    for i in range(len(observation)):
        recent[count % _RECENT, i] = observation[i] / length
    return total / _RECENT


def _strong(components: Floats) -> Floats:
    """Without those that are only rounding: n buses have fewer than n components."""
    variances = np.einsum("fb,fb->f", components, components)
    return np.asarray(components[variances > 1e-5 * variances[0]])
