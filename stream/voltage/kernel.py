"""The per-frame work on voltage magnitudes, compiled.

Each phase has a level that follows its voltage slowly. A bus *moves* when its deviation from that level
passes its threshold, and the level then jumps to the new value. A *transient* runs from the first move
until no bus has moved for a while; through it the steady state is held and nothing is learned.

Every step is a short loop over the buses, free of branches so that it vectorises. Conditions are
multiplied in as 0 or 1, since a conditional store is several times slower. A frame's result depends on
the state and that frame alone, never on where a block begins.
"""

import numpy as np
from numpy import float32 as f32
from numpy import int32 as i32

from phasorwatch.stream.arrays import Floats, Ints, kernel, step
from phasorwatch.stream.voltage.histogram import bin_of
from phasorwatch.stream.voltage.status import (
    AFTER_SPIKE,
    CLOCK_UNLOCKED,
    FLAGGED,
    FROZEN,
    MISSING,
    NIL,
    OUT_OF_RANGE,
    REPEATED,
    SUSPECT,
    ZERO,
)

# Planes of the state that each phase has (phases × buses). AGE and ABSENT count frames.
LEVEL, STEADY, AGE, ABSENT = range(4)
# Rows of the state that each bus has. Deviations are kept as squares.
(FLOOR, NOISE, NOISE_FRAMES, THRESHOLD, LEAST_THRESHOLD, NOISE_FACTOR, SINCE_MOVE, WAS_SUSPECT, LAST_SQUARED, PEAK,
 LAST_SUM, LAST_ANGLE, LAST_CHANGE, JITTER, REPEATS) = range(15)  # fmt: skip
# The clock: frames since any bus moved; since this part of the transient began (0 when calm) and since its
# first part did; and whether it is the grid's, and not one site's own.
CALM_FRAMES, TRANSIENT_FRAMES, RESTLESS_FRAMES, SHARED = range(4)
# The tuning. Gains are per frame, and times are in frames.
(LEVEL_GAIN, NOISE_GAIN, JITTER_GAIN, LEAST_FAULT, YOUTH, WARM, STALE, FROZEN_AFTER, SETTLE,
 LONGEST, RESTLESS_AFTER, FORGET_FLOOR, LONE_BUSES) = range(13)  # fmt: skip

FIRST_THRESHOLD = 0.03**2  # until there are three frames to judge the noise by

_NOISY_JITTER = 0.4  # white noise turns direction in two frames of three; a ramp or rounded data far less
_WARM_UP_STRAY = 0.05  # the steady state starts again if an early frame is this far off
_FLOOR_SHARE = 0.2  # of the usual voltage: a dead bus's noise is measured against this, not against nothing
_RANGE_OVER_FLOOR = 50.0  # ten times the usual voltage is no voltage
_NO_VOLTAGE = 1e12  # in any unit: devices write such numbers for missing data
_STIRRED = 0.25  # half the threshold, squared
_FASTEST_RISE = 1.1  # of the squared threshold, from one frame to the next
_MOST_NOISE = 0.02**2  # so that a fault in the first frames, or endless flicker, cannot deafen a site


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
    scratch = np.empty((3 + 2 * len(planes), values.shape[2]), f32)
    cells = np.empty(values.shape[2], np.uint32)
    return _scan(
        values,
        flags,
        planes,
        angle_plane,
        phase,
        bus,
        histogram.reshape(-1),
        clock,
        tuning,
        status,
        deviation,
        scratch,
        cells,
    )


