"""The per-frame work on voltage magnitudes, compiled.

Each phase has a level that follows its voltage slowly. A bus *moves* when its deviation from that level
passes its threshold, and the level then jumps to the new value. A *transient* runs from the first move
until no bus has moved for a while; through it the steady state is held and nothing is learned.

Every step is a short loop over the buses, free of branches so that it vectorises. A frame's result
depends on the state and that frame alone, never on where a block begins.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Floats, Ints, kernel
from phasorwatch.stream.voltage.status import (
    AFTER_SPIKE,
    CLOCK_UNLOCKED,
    FLAGGED,
    FROZEN,
    MISSING,
    OUT_OF_RANGE,
    REPEATED,
    SUSPECT,
    ZERO,
)

# Planes of the state that each phase has (phases × buses). AGE and ABSENT count frames.
LEVEL, STEADY, AGE, ABSENT = range(4)
# Rows of the state that each bus has. Deviations are kept as squares.
(FLOOR, NOISE, NOISE_FRAMES, THRESHOLD, LEAST_THRESHOLD, SINCE_MOVE, WAS_SUSPECT, PEAK,
 LAST_SUM, LAST_ANGLE, LAST_CHANGE, JITTER, REPEATS) = range(13)  # fmt: skip
# The clock: frames since any bus moved, frames since the transient began (0 when calm).
CALM_FRAMES, TRANSIENT_FRAMES, RESTLESS_FRAMES = range(3)
# The tuning. Gains are per frame, and times are in frames.
(LEVEL_GAIN, NOISE_GAIN, JITTER_GAIN, NOISE_FACTOR_SQUARED, YOUTH, WARM, STALE, FROZEN_AFTER, SETTLE,
 LONGEST, RESTLESS_AFTER, LONE_BUSES) = range(12)  # fmt: skip

BINS, LOWEST_BIN_BITS, BIN_SHIFT = 144, 0x2E800000, 21  # of the squared deviation as a float32: see histogram.py

_NOISY_JITTER = 0.4  # white noise turns direction in two frames of three; a ramp or rounded data far less
_WARM_UP_STRAY = 0.05  # the steady state starts again if an early frame is this far off
_RANGE_OVER_FLOOR = 50.0  # ten times the usual voltage is no voltage
_STIRRED = 0.25  # half the threshold, squared
_FIRST_NOISE_CLIP = 0.02**2


@kernel
def scan(
    values: Floats,
    flags: Ints,
    planes: Ints,
    angle_plane: int,
    phase: Floats,
    bus: Floats,
    histogram: Ints,
    clock: Ints,
    tuning: Floats,
    status: Ints,
    deviation: Floats,
) -> int:
    """Take frames until a transient begins or ends, or they run out. Returns how many were taken."""
    phases, buses = len(planes), values.shape[2]
    weight = f32(1 / (3 * phases))  # a single phasor counts as three equal phases
    squared, used = np.empty(buses, f32), np.empty(buses, f32)
    for f in range(len(values)):
        frame, marks = values[f], status[f]
        first, middle, last = frame[planes[0]], frame[planes[phases // 2]], frame[planes[phases - 1]]
        _screen(first, middle, last, frame[angle_plane], flags[f], bus, tuning, marks, squared, used)
        for p in range(phases):
            _deviate(frame[planes[p]], phase[LEVEL, p], phase[AGE, p], bus[FLOOR], tuning[WARM], 1 << p,
                     weight, marks, squared, used)  # fmt: skip

        moved = _stirred(squared, bus) and _decide(squared, used, bus, tuning, marks)
        was_calm = clock[TRANSIENT_FRAMES] == 0
        clock[CALM_FRAMES] = 0 if moved else clock[CALM_FRAMES] + 1
        calm = was_calm and not moved
        if was_calm and moved:
            hold_steady(phase, tuning[WARM])
        if calm or clock[RESTLESS_FRAMES] > tuning[RESTLESS_AFTER]:
            _learn_noise(squared, used, bus, tuning)
        if calm:
            _count(squared.view(np.int32), used, histogram)
        else:
            _deviate_from_steady(frame, planes, phase[STEADY], bus[FLOOR], weight, marks, squared)
        for p in range(phases):
            _follow(frame[planes[p]], phase[LEVEL, p], phase[AGE, p], phase[ABSENT, p], bus, tuning, 1 << p, marks)
        _report(squared, used, bus, deviation[f])

        if not calm:
            clock[TRANSIENT_FRAMES] += 1
            clock[RESTLESS_FRAMES] += 1
            if was_calm or clock[CALM_FRAMES] >= tuning[SETTLE] or clock[TRANSIENT_FRAMES] >= tuning[LONGEST]:
                return f + 1
    return len(values)


@kernel
def _screen(
    a: Floats, b: Floats, c: Floats, angle: Floats, flags: Ints, bus: Floats, tuning: Floats, marks: Ints,
    squared: Floats, used: Floats,
) -> None:  # fmt: skip
    """Start the frame's marks from the device's flags, and from values that stand still where there was noise."""
    gain, frozen_after = tuning[JITTER_GAIN], tuning[FROZEN_AFTER]
    for i in range(len(marks)):
        total, repeats, jitter = a[i] + b[i] + c[i], bus[REPEATS, i], bus[JITTER, i]
        change = total - bus[LAST_SUM, i]
        same = (change == 0) & ((angle[i] == bus[LAST_ANGLE, i]) | (angle[i] != angle[i]))
        noisy = jitter > f32(_NOISY_JITTER)
        turned = f32((change * bus[LAST_CHANGE, i] < 0) & (repeats == 0))
        faded = jitter if noisy & (repeats >= frozen_after) else jitter / (f32(1) + gain * repeats)
        bus[JITTER, i] = jitter if same | (change != change) else faded + gain * (turned - faded)
        bus[REPEATS, i] = repeats + f32(1) if same else f32(0)
        bus[LAST_SUM, i], bus[LAST_ANGLE, i], bus[LAST_CHANGE, i] = total, angle[i], change
        stuck = REPEATED | FROZEN if repeats + f32(1) >= frozen_after else REPEATED
        marks[i] = stuck if same & noisy else 0
    for i in range(len(marks)):
        marks[i] |= (FLAGGED if flags[i] & 1 else 0) | (CLOCK_UNLOCKED if flags[i] & 2 else 0)
        squared[i], used[i] = 0, 0


@kernel
def _deviate(
    value: Floats, level: Floats, age: Floats, floor: Floats, warm: float, masked: int, weight: float,
    marks: Ints, squared: Floats, used: Floats,
) -> None:  # fmt: skip
    """Add one phase's part of ΔV², or mark why it has none."""
    for i in range(len(marks)):
        v, low = value[i], floor[i]
        missing = not ((v >= 0) & (v < f32(1e12)))
        wild = (low > 0) & (v > f32(_RANGE_OVER_FLOOR) * low) & (not missing)
        bad = missing | wild | (v == 0) | (marks[i] & (FLAGGED | REPEATED) != 0)
        cause = (MISSING if missing else 0) | (ZERO if v == 0 else 0) | (OUT_OF_RANGE if wild else 0)
        marks[i] |= cause | masked if bad else 0
        change = (v - level[i]) / max(level[i], low)
        counts = (not bad) & (age[i] >= warm)
        squared[i] += weight * change * change if counts else f32(0)
        used[i] += f32(counts)


