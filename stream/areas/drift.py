"""Notices that the grid has changed: river's Page-Hinkley test on how surprising each observation is.

Surprise is measured against components learned some time ago, or the sketch would absorb a change
before the test saw it. It is relative to the observation's own size, so a busier hour is no drift.
"""

from typing import Any

import numpy as np

from phasorwatch.stream.areas.sketch import Sketch
from phasorwatch.stream.arrays import Floats

_FIRST_REFERENCE = 30  # observations
_REFRESH = 30
_KEPT_SCORES = 120
_MOST_SURPRISE = 3.0  # so that no single observation is a drift
_ALLOWED_RISE, _THRESHOLD = 0.4, 10.0


class DriftWatch:
    def __init__(self) -> None:
        self.reference: Floats | None = None
        self.next_reference: Floats | None = None
        self.usual_rest = 0.0
        self.scores: list[float] = []
        """river's state cannot be saved but by pickle, so the test is rebuilt from these."""
        self._test: Any = None

    def clear(self) -> None:
        self.reference, self.next_reference, self.usual_rest, self.scores, self._test = None, None, 0.0, [], None

    def has_drifted(self, observation: Floats, sketch: Sketch) -> bool:
        if sketch.count >= _FIRST_REFERENCE and sketch.count % _REFRESH == 0:
            latest = _strong(sketch.components)
            self.reference = latest if self.next_reference is None else self.next_reference
            self.next_reference = latest
        if self.reference is None:
            return False
        if len(self.scores) >= 2 * _KEPT_SCORES:
            self.scores, self._test = self.scores[-_KEPT_SCORES:], None
        if self._test is None:
            from river.drift import PageHinkley

            self._test = PageHinkley(10, _ALLOWED_RISE, _THRESHOLD, mode="up")
            for score in self.scores:
                self._test.update(score)
        self.scores.append(self._surprise(observation, self.reference))
        self._test.update(self.scores[-1])
        return bool(self._test.drift_detected)

    def _surprise(self, observation: Floats, components: Floats) -> float:
        variances = np.einsum("fb,fb->f", components, components).astype(float)
        energies = np.square((components @ observation).astype(float)) / variances
        whitened = energies / variances
        # The lower three quarters: a change shows in a few components, and size in all of them.
        size = float(np.sort(whitened)[: len(whitened) - len(whitened) // 4].mean()) + 1e-12
        total = float(observation @ observation)
        rest = max(total - float(energies.sum()), 1e-5 * total) / size + 1e-30
        gain = 1 / min(len(self.scores) + 1, _KEPT_SCORES)
        self.usual_rest += gain * (min(np.log(rest) - self.usual_rest, 1) if self.scores else np.log(rest))
        surprise = np.log(whitened.mean() / size / 2 + rest / np.exp(self.usual_rest) + 1e-12)
        return float(min(surprise, _MOST_SURPRISE + np.log(2)))


def _strong(components: Floats) -> Floats:
    """Without those that are only rounding: n buses have fewer than n components."""
    variances = np.einsum("fb,fb->f", components, components)
    return np.asarray(components[variances > 1e-7 * variances[0]])