@step
def _scan(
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
    scratch: Floats,
    cells: Ints,
) -> int:
    phases, buses = len(planes), values.shape[2]
    weight = f32(1 / (3 * phases))  # a single phasor counts as three equal phases
    squared, used, ceiling = scratch[0], scratch[1], scratch[2]
    good, offset = scratch[3 : 3 + phases], scratch[3 + phases :]
    for f in range(len(values)):
        frame, marks = values[f], status[f]
        first, middle, last = frame[planes[0]], frame[planes[phases // 2]], frame[planes[phases - 1]]
        _screen(first, middle, last, frame[angle_plane], flags[f], bus, tuning, marks, ceiling)
        for i in range(buses):
            squared[i], used[i] = 0, 0
        for p in range(phases):
            if _accept(frame[planes[p]], phase[LEVEL, p], ceiling, good[p], offset[p]) < buses:
                _diagnose(frame[planes[p]], bus[FLOOR], good[p], i32(1 << p), marks)
            _deviate(offset[p], good[p], phase[LEVEL, p], phase[AGE, p], bus[FLOOR], tuning[WARM], weight,
                     squared, used)  # fmt: skip

        moved = _stirred(squared, bus) and _decide(squared, used, bus, clock, tuning, marks)
        was_calm = clock[TRANSIENT_FRAMES] == 0
        clock[CALM_FRAMES] = 0 if moved else clock[CALM_FRAMES] + 1
        calm = was_calm and not moved
        if was_calm and moved:
            _hold_steady(phase, tuning[WARM])
        if calm or clock[RESTLESS_FRAMES] > tuning[RESTLESS_AFTER]:
            _learn_noise(squared, used, bus, tuning)
        if not calm:
            _deviate_from_steady(frame, planes, phase[STEADY], bus[FLOOR], weight, marks, squared)
        if not clock[SHARED]:  # a site's own excursions are part of its normal operation, and give it its tail
            _count(squared, used, cells, histogram)
        for p in range(phases):
            _follow(offset[p], good[p], phase[LEVEL, p], phase[AGE, p], phase[ABSENT, p], bus, tuning)
        _report(squared, used, bus, deviation[f])

        if not calm:
            clock[TRANSIENT_FRAMES] += 1
            clock[RESTLESS_FRAMES] += 1
            if was_calm or clock[CALM_FRAMES] >= tuning[SETTLE] or clock[TRANSIENT_FRAMES] >= tuning[LONGEST]:
                return f + 1
    return len(values)


@step
def _screen(
    a: Floats, b: Floats, c: Floats, angle: Floats, flags: Ints, bus: Floats, tuning: Floats, marks: Ints,
    ceiling: Floats,
) -> None:  # fmt: skip
    """Mark the device's flags, and values that stand still where there was noise. Such a bus gets a ceiling
    of zero, which no voltage is under."""
    gain, frozen_after = tuning[JITTER_GAIN], tuning[FROZEN_AFTER]
    for i in range(len(marks)):
        total, repeats, jitter = a[i] + b[i] + c[i], bus[REPEATS, i], bus[JITTER, i]
        change = total - bus[LAST_SUM, i]
        same = f32(change == 0) * f32(not abs(angle[i] - bus[LAST_ANGLE, i]) > 0)
        noisy = f32(jitter > f32(_NOISY_JITTER))
        turned = f32(change * bus[LAST_CHANGE, i] < 0)
        # A run of repeats that was no freeze counts as so many frames without a turn.
        faded = jitter / (f32(1) + gain * repeats * (f32(1) - noisy * f32(repeats >= frozen_after)))
        bus[JITTER, i] = jitter + f32(abs(change) > 0) * (faded + gain * (turned - faded) - jitter)
        bus[REPEATS, i] = same * (repeats + f32(1))
        bus[LAST_SUM, i], bus[LAST_ANGLE, i], bus[LAST_CHANGE, i] = total, angle[i], change
        ceiling[i] = same * noisy * (f32(REPEATED) + f32(FROZEN) * f32(repeats + f32(1) >= frozen_after))
    for i in range(len(marks)):
        invalid, unlocked, floor = f32(flags[i] & 1), f32(flags[i] & 2 != 0), bus[FLOOR, i]
        blocked = ceiling[i] + f32(FLAGGED) * invalid
        marks[i] = i32(blocked + f32(CLOCK_UNLOCKED) * unlocked)
        ceiling[i] = f32(blocked == 0) * (f32(_RANGE_OVER_FLOOR) * floor if floor > 0 else f32(_NO_VOLTAGE))


@step
def _accept(value: Floats, level: Floats, ceiling: Floats, good: Floats, offset: Floats) -> f32:
    """Which values of one phase can be used, how far they are from its level, and how many they are."""
    count = f32(0)
    for i in range(len(value)):
        usable = (value[i] > f32(NIL)) & (value[i] < ceiling[i])
        good[i], offset[i] = f32(usable), value[i] - level[i] if usable else f32(0)
        count += f32(usable)
    return count


@step
def _diagnose(value: Floats, floor: Floats, good: Floats, masked: i32, marks: Ints) -> None:
    for i in range(len(value)):
        v = value[i]
        missing = f32(not ((v >= 0) & (v < f32(_NO_VOLTAGE))))
        wild = f32(v >= f32(_RANGE_OVER_FLOOR) * floor[i]) * f32(floor[i] > 0) * (f32(1) - missing)
        cause = f32(MISSING) * missing + f32(ZERO) * f32((v >= 0) & (v <= f32(NIL))) + f32(OUT_OF_RANGE) * wild
        marks[i] |= i32(cause + f32(masked) * (f32(1) - good[i]))


@step
def _deviate(
    offset: Floats, good: Floats, level: Floats, age: Floats, floor: Floats, warm: float, weight: f32,
    squared: Floats, used: Floats,
) -> None:  # fmt: skip
    """Add one phase's part of ΔV²."""
    for i in range(len(offset)):
        counts = good[i] * f32(age[i] >= warm)
        change = counts * offset[i] / max(max(level[i], floor[i]), f32(1e-30))
        squared[i] += weight * change * change
        used[i] += counts


@step
def _stirred(squared: Floats, bus: Floats) -> bool:
    """Whether any bus needs a decision, which is rare."""
    count = np.int32(0)
    for i in range(len(squared)):
        count += np.int32((squared[i] > bus[THRESHOLD, i]) | (bus[WAS_SUSPECT, i] > 0))
    return bool(count > 0)


@step
def _decide(squared: Floats, used: Floats, bus: Floats, clock: Ints, tuning: Floats, marks: Ints) -> bool:
    """A jump is a move if other buses felt it or it spans a second frame. Otherwise it was a spike."""
    stirred = 0
    for i in range(len(squared)):
        stirred += int(squared[i] > _STIRRED * bus[THRESHOLD, i])
    moved = False
    for i in range(len(squared)):
        suspect, bus[WAS_SUSPECT, i] = bus[WAS_SUSPECT, i], 0
        if squared[i] > (_STIRRED if suspect else 1.0) * bus[THRESHOLD, i]:
            stirring = bus[LAST_SQUARED, i] > _STIRRED * bus[THRESHOLD, i] or bus[SINCE_MOVE, i] <= tuning[WARM]
            if suspect or stirring or stirred > tuning[LONE_BUSES]:
                bus[SINCE_MOVE, i], moved = 0, True
                if squared[i] > tuning[LEAST_FAULT] and (stirred > tuning[LONE_BUSES] or len(squared) == 1):
                    clock[SHARED] = 1
            else:
                bus[WAS_SUSPECT, i], used[i] = 1, -1  # counted, but not learned from
                marks[i] |= SUSPECT
        elif suspect:
            marks[i] |= AFTER_SPIKE
    return moved


@step
def _hold_steady(phase: Floats, warm: float) -> None:
    for p in range(phase.shape[1]):
        for i in range(phase.shape[2]):
            phase[STEADY, p, i] = phase[LEVEL, p, i] if phase[AGE, p, i] >= warm else np.nan


@kernel
def review_floor(phase: Floats, bus: Floats, tuning: Floats, undisturbed: bool) -> None:
    for i in range(bus.shape[1]):
        usual, away = 0.0, np.inf
        for p in range(phase.shape[1]):
            usual = max(usual, phase[LEVEL, p, i] if phase[AGE, p, i] >= tuning[WARM] else 0.0)
            away = min(away, phase[ABSENT, p, i])
        if away > tuning[FORGET_FLOOR]:
            bus[FLOOR, i] = 0
        elif undisturbed and bus[FLOOR, i] == 0:
            bus[FLOOR, i] = _FLOOR_SHARE * usual


@step
def _learn_noise(squared: Floats, used: Floats, bus: Floats, tuning: Floats) -> None:
    """The mean square of ΔV, and from it the threshold, which is wider while there are few frames."""
    gain, youth = tuning[NOISE_GAIN], tuning[YOUTH]
    for i in range(len(squared)):
        seen = f32(used[i] > 0)
        frames, noise = bus[NOISE_FRAMES, i] + seen, bus[NOISE, i]
        sample = min(squared[i], bus[THRESHOLD, i], f32(_MOST_NOISE))
        share = f32(1) / max(frames, f32(1))
        noise += seen * max(gain, share) * (sample - noise)
        least = bus[LEAST_THRESHOLD, i] * (f32(1) + f32(4) * youth * share * share)
        # A young estimate could otherwise climb as fast as the leading edge of a fault.
        threshold = max(
            least, min(bus[NOISE_FACTOR, i] * noise * (f32(1) + youth * share), f32(_FASTEST_RISE) * bus[THRESHOLD, i])
        )
        bus[NOISE_FRAMES, i], bus[NOISE, i] = frames, noise
        bus[THRESHOLD, i] = threshold if frames >= 3 else f32(FIRST_THRESHOLD)


@step
def _count(squared: Floats, used: Floats, cells: Ints, histogram: Ints) -> None:
    for i in range(len(used)):
        cells[i] = bin_of(squared[i]) * len(used) + i
    for i in range(len(used)):
        histogram[cells[i]] += used[i] != 0


@step
def _deviate_from_steady(
    frame: Floats, planes: Ints, steady: Floats, floor: Floats, weight: f32, marks: Ints, squared: Floats
) -> None:
    for i in range(len(marks)):
        squared[i] = 0
    for p in range(len(planes)):
        value, held = frame[planes[p]], steady[p]
        for i in range(len(marks)):
            change = (value[i] - held[i]) / max(held[i], floor[i])
            squared[i] += weight * change * change if (marks[i] & (1 << p) == 0) & (change == change) else f32(0)


@step
def _follow(
    offset: Floats, good: Floats, level: Floats, age: Floats, absent: Floats, bus: Floats, tuning: Floats
) -> None:
    """The level is the mean since the bus last moved, and a fading mean once that is long ago."""
    least_gain, warm, stale = tuning[LEVEL_GAIN], tuning[WARM], tuning[STALE]
    for i in range(len(offset)):
        taken = good[i] * (f32(1) - bus[WAS_SUSPECT, i])
        away = (f32(1) - taken) * (absent[i] + f32(1))
        strayed = f32(age[i] < warm) * f32(abs(offset[i]) > f32(_WARM_UP_STRAY) * max(level[i], bus[FLOOR, i]))
        frames = age[i] * (f32(1) - strayed) * f32(away < stale) + taken
        count = max(min(frames, bus[SINCE_MOVE, i] + f32(1)), f32(1))
        level[i] += taken * max(least_gain, f32(1) / count) * offset[i]
        age[i], absent[i] = frames, away


@step
def _report(squared: Floats, used: Floats, bus: Floats, deviation: Floats) -> None:
    for i in range(len(squared)):
        seen = f32(used[i] > 0)
        value = np.sqrt(squared[i]) * seen
        deviation[i] = value / seen  # 0/0, so NaN, for a bus without data
        bus[LAST_SQUARED, i] = value * value
        bus[PEAK, i] = max(bus[PEAK, i], value)
        bus[SINCE_MOVE, i] += f32(1)