@kernel
def _stirred(squared: Floats, bus: Floats) -> bool:
    """Whether any bus needs a decision, which is rare."""
    count = np.int32(0)
    for i in range(len(squared)):
        count += np.int32((squared[i] > bus[THRESHOLD, i]) | (bus[WAS_SUSPECT, i] > 0))
    return bool(count > 0)


@kernel
def _decide(squared: Floats, used: Floats, bus: Floats, tuning: Floats, marks: Ints) -> bool:
    """A jump is a move if other buses felt it or it lasts a second frame. Otherwise it was a spike."""
    stirred = 0
    for i in range(len(squared)):
        stirred += int(squared[i] > _STIRRED * bus[THRESHOLD, i])
    moved = False
    for i in range(len(squared)):
        suspect, bus[WAS_SUSPECT, i] = bus[WAS_SUSPECT, i], 0
        if squared[i] > (_STIRRED if suspect else 1.0) * bus[THRESHOLD, i]:
            if suspect or stirred > tuning[LONE_BUSES] or bus[SINCE_MOVE, i] <= tuning[WARM]:
                bus[SINCE_MOVE, i], moved = 0, True
            else:
                bus[WAS_SUSPECT, i], used[i] = 1, 0
                marks[i] |= SUSPECT
        elif suspect:
            marks[i] |= AFTER_SPIKE
    return moved


