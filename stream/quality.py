"""Data events: the detector's marks, gathered into one event for each outage.

Buses that fail for the same cause within one second share an event. A bus leaves its event after a
whole second of good data, and the event ends when its last bus has left.
"""

from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, Ints, bare_kernel, step
from phasorwatch.stream.events import Event, Kind, Timeline
from phasorwatch.stream.history import Frames
from phasorwatch.stream.robust import wrap
from phasorwatch.stream.voltage import status

# A frame with several faults counts under the first of them.
CAUSES = {
    "flagged": (status.FLAGGED, Kind.DATA_GAP),
    "missing": (status.MISSING, Kind.DATA_GAP),
    "zeros": (status.ZERO, Kind.DATA_GAP),
    "out_of_range": (status.OUT_OF_RANGE, Kind.MEASUREMENT_ERROR),
    "frozen": (status.FROZEN, Kind.DATA_GAP),
    "spike": (status.AFTER_SPIKE, Kind.MEASUREMENT_ERROR),
    "clock_unlocked": (status.CLOCK_UNLOCKED, Kind.MEASUREMENT_ERROR),
    "dead_phase": (status.DEAD_PHASE, Kind.MEASUREMENT_ERROR),
    "swapped_phases": (status.SWAPPED, Kind.MEASUREMENT_ERROR),
}
_RAGGED_EDGE_S = 0.1  # files of one recording start and end a few frames apart, which is no outage
_UNBALANCE_DEG = 18  # beyond this the order of the phases is not judged
_SEARCHED_TOGETHER = 128  # buses
_NAMES = tuple(CAUSES)
_BITS = np.array([bit for bit, _ in CAUSES.values()])
_ANY_CAUSE = int(_BITS.sum())
_MISSING, _SWAPPED = _NAMES.index("missing"), _NAMES.index("swapped_phases")
_ZEROS = (_NAMES.index("zeros"), _NAMES.index("dead_phase"))


@dataclass
class Outage:
    cause: int
    buses: Ints
    first: Ints
    end: Ints
    frames: Ints
    """For each of its buses: the first bad frame, the one after the last, and how many were bad."""
    still_out: Ints
    """Positions in buses."""


class QualityTracker:
    def __init__(self, timeline: Timeline, frozen_frames: int, phases: int) -> None:
        self._timeline, self._all_masked = timeline, sum(status.PHASE_MASKED[:phases])
        self._start = timeline.layout.frame_at(timeline.first_ns)
        # Some causes show late: a spike in the next frame, a frozen value after a run of repeats.
        self._lag = {"spike": 1, "frozen": frozen_frames - 1}
        shape = (len(CAUSES), len(timeline.layout.buses))
        self.first, self.end, self.frames = (np.zeros(shape, np.int64) for _ in range(3))
        """causes × buses, within the current second."""
        self.totals = np.zeros(shape, np.int64)
        self.any_bad = False
        self.outages: list[Outage] = []
        self.collapsed = np.zeros(shape[1], bool)
        self.phase_order = np.zeros(shape[1], np.int8)
        """For each bus, as it was first seen: 1 for A-B-C and -1 for A-C-B."""

    def observe(self, first_frame: int, marks: Ints) -> None:
        self.any_bad |= _tally(marks, first_frame, _BITS, self._all_masked, self.first, self.end, self.frames)

    def check_phase_order(self, frames: Frames, angle_planes: Ints, second: int) -> None:
        """From its last frame, for the second that ends with these frames. Phases are swapped at a bus that turns
        the other way from most, or with too few to compare, from how it did at first."""
        order = np.empty(len(self.phase_order), np.float32)
        if _find_swapped(frames.values[-1], frames.status[-1], angle_planes, self.phase_order, order):
            swapped, first = order < 0, max(self._start, frames.end - second)
            self.first[_SWAPPED, swapped], self.end[_SWAPPED, swapped] = first, frames.end
            self.frames[_SWAPPED, swapped], self.any_bad = frames.end - first, True

    def skip(self, frames: int) -> None:
        """Frames that never came, in a gap that is already open for every bus."""
        self.frames[_MISSING] += frames
        self.any_bad = True

    def excuse(self, buses: Ints) -> None:
        """These buses read zero because of a fault."""
        self.collapsed[buses] = True

    def review(self, now: int, ending: bool = False, undecided: bool = False) -> list[Event]:
        """Call at each whole second. While a transient is undecided, zeros may yet prove to be a fault."""
        if not (self.any_bad or self.outages):
            return []
        for outage in self.outages:
            out = outage.buses[outage.still_out]
            frames = self.frames[outage.cause, out]
            outage.frames[outage.still_out] += frames
            outage.still_out, out = outage.still_out[frames > 0], out[frames > 0]
            outage.end[outage.still_out] = self.end[outage.cause, out]
            self._claim(outage.cause, out)
        for cause in self.frames.max(axis=1).nonzero()[0].tolist() if self.any_bad else ():
            buses = self.frames[cause].nonzero()[0]
            seen = (self.first[cause, buses], self.end[cause, buses], self.frames[cause, buses])
            self.outages.append(Outage(cause, buses, *seen, np.arange(len(buses))))
            self._claim(cause, buses)
        self.any_bad = False

        events, still_open = [], []
        for outage in self.outages:
            if not ending and (len(outage.still_out) or (undecided and outage.cause in _ZEROS)):
                still_open.append(outage)
                continue
            if outage.cause == _MISSING:
                edges = (outage.first == self._start).astype(int) + (outage.end == now) * ending
                outage.frames[outage.frames <= edges * round(_RAGGED_EDGE_S * self._timeline.layout.rate_fps)] = 0
            events += self._event(outage, ongoing=False)
            if outage.cause in _ZEROS:
                self.collapsed[outage.buses] = False
        self.outages = still_open
        return events

    def open_events(self) -> list[Event]:
        return [event for outage in self.outages for event in self._event(outage, ongoing=True)]

    def _claim(self, cause: int, buses: Ints) -> None:
        totals, frames = self.totals[cause], self.frames[cause]
        totals[buses] += frames[buses]
        frames[buses] = 0

    def _event(self, outage: Outage, ongoing: bool) -> list[Event]:
        kept = np.flatnonzero(~self.collapsed[outage.buses] if outage.cause in _ZEROS else outage.frames)
        if not len(kept):
            return []
        cause = _NAMES[outage.cause]
        lag = self._lag.get(cause, 0)
        names = self._timeline.layout.names(outage.buses[kept[np.argsort(-outage.frames[kept], kind="stable")]])
        end = None if ongoing else int(outage.end[kept].max()) - (cause == "spike")
        details = {"cause": cause, "bad_frames": int(outage.frames[kept].max()) + lag * (cause == "frozen")}
        onset = int(outage.first.min()) - lag
        kind = CAUSES[cause][1]
        return [
            self._timeline.event(kind, cause, onset, end, ongoing=ongoing, bus=names[0], buses=names, details=details)
        ]


