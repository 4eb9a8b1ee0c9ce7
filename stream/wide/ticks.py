"""Each bus's frequency ten times a second, from its angle and from its frequency channel.

This is the only wide-area work that is done frame by frame. A tick's mean angle is taken against the last tick's,
so nothing is unwrapped, and divided by the time between the two means, so a lost frame biases nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, Ints, bare_kernel, step
from phasorwatch.stream.block import Layout
from phasorwatch.stream.history import Frames
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.robust import WIDEST_DEG, wrap
from phasorwatch.stream.voltage.status import ANGLE_UNUSABLE

TICK_S = 0.1  # four samples of the fastest swing; an angle can be followed up to 5 Hz off nominal
LEAST_FPS, LEAST_FPS_FOR_ANGLES = 1, 5
_LONGEST_BRIDGE_S = 0.35  # over a longer gap an angle may have turned by half a circle
_READINGS_PER_TICK = 3  # of a frequency channel, which its device has already filtered
MIDDLE_HZ, _REACH_HZ = 55.0, 10.0  # a channel beyond this is no power frequency
_NOMINAL_BY_RATE = {25: 50.0, 50: 50.0, 100: 50.0, 12: 60.0, 15: 60.0, 30: 60.0, 60: 60.0, 120: 60.0}  # C37.118's
# Rows of the state. Times are in frames from the start of the tick.
_LAST_ANGLE, _LAST_TIME, _TURNS, _TIMES, _ANGLES, _HZ, _READINGS = range(7)


class Ticks(NamedTuple):
    """Those that ended within one second. The arrays are ticks × buses, in Hz, and NaN where it is not known."""

    first: int
    motion: Floats
    """Off nominal: from the angle, which no device has filtered, or else from the channel."""
    channel: Floats
    """As it reads, less MIDDLE_HZ."""
    nominal: float
    """Less MIDDLE_HZ too."""

    @property
    def frequency(self) -> Floats:
        """Off nominal, with the channel preferred."""
        return np.where(np.isnan(self.channel), self.motion, self.channel - self.nominal)


class Ticker:
    def __init__(self, layout: Layout, phasors: Phasors) -> None:
        self._frames = tick_frames(layout)
        by_angle = layout.rate_fps >= LEAST_FPS_FOR_ANGLES
        self._angle_plane = int(phasors.angle_planes[0]) if len(phasors.angle_planes) else -1
        self._turning_fps = layout.rate_fps if by_angle else np.nan
        """NaN if the frames are too far apart to follow an angle. Each is then kept, and gives no frequency."""
        self._channel_plane = layout.quantities.index("freq") if "freq" in layout.quantities else -1
        self._rate_fps, self._stated_hz = layout.rate_fps, layout.nominal_hz
        self._measuring = np.flatnonzero(layout.has("freq") | (phasors.has_angle & by_angle))
        self.state = np.zeros((_READINGS + 1, len(layout.buses)), np.float32)
        self.state[_LAST_ANGLE] = np.nan
        self.done = np.zeros((2, 2, layout.frames_in(1.0) // self._frames + 1, len(layout.buses)), np.float32)
        """This second's ticks and the last one's take turns: motion and channel, each ticks × buses."""
        self.turn, self.count, self.last_count, self._earlier_count = 0, 0, 0, 0
        self.seen = np.zeros(1, np.float32)
        """The nominal frequency that the channels show, less MIDDLE_HZ; 0 until they have."""

    @property
    def measuring(self) -> Ints:
        """The buses that have a frequency of either kind."""
        return self._measuring

    @property
    def nominal_hz(self) -> float | None:
        """What the channels read or the source states, or else what the frame rate implies."""
        if self.seen[0]:
            return MIDDLE_HZ + float(self.seen[0])
        return self._stated_hz or _NOMINAL_BY_RATE.get(round(self._rate_fps))

    @property
    def angles_deg(self) -> Floats:
        """Each bus's mean angle over the last tick; NaN unless it had all the frames."""
        whole = np.abs(self.state[_LAST_TIME] + (self._frames + 1) / 2) < 1e-3
        return np.where(whole, self.state[_LAST_ANGLE], np.nan)

    def add(self, frames: Frames, values: Floats) -> None:
        """values are the same frames with all their quantities."""
        self.count = _add(
            frames.values, self._angle_plane, values, self._channel_plane, frames.status, frames.first % self._frames,
            self._frames, self._turning_fps, self.state, self.seen, self.done[self.turn], self.count,
        )  # fmt: skip

    def take(self, now: int) -> Ticks:
        """They hold for two seconds."""
        done, count = self.done[self.turn], self.count
        self.turn, self.count = 1 - self.turn, 0
        self._earlier_count, self.last_count = self.last_count, count
        return Ticks(now // self._frames - count, done[0, :count], done[1, :count], float(self.seen[0]))

    def before(self, ticks: Ticks) -> Ticks:
        """Those of the second before the ones just taken."""
        motion, channel = self.done[self.turn, :, : self._earlier_count]
        return Ticks(ticks.first - self._earlier_count, motion, channel, ticks.nominal)


def tick_frames(layout: Layout) -> int:
    return layout.frames_in(TICK_S)


@bare_kernel
def _add(
    phasors: Floats, angle_plane: int, values: Floats, channel_plane: int, marks: Ints, time: int, tick: int,
    rate_fps: float, state: Floats, seen: Floats, done: Floats, count: int,
) -> int:  # fmt: skip
    for f in range(len(marks)):
        if angle_plane >= 0:
            _add_angles(phasors[f, angle_plane], marks[f], f32(time), state)
        if channel_plane >= 0 and time % max(1, tick // _READINGS_PER_TICK) == 0:
            _add_readings(values[f, channel_plane], marks[f], state[_HZ], state[_READINGS])
        time += 1
        if time == tick:
            if seen[0] == 0 and channel_plane >= 0:
                _see_nominal(state[_HZ], seen)
            lost = _close(state, f32(tick), f32(rate_fps), seen[0], done[0, count], done[1, count])
            if lost and angle_plane >= 0:
                _resume(phasors[f, angle_plane], marks[f], state[_LAST_ANGLE], state[_LAST_TIME])
            time, count = 0, count + 1
    return count


@step
def _is_usable(value: f32, limit: float, mark: np.int16) -> bool:
    """One comparison, since masks of two widths take as long as all the rest."""
    return bool(abs(value) + f32(limit) * f32(mark & ANGLE_UNUSABLE) < f32(limit))


@step
def _add_angles(angle: Floats, marks: Ints, time: f32, state: Floats) -> None:
    last, turns, times, angles = state[_LAST_ANGLE], state[_TURNS], state[_TIMES], state[_ANGLES]
    for i in range(len(marks)):
        turn = angle[i] - last[i]
        usable = _is_usable(turn, WIDEST_DEG, marks[i])
        turns[i] += wrap(turn) if usable else f32(0)
        times[i] += time if usable else f32(0)
        angles[i] += f32(usable)


@step
def _add_readings(hz: Floats, marks: Ints, total: Floats, readings: Floats) -> None:
    for i in range(len(marks)):
        off = hz[i] - f32(MIDDLE_HZ)
        usable = _is_usable(off, _REACH_HZ, marks[i])
        total[i] += off if usable else f32(0)
        readings[i] += f32(usable)


@step
def _see_nominal(readings: Floats, seen: Floats) -> None:
    votes = 0
    for reading in readings:
        votes += int(reading > 0) - int(reading < 0)
    seen[0] = 5 * (int(votes > 0) - int(votes < 0))


@step
def _close(state: Floats, tick: f32, rate_fps: f32, nominal: f32, motion: Floats, channel: Floats) -> bool:
    """Returns whether some bus has no recent angle to turn from."""
    lost = False
    last, last_time, oldest = state[_LAST_ANGLE], state[_LAST_TIME], -f32(_LONGEST_BRIDGE_S) * rate_fps - tick / f32(2)
    for i in range(len(motion)):
        share = f32(1) / state[_ANGLES, i]
        turn, time = state[_TURNS, i] * share, state[_TIMES, i] * share
        hz = turn / (time - last_time[i]) * rate_fps * f32(1 / 360)
        channel[i] = state[_HZ, i] / state[_READINGS, i]
        motion[i] = hz if hz == hz else channel[i] - nominal
        angle, age = last[i] + (turn if turn == turn else f32(0)), (time if time == time else last_time[i]) - tick
        last[i], last_time[i] = wrap(angle) if age >= oldest else f32(np.nan), max(oldest, age)
        lost |= last[i] != last[i]
        state[_TURNS, i] = state[_TIMES, i] = state[_ANGLES, i] = state[_HZ, i] = state[_READINGS, i] = 0
    return lost


@step
def _resume(angle: Floats, marks: Ints, last: Floats, last_time: Floats) -> None:
    """From the tick's last frame."""
    for i in range(len(marks)):
        if last[i] != last[i] and _is_usable(angle[i], WIDEST_DEG, marks[i]):
            last[i], last_time[i] = wrap(angle[i]), -1
