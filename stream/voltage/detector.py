"""The state of the per-frame kernel, and its tuning in seconds."""

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.baseline import Baseline
from phasorwatch.stream.block import Layout
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.voltage import histogram, kernel

LEVEL_MEMORY_S = 1.0  # follows wandering load, and is slow beside any fault
NOISE_MEMORY_S = 60.0
WARM_UP_S = 0.03  # field records start only a few cycles before their fault
STALE_S = 0.5  # after a longer gap the old level says nothing, and a change across the gap is no event
FROZEN_S, FROZEN_FRAMES = 0.5, 10
LONGEST_TRANSIENT_S = 3.0  # bounds the frames kept; a longer one is taken in parts
RESTLESS_S = 10.0  # a transient as long as this is the site's new noise
FORGET_FLOOR_S = 60.0
_YOUTH_FRAMES = 30  # the squared threshold is doubled at this many frames
_ONE_FRAME_IS_IMPOSSIBLE_FPS = 45  # above this rate a PMU's window spreads anything real over two frames
_FINEST_DEVIATION = 1e-4  # even noise-free data is rounded
_BUSES_PER_CHANCE_STIR = 200
_NOISE_STRIDE, _STRIDE_FROM_FPS = 7, 25  # it divides no frame rate, so a blip once a second is sampled fairly
_MOST_FRESH = 2**32 - 1  # frames that the narrow counts can hold