@bare_kernel
def _tally(marks: Ints, first_frame: int, bits: Ints, all_masked: int, first: Ints, end: Ints, frames: Ints) -> bool:
    """Counts each bad frame under its cause, and says whether there was one."""
    found = False
    for f in range(len(marks)):
        for start in range(0, marks.shape[1] if _any_cause(marks[f]) else 0, _SEARCHED_TOGETHER):
            row = marks[f, start : start + _SEARCHED_TOGETHER]
            for at in range(len(row) if _any_cause(row) else 0):
                bad = row[at] & _ANY_CAUSE
                if bad:
                    partly = (bad & status.ZERO != 0) & (row[at] & all_masked != all_masked)
                    mark, cause, i = bad ^ partly * (status.ZERO | status.DEAD_PHASE), 0, start + at
                    while not mark & bits[cause]:
                        cause += 1
                    first[cause, i] = first[cause, i] if frames[cause, i] else first_frame + f
                    end[cause, i], frames[cause, i], found = first_frame + f + 1, frames[cause, i] + 1, True
    return found


@step
def _any_cause(marks: Ints) -> bool:
    together = np.int16(0)
    for i in range(len(marks)):
        together |= marks[i]
    return bool(together & _ANY_CAUSE)


@bare_kernel
def _find_swapped(frame: Floats, marks: Ints, planes: Ints, first_order: Ints, order: Floats) -> bool:
    """order becomes negative for each bus whose phases are swapped."""
    a, b, c = frame[planes[0]], frame[planes[1]], frame[planes[2]]
    balance = known = f32(0)
    for i in range(len(marks)):
        one, other = wrap(a[i] - b[i]), wrap(b[i] - c[i])
        balanced = (abs(abs(one) - f32(120)) < f32(_UNBALANCE_DEG)) & (abs(one - other) < f32(_UNBALANCE_DEG))
        order[i] = f32(balanced & (marks[i] & status.ANGLE_UNUSABLE == 0)) * (f32(1) if one > 0 else f32(-1))
        first = f32(first_order[i]) + order[i] * f32(first_order[i] == 0)
        first_order[i], balance, known = np.int32(first), balance + first, known + abs(first)
    found = False
    for i in range(len(marks)):
        order[i] *= balance if known > 2 and balance else f32(first_order[i])
        found |= order[i] < 0
    return found
