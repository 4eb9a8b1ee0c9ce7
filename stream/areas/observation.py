"""Observations: how far each bus's angle moved from one fixed window to the next, against all the others.

Each channel keeps an offset, its mean of the last window. A frame's angles less their offsets are
nearly equal, so their mean is the system's own turning, with no unwrapping and no reference PMU to lose.
What is left, averaged over the window, is already the difference between two windows.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Bools, Floats, Ints, kernel
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.voltage.status import ANGLE_UNUSABLE

_OFFSET, _SUM, _COUNT = range(3)
_LEAST_COVERAGE = 0.5  # of a window's frames


class Observer:
    def __init__(self, phasors: Phasors, window_frames: int) -> None:
        self._least_frames = max(1.0, _LEAST_COVERAGE * window_frames)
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
        _accumulate(values, planes, marks, self.channels)

    def close_window(self) -> Floats | None:
        """The observation (NaN for a bus without one), or None if a disturbance fell in the window."""
        observation = np.empty(len(self._eligible), np.float32)
        observed = _close(self.channels, self.covered, self._least_frames, self.disturbed, observation)
        self.disturbed = False
        return observation if observed else None


@kernel
def _close(channels: Floats, covered: Bools, least_frames: float, disturbed: bool, observation: Floats) -> bool:
    observed = False
    for i in range(len(observation)):
        total, valid = f32(0), f32(0)
        for p in range(len(covered)):
            count = f32(0) if disturbed else channels[_COUNT, p, i]
            moved = channels[_SUM, p, i] / count if count > 0 else f32(np.nan)
            if covered[p, i] and count >= least_frames:
                total, valid, observed = total + moved, valid + f32(1), True
            offset = channels[_OFFSET, p, i] + moved
            channels[_OFFSET, p, i] = offset - f32(360) * np.rint(offset / f32(360))
            channels[_SUM, p, i], channels[_COUNT, p, i], covered[p, i] = 0, 0, count >= least_frames
        observation[i] = total / valid
    return observed


@kernel
def _accumulate(values: Floats, planes: Ints, marks: Ints, channels: Floats) -> None:
    phases, buses = len(planes), values.shape[2]
    scratch = np.empty((1 + 2 * phases, buses), f32)
    usable, rest, good = scratch[0], scratch[1 : 1 + phases], scratch[1 + phases :]
    for f in range(len(values)):
        mark, frame = marks[f], values[f]
        for i in range(buses):
            usable[i] = f32(mark[i] & ANGLE_UNUSABLE == 0)
        # Any one channel says roughly where the system is, which keeps the others clear of ±180°.
        rough = f32(0)
        for channel in range(phases * buses):
            p, i = channel // buses, channel % buses
            candidate = frame[planes[p], i] - channels[_OFFSET, p, i]
            if usable[i] > 0 and abs(candidate) < np.inf:
                rough = candidate
                break

        total, count, present = f32(0), f32(0), f32(0)
        for p in range(phases):
            angle, offset, row, taken = frame[planes[p]], channels[_OFFSET, p], rest[p], good[p]
            for i in range(buses):
                turn = angle[i] - offset[i] - rough
                turn -= f32(360) * np.rint(turn * f32(1 / 360))
                taken[i] = usable[i] if turn == turn else f32(0)
                row[i] = turn if turn == turn else f32(0)
                total += taken[i] * row[i]
                count += taken[i]
                present += usable[i] * f32(angle[i] == angle[i])
        common = total / max(count, f32(1))

        for p in range(phases):
            angle, offset, row, taken = frame[planes[p]], channels[_OFFSET, p], rest[p], good[p]
            for i in range(buses if count < present else 0):  # a channel that is new, or back after a gap
                if offset[i] != offset[i] and usable[i] > 0 and abs(angle[i]) < np.inf:
                    offset[i], row[i], taken[i] = angle[i] - rough - common, common, 1
            sums, counts = channels[_SUM, p], channels[_COUNT, p]
            for i in range(buses):
                sums[i] += taken[i] * (row[i] - common)
                counts[i] += taken[i]