@kernel
def hold_steady(phase: Floats, warm: float) -> None:
    for p in range(phase.shape[1]):
        for i in range(phase.shape[2]):
            phase[STEADY, p, i] = phase[LEVEL, p, i] if phase[AGE, p, i] >= warm else np.nan


@kernel
def _learn_noise(squared: Floats, used: Floats, bus: Floats, tuning: Floats) -> None:
    """The mean square of ΔV, and from it the threshold, which is wider while there are few frames."""
    gain, factor, youth = tuning[NOISE_GAIN], tuning[NOISE_FACTOR_SQUARED], tuning[YOUTH]
    for i in range(len(squared)):
        seen = used[i] > 0
        frames, noise = bus[NOISE_FRAMES, i] + f32(seen), bus[NOISE, i]
        sample = min(squared[i], bus[THRESHOLD, i] if frames > 3 else f32(_FIRST_NOISE_CLIP))
        share = f32(1) / frames
        noise = noise + max(gain, share) * (sample - noise) if seen else noise
        threshold = max(bus[LEAST_THRESHOLD, i], factor * noise * (f32(1) + youth * share))
        bus[NOISE_FRAMES, i], bus[NOISE, i] = frames, noise
        bus[THRESHOLD, i] = threshold if frames >= 3 else f32(np.inf)


@kernel
def _count(squared_bits: Ints, used: Floats, histogram: Ints) -> None:
    for i in range(len(used)):
        position = min(max(squared_bits[i] - LOWEST_BIN_BITS, 0) >> BIN_SHIFT, BINS - 1)
        histogram[np.uint64(position), i] += used[i] > 0


@kernel
def _deviate_from_steady(
    frame: Floats, planes: Ints, steady: Floats, floor: Floats, weight: float, marks: Ints, squared: Floats
) -> None:
    for i in range(len(marks)):
        squared[i] = 0
    for p in range(len(planes)):
        value, held = frame[planes[p]], steady[p]
        for i in range(len(marks)):
            change = (value[i] - held[i]) / max(held[i], floor[i])
            squared[i] += weight * change * change if (marks[i] & (1 << p) == 0) & (change == change) else f32(0)


@kernel
def _follow(
    value: Floats, level: Floats, age: Floats, absent: Floats, bus: Floats, tuning: Floats, masked: int, marks: Ints
) -> None:
    """The level is the mean since the bus last moved, and a fading mean once that is long ago."""
    least_gain, warm, stale = tuning[LEVEL_GAIN], tuning[WARM], tuning[STALE]
    for i in range(len(marks)):
        v, old, frames = value[i], level[i], age[i]
        good = marks[i] & (masked | SUSPECT) == 0
        strayed = (frames < warm) & (abs(v - old) > f32(_WARM_UP_STRAY) * max(old, bus[FLOOR, i]))
        frames = f32(1) if strayed else frames + f32(1)
        count = min(frames, bus[SINCE_MOVE, i] + f32(1))
        followed = v if count == 1 else old + max(least_gain, f32(1) / count) * (v - old)
        away = f32(0) if good else absent[i] + f32(1)
        level[i] = followed if good else old
        age[i] = frames if good else f32(0) if away >= stale else age[i]
        absent[i] = away


@kernel
def _report(squared: Floats, used: Floats, bus: Floats, deviation: Floats) -> None:
    for i in range(len(squared)):
        value = np.sqrt(squared[i]) if used[i] > 0 else f32(0)
        deviation[i] = value if used[i] > 0 else f32(np.nan)
        bus[PEAK, i] = max(bus[PEAK, i], value)
        bus[SINCE_MOVE, i] += f32(1)
