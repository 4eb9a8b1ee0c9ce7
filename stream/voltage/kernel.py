"""The per-frame work on voltage magnitudes, compiled.

Each phase has a level that follows its voltage slowly. A bus *moves* when its deviation from that level
passes its threshold, and the level then jumps to the new value. A *transient* runs from the first move
until no bus has moved for a while; through it the steady state is held and nothing is learned.

What every bus needs in every frame is a few short loops without branches, so that they vectorise. The few buses
that need more are *watched*: those with bad data, and those whose level is young. A frame's result depends on the
state and that frame alone, never on where a block begins.
"""

import numpy as np
from numpy import float32 as f32

from phasorwatch.stream.arrays import Bools, Floats, Ints, bare_kernel, step
from phasorwatch.stream.voltage.histogram import NO_BIN, bin_of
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
(LEVEL_MEMORY, NOISE_GAIN, JITTER_GAIN, LEAST_FAULT, YOUTH, WARM, STALE, FROZEN_AFTER, SETTLE,
 LONGEST, RESTLESS_AFTER, FORGET_FLOOR, LONE_BUSES, STRIDE) = range(14)  # fmt: skip

FIRST_THRESHOLD = 0.03**2  # until there are three frames to judge the noise by

_COUNTED_TOGETHER = 128  # buses whose counts fit in the nearest cache
_NOISY_JITTER = 0.4  # white noise turns direction in two frames of three; a ramp or rounded data far less
_CHANCE_REPEATS = 2  # rounded noise repeats itself so often
_DENSE_FRAMES = 300  # after so many calm ones, the noise is learned from a sample of the frames
_WARM_UP_STRAY = 0.05  # the steady state starts again if an early frame is this far off
_FLOOR_SHARE = 0.2  # of the usual voltage: a dead bus's noise is measured against this, not against nothing
_RANGE_OVER_FLOOR = 50.0  # ten times the usual voltage is no voltage
_NO_VOLTAGE = 1e12  # in any unit: devices write such numbers for missing data
_STIRRED = 0.25  # half the threshold, squared
_FASTEST_RISE = 1.1  # of the squared threshold, from one frame to the next
_MOST_NOISE = 0.02**2  # so that a fault in the first frames, or endless flicker, cannot deafen a site


