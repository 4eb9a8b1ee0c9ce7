"""Observations: how far each bus's angle moved from one fixed window to the next, against all the others.

Each channel keeps an offset, its mean of the last window. A frame's angles less their offsets are
nearly equal, so their median is the system's own turning, with no unwrapping and no reference PMU to lose.
What is left, averaged over the window, is already the difference between two windows.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Bools, Floats, Ints, bare_kernel, step
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.robust import WIDEST_DEG, rank, wrap
from phasorwatch.stream.voltage.status import ANGLE_UNUSABLE

_OFFSET, _SUM, _COUNT = range(3)
_SAMPLE = 16
_LEAST_COVERAGE = 0.5  # of a window's frames


class Observer:
    def __init__(self, phasors: Phasors, window_frames: int) -> None:
        self._least_frames = f32(max(1.0, _LEAST_COVERAGE * window_frames))
        self._by_angle = bool(
            phasors.has_angle.sum() >= min(3, phasors.has_magnitude.sum()) and phasors.has_angle.any()
        )
        self._planes = phasors.angle_planes if self._by_angle else phasors.magnitude_planes
        self._eligible = phasors.has_angle if self._by_angle else phasors.has_magnitude
        self.channels = np.zeros((3, len(self._planes), len(self._eligible)), np.float32)
        self.channels[_OFFSET] = np.nan
        self.covered = np.zeros(self.channels.shape[1:], bool)
        """Channels whose offset is the mean of a well-covered window."""
        self.disturbed = False
        self._sample, self._scratch = np.empty(_SAMPLE, np.float32), np.empty(len(self._eligible), np.float32)

    @property
    def feature(self) -> str:
        return "angle" if self._by_angle else "magnitude"

    @property
    def eligible_buses(self) -> int:
        return int(self._eligible.sum())

    def add(self, values: Floats, marks: Ints) -> None:
        planes = self._planes
        if not self._by_angle:
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.ascontiguousarray(np.where(self._eligible, np.degrees(np.log(values[:, planes])), np.nan))
            values.flags.writeable = False
            planes = np.arange(len(planes))
        _accumulate(values, planes, marks, self.channels, self._sample, self._scratch)

    def close_window(self) -> Floats | None:
        """The observation (NaN for a bus without one), or None if a disturbance fell in the window."""
        observation = np.empty(len(self._eligible), np.float32)
        observed = _close(self.channels, self.covered, self._least_frames, self.disturbed, observation, self._scratch)
        self.disturbed = False
        return observation if observed else None


@bare_kernel
def _close(
    channels: Floats, covered: Bools, least_frames: f32, disturbed: bool, observation: Floats, phases: Floats
) -> bool:
    for i in range(len(observation)):
        observation[i], phases[i] = 0, 0
    observed = f32(0)
    for p in range(len(covered)):
        offset, sums, counts, was_covered = channels[_OFFSET, p], channels[_SUM, p], channels[_COUNT, p], covered[p]
        for i in range(len(observation)):
            count = counts[i] * f32(not disturbed)
            moved = sums[i] / count if count > 0 else f32(np.nan)
            taken = was_covered[i] & (count >= least_frames)
            observation[i] += moved if taken else f32(0)
            phases[i] += f32(taken)
            observed += f32(taken)
            offset[i], sums[i], counts[i], was_covered[i] = wrap(offset[i] + moved), 0, 0, count >= least_frames
    for i in range(len(observation)):
        observation[i] /= phases[i]
    return bool(observed)


@bare_kernel
def _accumulate(values: Floats, planes: Ints, marks: Ints, channels: Floats, sample: Floats, common: Floats) -> None:
    for f in range(len(values)):
        turned, mark = _common(values[f], planes, marks[f], channels[_OFFSET], sample), marks[f]
        for i in range(len(mark)):
            common[i] = f32(np.nan) if mark[i] & ANGLE_UNUSABLE else turned
        for p in range(len(planes)):
            angle, offset, counts = values[f, planes[p]], channels[_OFFSET, p], channels[_COUNT, p]
            if _add(angle, common, offset, channels[_SUM, p], counts):
                _start(angle, common, offset, counts)


@step
def _common(frame: Floats, planes: Ints, marks: Ints, offsets: Floats, sample: Floats) -> f32:
    """The system's turning since the last window: the median of the first few channels that show it."""
    found = 0
    for p in range(len(planes)):
        for i in range(len(marks)):
            turn = frame[planes[p], i] - offsets[p, i]
            if marks[i] & ANGLE_UNUSABLE == 0 and abs(turn) < WIDEST_DEG:
                sample[found] = sample[0] + wrap(turn - sample[0]) if found else turn  # clear of ±180°
                found += 1
                if found == len(sample):
                    return rank(sample, 0.5)
    return rank(sample[:found], 0.5) if found else f32(0)


@step
def _add(angle: Floats, common: Floats, offset: Floats, sums: Floats, counts: Floats) -> bool:
    """Returns whether a channel is new, or back after a gap."""
    new = f32(0)
    for i in range(len(angle)):
        own = angle[i] - common[i]
        turn = own - offset[i]
        taken = abs(turn) < f32(WIDEST_DEG)
        sums[i] += wrap(turn) if taken else f32(0)
        counts[i] += f32(taken)
        new += f32(own == own) - f32(taken)
    return bool(new)


@step
def _start(angle: Floats, common: Floats, offset: Floats, counts: Floats) -> None:
    for i in range(len(angle)):
        if offset[i] != offset[i] and abs(angle[i] - common[i]) < WIDEST_DEG:
            offset[i], counts[i] = angle[i] - common[i], 1
