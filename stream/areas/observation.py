"""Observations: how far each bus's angle moved from one fixed window to the next, against all the others.

Each channel keeps an offset, its mean of the last window. A frame's angles less their offsets are
nearly equal, so their mean is the system's own turning, with no unwrapping and no reference PMU to lose.
What is left, averaged over the window, is already the difference between two windows.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, Ints, kernel, wrap_deg
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.voltage.status import ANGLE_UNUSABLE

_OFFSET, _SUM, _COUNT = range(3)
_LEAST_COVERAGE = 0.5  # of a window's frames


class Observer:
    def __init__(self, phasors: Phasors, window_frames: int) -> None:
        self._least_frames = max(1.0, _LEAST_COVERAGE * window_frames)
        self._by_angle = bool(phasors.has_angle.sum() >= min(3, phasors.has_magnitude.sum()) and phasors.has_angle.any())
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
        offset, total, count = self.channels
        if self.disturbed:
            count[:] = 0
        with np.errstate(invalid="ignore", divide="ignore"):
            moved = np.where(count > 0, total / count, np.nan)
            covered = count >= self._least_frames
            valid = covered & self.covered
            observation = np.where(valid, moved, 0).sum(axis=0) / valid.sum(axis=0, dtype=np.float32)
        offset[:] = wrap_deg(offset + moved)
        self.channels[_SUM:], self.covered, self.disturbed = 0, covered, False
        return observation if valid.any() else None


@kernel
def _accumulate(values: Floats, planes: Ints, marks: Ints, channels: Floats) -> None:
    buses = values.shape[2]
    rest = np.empty((len(planes), buses), f32)
    for f in range(len(values)):
        mark = marks[f]
        # Any one channel says roughly where the system is, which keeps the others clear of ±180°.
        rough = f32(np.nan)
        for p in range(len(planes)):
            for i in range(buses):
                if rough == rough:
                    break
                if mark[i] & ANGLE_UNUSABLE == 0 and abs(values[f, planes[p], i]) < np.inf:
                    rough = values[f, planes[p], i] - channels[_OFFSET, p, i]
        rough = rough if rough == rough else f32(0)

        total, count, unplaced = f32(0), f32(0), f32(0)
        for p in range(len(planes)):
            angle, offset, row = values[f, planes[p]], channels[_OFFSET, p], rest[p]
            for i in range(buses):
                r = angle[i] - offset[i] - rough
                r -= f32(360) * np.rint(r * f32(1 / 360))
                usable = mark[i] & ANGLE_UNUSABLE == 0
                good = usable & (r == r)
                row[i] = r if good else f32(np.nan)
                total += r if good else f32(0)
                count += f32(good)
                unplaced += f32(usable & (offset[i] != offset[i]) & (abs(angle[i]) < np.inf))
        common = total / count if count > 0 else f32(0)

        for p in range(len(planes)):
            angle, offset, row = values[f, planes[p]], channels[_OFFSET, p], rest[p]
            for i in range(buses if unplaced > 0 else 0):
                if offset[i] != offset[i] and mark[i] & ANGLE_UNUSABLE == 0 and abs(angle[i]) < np.inf:
                    offset[i], row[i] = angle[i] - rough - common, common
            sums, counts = channels[_SUM, p], channels[_COUNT, p]
            for i in range(buses):
                good = row[i] == row[i]
                sums[i] += row[i] - common if good else f32(0)
                counts[i] += f32(good)