class Detector:
    def __init__(self, layout: Layout, phasors: Phasors, settings: Settings) -> None:
        buses, frames_in = len(layout.buses), layout.frames_in
        self._planes = phasors.magnitude_planes
        self._angle_plane = int((*phasors.angle_planes, self._planes[0])[0])
        alone = phasors.has_magnitude.sum() == 1 and layout.rate_fps < _ONE_FRAME_IS_IMPOSSIBLE_FPS
        tuning = {
            kernel.LEVEL_MEMORY: frames_in(LEVEL_MEMORY_S, at_least=10),
            kernel.NOISE_GAIN: 1 / frames_in(NOISE_MEMORY_S, at_least=300),
            kernel.JITTER_GAIN: 1 / frames_in(1.0, at_least=30),
            kernel.LEAST_FAULT: settings.min_deviation**2,
            kernel.YOUTH: _YOUTH_FRAMES,
            kernel.WARM: frames_in(WARM_UP_S, at_least=2),
            kernel.STALE: frames_in(min(STALE_S, settings.settle_s), at_least=2),
            kernel.FROZEN_AFTER: frames_in(FROZEN_S, FROZEN_FRAMES),
            kernel.SETTLE: frames_in(settings.settle_s, at_least=3),
            kernel.LONGEST: frames_in(LONGEST_TRANSIENT_S, at_least=10),
            kernel.RESTLESS_AFTER: frames_in(RESTLESS_S, at_least=30),
            kernel.FORGET_FLOOR: frames_in(FORGET_FLOOR_S, at_least=10),
            kernel.LONE_BUSES: 0 if alone else 1 + buses // _BUSES_PER_CHANCE_STIR,
            kernel.STRIDE: _NOISE_STRIDE if layout.rate_fps >= _STRIDE_FROM_FPS else 1,
        }
        self._tuning = np.array([tuning[index] for index in range(len(tuning))], np.float32)
        self._settings = settings

        self.phase = np.zeros((kernel.ABSENT + 1, len(self._planes), buses), np.float32)
        self.bus = np.zeros((kernel.REPEATS + 1, buses), np.float32)
        self.bus[kernel.THRESHOLD], self.bus[kernel.SINCE_MOVE] = kernel.FIRST_THRESHOLD, np.inf
        self.histogram = histogram.empty(buses)
        self.fresh = np.zeros((histogram.NO_BIN + 1, buses), np.uint32)
        """Counts not yet in the histogram, narrow enough to stay in the cache. The last row takes masked frames."""
        self.fresh_frames = 0
        self.clock = np.zeros(kernel.SHARED + 1, np.int64)
        self._watched = np.arange(-(-buses // 8) * 8) < buses
        """In whole words. Watching a bus that needs none changes nothing, so after a restart all are watched."""
        self._weights = np.zeros((1 + 2 * len(self._planes), buses), np.float32)
        """How many of a bus's phases count towards ΔV; whether each does; and each one's gain."""
        self._words, self._listed = self._watched.view(np.uint64), np.empty(buses + 1, np.uint32)
        self._scratch = np.empty((2, buses), np.float32)
        self.apply_settings()

    def apply_settings(self) -> None:
        """A site that has seen enough frames takes its threshold from the alarm likelihood, if one is set."""
        settings = self._settings
        least, factor = self.bus[kernel.LEAST_THRESHOLD], self.bus[kernel.NOISE_FACTOR]
        least[:], factor[:] = settings.min_deviation**2, settings.noise_factor**2
        if settings.alarm_likelihood:
            deviation = histogram.quantile(self.counts(), settings.alarm_likelihood)
            known = ~np.isnan(deviation)
            least[known], factor[known] = np.maximum(deviation[known], _FINEST_DEVIATION) ** 2, 0

    def start_from(self, baseline: Baseline, buses: dict[str, int]) -> None:
        pairs = [(buses[bus], at) for at, bus in enumerate(baseline.buses) if bus in buses and baseline.frames[at]]
        own, theirs = np.array(pairs, np.int64).reshape(-1, 2).T
        self.histogram[:, own] = baseline.counts[:, theirs]
        self.bus[kernel.NOISE, own] = histogram.mean_square(baseline.counts)[theirs]
        self.bus[kernel.NOISE_FRAMES, own] = baseline.frames[theirs]
        self.apply_settings()

    def inherit(self, earlier: "Detector", own: Ints, theirs: Ints) -> None:
        """Take over what was learned about the buses that both have."""
        learned = np.array([kernel.NOISE, kernel.NOISE_FRAMES, kernel.THRESHOLD])[:, None]
        self.bus[learned, own] = earlier.bus[learned, theirs]
        self.histogram[:, own] = earlier.counts(theirs)

    def scan(self, values: Floats, flags: Ints, deviation: Floats) -> Ints:
        """Take frames until a transient begins or is complete. Returns their status, and fills in their ΔV."""
        if self.fresh_frames + len(values) > _MOST_FRESH:
            self.histogram, self.fresh[:], self.fresh_frames = self.counts(), 0, 0
        status, bins = np.zeros(flags.shape, np.int16), np.empty(flags.shape, np.uint8)
        taken = kernel.scan(
            values, flags, self._planes, self._angle_plane, self.phase, self.bus, self.fresh, self.clock, self._tuning,
            self._watched, self._words, self._weights, self._scratch, self._listed, bins, status, deviation,
        )  # fmt: skip
        self.fresh_frames += taken
        return status[:taken]

    def counts(self, buses: Ints | int | slice = slice(None)) -> Ints:
        """bins × buses: how often each has had each deviation."""
        return np.asarray(self.histogram[:, buses] + self.fresh[:-1, buses])

    @property
    def frozen_frames(self) -> int:
        return int(self._tuning[kernel.FROZEN_AFTER])

    @property
    def transient_frames(self) -> int:
        return int(self.clock[kernel.TRANSIENT_FRAMES])

    @property
    def settled(self) -> bool:
        return bool(self.clock[kernel.CALM_FRAMES] >= self._tuning[kernel.SETTLE])

    @property
    def transient_is_complete(self) -> bool:
        """It has settled, or is as long as one part may be."""
        return self.transient_frames > 0 and (
            self.settled or self.transient_frames >= int(self._tuning[kernel.LONGEST])
        )

    def calm_down(self) -> None:
        self.clock[kernel.TRANSIENT_FRAMES :] = 0

    def end_transient(self) -> None:
        """Back to calm, or straight into the next part if the voltages are still moving."""
        if self.settled:
            self.calm_down()
        else:
            self.clock[kernel.TRANSIENT_FRAMES] = 1
            self.phase[kernel.STEADY] = self.level

    @property
    def level(self) -> Floats:
        """phases × buses; NaN where it is not known."""
        return np.where(self.phase[kernel.AGE] >= self._tuning[kernel.WARM], self.phase[kernel.LEVEL], np.nan)

    @property
    def steady(self) -> Floats:
        """The level at the start of the current transient."""
        return np.array(self.phase[kernel.STEADY])

    @property
    def floor(self) -> Floats:
        return np.asarray(self.bus[kernel.FLOOR])

    @property
    def threshold(self) -> Floats:
        return np.asarray(np.sqrt(self.bus[kernel.THRESHOLD]))

    @property
    def reporting(self) -> Bools:
        return np.asarray((self.phase[kernel.AGE] > 0).any(axis=0))

    def moved_within(self, frames: int) -> Bools:
        return np.asarray(self.bus[kernel.SINCE_MOVE] <= frames)

    @property
    def peak(self) -> Floats:
        """Each bus's largest ΔV since it was last taken."""
        return np.array(self.bus[kernel.PEAK])

    def take_peak(self) -> Floats:
        peak = self.peak
        self.bus[kernel.PEAK] = 0
        return peak

    def review_floor(self, undisturbed: bool) -> None:
        """Note the usual voltage of new buses, and forget it for buses that have long been away."""
        kernel.review_floor(self.phase, self.bus, self._tuning, self._watched, undisturbed)

    def skip(self, frames: int) -> None:
        """What so many empty frames would do to the levels."""
        self.phase[kernel.ABSENT] += frames
        self.phase[kernel.AGE] *= self.phase[kernel.ABSENT] < self._tuning[kernel.STALE]
        self.bus[kernel.SINCE_MOVE] += frames
        self.clock[kernel.CALM_FRAMES] += frames
        self._watched[: self.bus.shape[1]] = True
