"""The areas, refitted at each observation.

While it is *learning*, the partition follows the data freely. Once it is *settled*, a bus, a rival
partition or another k must be clearly better to be taken, so the labels stand still on an unchanged
grid. After a drift the old data is forgotten and the old labels are *on trial*: they stay until both
halves of the new data speak against them, and learning then starts again.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from phasorwatch.stream.areas import kmeans, scores
from phasorwatch.stream.areas.critical import critical_buses
from phasorwatch.stream.areas.drift import DriftWatch
from phasorwatch.stream.areas.evidence import Coherence, Halves
from phasorwatch.stream.areas.screening import Screen
from phasorwatch.stream.areas.sketch import BATCH, Sketch
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.settings import Settings

FIRST_FIT = 5  # observations
SETTLED_AFTER = 120
_REVIEWS = (FIRST_FIT, 20, 50, 90)  # when k is chosen again
_CHALLENGES = (30, 70, SETTLED_AFTER)  # when a cold fit challenges the warm one
_SETTLED_REVIEW, _SETTLED_CHALLENGE, _SETTLED_SPLIT = 1800, 300, 30
_TRIAL_FROM = 20
_HELD_OUT_GAIN = 0.04  # of the inertia, on the half of the data that a partition was not fitted to
_SPLIT_HYSTERESIS = 0.15  # two nearly equal partitions take turns in the halves; that is no loss of convergence
_LEAST_MEMORY = 4 * BATCH


class Stage(StrEnum):
    LEARNING = "learning"
    SETTLED = "settled"
    ON_TRIAL = "on_trial"


class Convergence(NamedTuple):
    """As it stood after the window that ends with this frame."""

    frame: int
    r_pos: float | None
    r_pos_split: float | None
    converged: bool


@dataclass(frozen=True)
class _Gain:
    """What a change must bring."""

    distance: float
    """Moving one bus: a share of its squared distance to its centroid."""
    inertia: float
    """Another partition: a share of the inertia."""
    silhouette: float
    """Another k. Silhouettes are nearly flat in k."""


_ANY_GAIN = _Gain(distance=0.0, inertia=1e-4, silhouette=0.02)
# By the count of new observations. The halves cannot speak for another k; these can.
_TRIAL_GAINS = {30: _Gain(0.75, 0.3, 0.15), 50: _Gain(0.55, 0.12, 0.08), 90: _Gain(0.35, 0.04, 0.05)}
_CLEAR_GAIN = _Gain(distance=0.67, inertia=0.25, silhouette=0.12)


class AreaTracker:
    def __init__(self, buses: int, settings: Settings) -> None:
        self._settings = settings
        memory = max(_LEAST_MEMORY, settings.memory_s / settings.window_s)
        self.screen, self.sketch, self.drift = Screen(buses), Sketch(buses, memory), DriftWatch(buses)
        self.halves, self.coherence = Halves(buses, memory), Coherence(memory)
        self.labels: Ints = np.full(buses, -1)
        """-1 for a bus that has not been seen."""
        self.critical: Ints | None = None
        """Once the areas have settled, each one's critical bus, counted among the buses that have an area."""
        self.seen = np.zeros(buses, bool)
        self.stage: str = Stage.LEARNING
        self.observations = 0
        self.drifts = 0
        self.converged = False
        self.r_pos: float | None = None
        self.r_pos_split: float | None = None
        self.variation_of_information: float | None = None

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def _buses(self) -> Ints:
        return self.seen.nonzero()[0]

    def inherit(self, earlier: "AreaTracker", own: Ints, theirs: Ints) -> None:
        """The buses that both have keep their areas: on trial, unless buses have only left."""
        self.observations, self.drifts = earlier.observations, earlier.drifts
        labelled = earlier.labels[theirs] >= 0
        areas, labels = np.unique(earlier.labels[theirs[labelled]], return_inverse=True)
        if len(areas) > 1:
            self.labels[own[labelled]], self.seen[own[labelled]] = labels, True
            self.stage = Stage.ON_TRIAL if earlier.stage != Stage.LEARNING else Stage.LEARNING
        if len(areas) > 1 and self.seen.all():
            self.stage = earlier.stage
            self.sketch.take_over(earlier.sketch, theirs)
            self.halves.even.take_over(earlier.halves.even, theirs)
            self.halves.odd.take_over(earlier.halves.odd, theirs)
            self.coherence.agreement, self.coherence.weight = earlier.coherence.agreement, earlier.coherence.weight

    def learn(self, observation: Floats) -> Ints | None:
        """Take one observation. Returns the labels from before if established areas have changed."""
        before, established = self.labels, self.stage != Stage.LEARNING
        for admitted in self.screen.admit(observation):
            self._add(admitted)
            if self.sketch.count >= FIRST_FIT:
                self._fit()
        if not self.k:
            return None
        moved = False
        if self.labels is before:
            self.r_pos, self.variation_of_information = 1.0, 0.0
        elif (known := before >= 0).any():
            moved = (before != self.labels)[known].any()
            self.r_pos = scores.r_pos(before[known], self.labels[known])
            self.variation_of_information = scores.variation_of_information(before[known], self.labels[known])
        least_split = self._settings.converged_r_pos_split - _SPLIT_HYSTERESIS * self.converged
        self.converged = (
            self.stage != Stage.ON_TRIAL
            and self.coherence.shown
            and (self.r_pos or 0) >= self._settings.converged_r_pos
            and (self.r_pos_split or 0) >= least_split
        )
        return before if established and moved else None

    def _add(self, observation: Floats) -> None:
        if len(self._buses) < len(self.seen) and (new := ~(np.isnan(observation) | self.seen)).any():
            self.seen = self.seen | new
            if self.sketch.count >= FIRST_FIT:  # the old data says nothing about a new bus
                self.forget()
        self.sketch.complete(observation)
        if self.drift.has_drifted(observation, self.sketch):
            self.drifts += 1
            self.forget()
        self.coherence.add(observation)
        self.halves.add(observation, self.sketch.count)
        self.sketch.add(observation)
        self.observations += 1

    def forget(self) -> None:
        """Drop what was learned. Established areas stay, on trial."""
        if self.stage != Stage.LEARNING or self.converged:
            self.stage = Stage.ON_TRIAL
        self.r_pos_split = None
        for part in (self.sketch, self.halves, self.coherence, self.drift):
            part.clear()

    def _fit(self) -> None:
        count, buses = self.sketch.count, self._buses
        points, before = self.sketch.filled, self.labels
        if len(buses) < len(before):
            points, before = points.take(buses, axis=1), before[buses]
        seed = (self._settings.seed + 16 * self.observations) % 2**31
        labels = self._with_newcomers(points, before)
        review = count in _REVIEWS or count % _SETTLED_REVIEW == 0
        challenge = review or count in _CHALLENGES or count % _SETTLED_CHALLENGE == 0

        if self.stage == Stage.SETTLED:
            if not _same(self._improve(points, labels, seed, _CLEAR_GAIN, review, challenge), labels):
                self.forget()  # a change too slow or too small for the drift test
                return
        elif self.stage == Stage.ON_TRIAL and challenge and count >= _TRIAL_FROM:
            gain = _TRIAL_GAINS.get(count)
            if self._refuted(labels, buses, seed) or (
                gain and not _same(self._improve(points, labels, seed, gain, review=True, challenge=True), labels)
            ):
                self.stage, review = Stage.LEARNING, True
        if self.stage == Stage.LEARNING:
            gain = _ANY_GAIN if count != _REVIEWS[-1] else replace(_ANY_GAIN, silhouette=0.0)
            labels = self._improve(points, labels, seed, gain, review, challenge)
        if not _same(labels, before):
            if labels.max() < 1:
                return
            self.labels, self.critical = np.full(len(self.seen), -1), None
            self.labels[buses] = labels
        if count % (BATCH if count <= SETTLED_AFTER else _SETTLED_SPLIT) == 0:
            self.r_pos_split = self.halves.fit(buses, self.k, seed, cold=challenge)
            self.coherence.aim(self.sketch.rows[0], buses)
        if count >= SETTLED_AFTER:
            self.stage = Stage.SETTLED
        if count % SETTLED_AFTER == 0:
            with kmeans.one_thread():
                self.critical = critical_buses(points.astype(float), labels, self.critical)

    def _improve(self, points: Floats, labels: Ints, seed: int, gain: _Gain, review: bool, challenge: bool) -> Ints:
        k = best_k = int(labels.max()) + 1
        if review or not k:
            most = min(self._settings.max_k, points.shape[1] - 1)
            silhouettes = kmeans.sweep(points, range(min(self._settings.min_k, most), most + 1), seed)
            best_k = max(silhouettes, key=silhouettes.__getitem__, default=max(k, 2))
            if k in silhouettes and silhouettes[best_k] < silhouettes[k] + gain.silhouette:
                best_k = k
        if best_k != k:
            rival = kmeans.cold_fit(points, best_k, seed)
            return kmeans.match_labels(rival, labels) if k else rival
        labels = kmeans.warm_fit(points, labels, 1 - gain.distance)
        if challenge:
            rival = kmeans.cold_fit(points, k, seed)
            if kmeans.inertia(points, rival) < (1 - gain.inertia) * kmeans.inertia(points, labels):
                return kmeans.match_labels(rival, labels)
        return labels

    def _refuted(self, labels: Ints, buses: Ints, seed: int) -> bool:
        """Whether what each half of the new data finds fits the other half better than the old labels do."""
        self.halves.fit(buses, int(labels.max()) + 1, seed, cold=True)
        return all(
            kmeans.inertia(points, found) < (1 - _HELD_OUT_GAIN) * kmeans.inertia(points, labels)
            for points, found in zip(self.halves.points(buses), reversed(self.halves.labels), strict=True)
        )

    @staticmethod
    def _with_newcomers(points: Floats, labels: Ints) -> Ints:
        """A bus without an area joins the nearest."""
        if labels.min() >= 0 or labels.max() < 0:
            return labels
        centres = kmeans.centroids(points, labels, int(labels.max()) + 1)
        return np.where(labels < 0, kmeans.squared_distances(points, centres).argmin(axis=0), labels)


def _same(labels: Ints, others: Ints) -> bool:
    return labels.tobytes() == others.tobytes()