@bare_kernel
def scan(
    values: Floats, flags: Ints, planes: Ints, angle_plane: int, phase: Floats, bus: Floats, histogram: Ints,
    clock: Ints, tuning: Floats, watched: Bools, words: Ints, weights: Floats, scratch: Floats, listed: Ints,
    bins: Ints, status: Ints, deviation: Floats,
) -> int:  # fmt: skip
    """Take frames until a transient begins or ends, or they run out. Returns how many were taken."""
    squared, turn = scratch[0], scratch[1]
    phases, taken, counted = len(planes), 0, 0
    used, counts, gains = weights[0], weights[1 : 1 + phases], weights[1 + phases :]
    while taken < len(values):
        frame, marks = values[taken], status[taken]
        a, b, c = frame[planes[0]], frame[planes[phases // 2]], frame[planes[phases - 1]]
        _screen(a, b, c, frame[angle_plane], flags[taken], bus, watched, turn)
        count = _list(words, watched, listed)
        _mark(listed[:count], frame, planes, flags[taken], phase[AGE], bus, tuning, marks, counts, used)
        moved = False
        if _deviate(a, b, c, phase[LEVEL], counts, bus, squared):
            moved = _decide(squared, used, bus, clock, tuning, marks, watched)
            count = _list(words, watched, listed)

        was_calm = clock[TRANSIENT_FRAMES] == 0
        clock[CALM_FRAMES] = 0 if moved else clock[CALM_FRAMES] + 1
        calm = was_calm and not moved
        if was_calm and moved:
            _hold_steady(phase, tuning[WARM])
        stride = 1 if clock[CALM_FRAMES] < _DENSE_FRAMES else int(tuning[STRIDE])
        if clock[CALM_FRAMES] % stride == 0:
            _learn_jitter(turn, bus, tuning[JITTER_GAIN])
            if calm or clock[RESTLESS_FRAMES] > tuning[RESTLESS_AFTER]:
                _learn_noise(squared, used, bus, f32(stride) * tuning[NOISE_GAIN], tuning[YOUTH])
        if not calm:
            _deviate_from_steady(frame, planes, phase[STEADY], bus[FLOOR], marks, squared)
        _age(listed[:count], frame, planes, marks, phase, bus, tuning, gains, watched)
        for p in range(phases):
            _follow(frame[planes[p]], gains[p], phase[LEVEL, p])
        _report(squared, used, bus, deviation[taken], bins[counted])
        taken += 1
        counted += not clock[SHARED]  # a site's own excursions are part of its normal operation, and give it its tail

        if not calm:
            clock[TRANSIENT_FRAMES] += 1
            clock[RESTLESS_FRAMES] += 1
            if was_calm or clock[CALM_FRAMES] >= tuning[SETTLE] or clock[TRANSIENT_FRAMES] >= tuning[LONGEST]:
                break
    _count(bins[:counted], histogram)
    return taken


@step
def _screen(
    a: Floats, b: Floats, c: Floats, angle: Floats, flags: Ints, bus: Floats, watched: Bools, turn: Floats
) -> None:
    """Count repeats, and watch each bus of which anything may be amiss."""
    for i in range(len(a)):
        total = a[i] + b[i] + c[i]
        change = total - bus[LAST_SUM, i]
        same = (change == 0) & (not abs(angle[i] - bus[LAST_ANGLE, i]) > 0)
        turn[i] = change * bus[LAST_CHANGE, i]
        bus[REPEATS, i] = f32(same) * (bus[REPEATS, i] + f32(1))
        bus[LAST_SUM, i], bus[LAST_ANGLE, i], bus[LAST_CHANGE, i] = total, angle[i], change
        ceiling = min(f32(_RANGE_OVER_FLOOR) * bus[FLOOR, i], f32(_NO_VOLTAGE))
        sound = (min(a[i], b[i], c[i]) > f32(NIL)) & (total < ceiling)
        watched[i] |= (not sound) | (same & (bus[JITTER, i] > f32(_NOISY_JITTER)))
    for i in range(len(flags)):
        watched[i] |= flags[i] != 0


@step
def _list(words: Ints, watched: Bools, listed: Ints) -> int:
    """words are the same bytes, eight at a time."""
    count = 0
    for word in range(len(words)):
        for i in range(8 * word, 8 * word + 8 if words[word] else 0):
            listed[count] = i
            count += watched[i]
    return count


@step
def _mark(
    listed: Ints, frame: Floats, planes: Ints, flags: Ints, age: Floats, bus: Floats, tuning: Floats, marks: Ints,
    counts: Floats, used: Floats,
) -> None:  # fmt: skip
    """What is wrong with each of these buses, and which of its phases count towards ΔV."""
    for i in listed:
        mark = FLAGGED * (flags[i] & 1) | CLOCK_UNLOCKED * (flags[i] >> 1 & 1)
        if bus[REPEATS, i] > 0 and bus[JITTER, i] > f32(_NOISY_JITTER):
            mark |= REPEATED | FROZEN * (bus[REPEATS, i] >= tuning[FROZEN_AFTER])
        blocked, ceiling, used[i] = mark & (FLAGGED | REPEATED), f32(_RANGE_OVER_FLOOR) * bus[FLOOR, i], 0
        for p in range(len(planes)):
            value = frame[planes[p], i]
            if not 0 <= value < f32(_NO_VOLTAGE):
                cause = MISSING
            else:
                cause = ZERO if value <= f32(NIL) else OUT_OF_RANGE * (value >= ceiling > 0)
            mark |= cause | 1 << p if cause or blocked else 0
            counts[p, i] = not (cause or blocked) and age[p, i] >= tuning[WARM]
            used[i] += counts[p, i]
        marks[i] = mark


@step
def _deviate(a: Floats, b: Floats, c: Floats, level: Floats, counts: Floats, bus: Floats, squared: Floats) -> bool:
    """ΔV² against the level, and whether any bus needs a decision, which is rare."""
    middle, last, stirred = len(level) // 2, len(level) - 1, False
    for i in range(len(a)):
        floor = bus[FLOOR, i]
        squared[i] = f32(1 / 9) * (
            _squared_change(a[i], level[0, i], floor, counts[0, i] > 0)
            + _squared_change(b[i], level[middle, i], floor, counts[middle, i] > 0)
            + _squared_change(c[i], level[last, i], floor, counts[last, i] > 0)
        )
        stirred |= (squared[i] > bus[THRESHOLD, i]) | (bus[WAS_SUSPECT, i] > 0)
    return stirred


@step
def _squared_change(value: f32, reference: f32, floor: f32, counts: bool) -> f32:
    change = (value - reference) / max(reference, floor)
    return change * change if counts else f32(0)


@step
def _decide(
    squared: Floats, used: Floats, bus: Floats, clock: Ints, tuning: Floats, marks: Ints, watched: Bools
) -> bool:
    """A jump is a move if other buses felt it or it spans a second frame. Otherwise it was a spike."""
    stirred = 0
    for i in range(len(squared)):
        stirred += int(squared[i] > _STIRRED * bus[THRESHOLD, i])
    moved = False
    for i in range(len(squared)):
        suspect, bus[WAS_SUSPECT, i] = bus[WAS_SUSPECT, i], 0
        if squared[i] > (_STIRRED if suspect else 1.0) * bus[THRESHOLD, i]:
            watched[i] = True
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


@bare_kernel
def review_floor(phase: Floats, bus: Floats, tuning: Floats, watched: Bools, undisturbed: bool) -> None:
    for i in range(bus.shape[1]):
        if bus[FLOOR, i] > 0 and not watched[i]:
            continue
        usual, away = 0.0, np.inf
        for p in range(phase.shape[1]):
            usual = max(usual, phase[LEVEL, p, i] if phase[AGE, p, i] >= tuning[WARM] else 0.0)
            away = min(away, phase[ABSENT, p, i])
        if away > tuning[FORGET_FLOOR]:
            bus[FLOOR, i] = 0
        elif undisturbed and bus[FLOOR, i] == 0:
            bus[FLOOR, i] = _FLOOR_SHARE * usual


@step
def _learn_jitter(turn: Floats, bus: Floats, gain: f32) -> None:
    """How often a value turns direction. A short run of repeats is no turn; a long one may be a freeze."""
    for i in range(len(turn)):
        jitter = bus[JITTER, i]
        held = (turn[i] != turn[i]) | ((jitter > f32(_NOISY_JITTER)) & (bus[REPEATS, i] > f32(_CHANCE_REPEATS)))
        bus[JITTER, i] = jitter + f32(not held) * gain * (f32(turn[i] < 0) - jitter)


@step
def _learn_noise(squared: Floats, used: Floats, bus: Floats, gain: f32, youth: f32) -> None:
    """The mean square of ΔV, and from it the threshold, which is wider while there are few frames."""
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
def _deviate_from_steady(
    frame: Floats, planes: Ints, steady: Floats, floor: Floats, marks: Ints, squared: Floats
) -> None:
    weight = f32(1 / (3 * len(planes)))
    for i in range(len(marks)):
        squared[i] = 0
    for p in range(len(planes)):
        value, held = frame[planes[p]], steady[p]
        for i in range(len(marks)):
            counts = (marks[i] & (1 << p) == 0) & (held[i] == held[i])
            squared[i] += weight * _squared_change(value[i], held[i], floor[i], counts)


@step
def _age(
    listed: Ints, frame: Floats, planes: Ints, marks: Ints, phase: Floats, bus: Floats, tuning: Floats, gains: Floats,
    watched: Bools,
) -> None:  # fmt: skip
    """The level is the mean since the bus last moved, and a fading mean once that is long ago. Its age then stands
    still, and the bus need not be watched."""
    memory = tuning[LEVEL_MEMORY]
    for i in listed:
        watched[i] = False
        for p in range(len(planes)):
            age, level = phase[AGE, p, i], phase[LEVEL, p, i]
            if marks[i] & (1 << p | SUSPECT):
                phase[ABSENT, p, i] += f32(1)
                phase[AGE, p, i], gains[p, i], watched[i] = age * f32(phase[ABSENT, p, i] < tuning[STALE]), 0, True
                continue
            if age < tuning[WARM] and abs(frame[planes[p], i] - level) > f32(_WARM_UP_STRAY) * max(
                level, bus[FLOOR, i]
            ):
                age = f32(0)
            age = min(age + f32(1), memory)
            count = min(age, bus[SINCE_MOVE, i] + f32(1))
            phase[AGE, p, i], phase[ABSENT, p, i], gains[p, i] = age, 0, f32(1) / count
            watched[i] |= count < memory


@step
def _follow(value: Floats, gain: Floats, level: Floats) -> None:
    for i in range(len(value)):
        offset = value[i] - level[i]
        level[i] += gain[i] * (offset if gain[i] > 0 else f32(0))


@step
def _report(squared: Floats, used: Floats, bus: Floats, deviation: Floats, bins: Ints) -> None:
    for i in range(len(squared)):
        square = squared[i] * f32(used[i] > 0)
        value = np.sqrt(square)
        deviation[i] = value if used[i] > 0 else f32(np.nan)
        bins[i] = bin_of(squared[i]) if used[i] != 0 else NO_BIN
        bus[LAST_SQUARED, i] = square
        bus[PEAK, i] = max(abs(bus[PEAK, i]), value)  # without abs it becomes a conditional store, which is slow
        bus[SINCE_MOVE, i] += f32(1)


@step
def _count(bins: Ints, histogram: Ints) -> None:
    buses = bins.shape[1]
    for first in range(0, buses, _COUNTED_TOGETHER):
        for f in range(len(bins)):
            for i in range(np.uint64(first), np.uint64(min(first + _COUNTED_TOGETHER, buses))):
                histogram[bins[f, i], i] += 1
