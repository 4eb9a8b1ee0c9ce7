"""Oscillation events: a mode that is clear of the noise, wide enough to matter and poorly damped.

An event lasts while its mode can be heard at half the amplitude that opens one. Modes that start together, such
as the harmonics of a forced swing or the local modes of a ringdown, are one event, named for the strongest.
"""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Complexes, Floats, Ints
from phasorwatch.stream.events import Event, Kind, Timeline, significant
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.wide.components import BATCH_S, DRIFT_S, WINDOW_S, Components
from phasorwatch.stream.wide.modes import Mode, Spectrum
from phasorwatch.stream.wide.ticks import Ticks, tick_frames
from phasorwatch.stream.wide.traces import trace_block

_LEAST_DATA_S = 6
_TO_OPEN, _TO_HEAR = 60.0, 25.0  # significance
_LEAST_CYCLES, _LEAST_S, _LONG_S = 4, 5, 14  # the slowest swings have no room for four cycles
_FASTEST_GROWTH = 0.06  # that is believed from fewer
_SAME_MODE = 0.12  # of the frequency
_SIDEBAND_HZ = 0.5  # dropouts and changes of amplitude spread a swing this far
_SHOWN_SHARE = 0.2  # of the amplitude of an event: a narrower mode is not worth a metric
_TOGETHER_S, _SILENT_S, _SILENT_CYCLES = 10, 10, 4
_MOST_SWINGS = 3
_OVER_AMBIENT, _MOST_RAISE, _AMBIENT_MEMORY = 16.0, 4.0, 900  # ambient modes come in bursts: rarely this many times
_SEEN_SHARE, _ALONE_SHARE, _OPPOSED_SHARE = 0.25, 0.1, 0.3  # of the widest swing
_MOST_IN_A_GROUP = 1000
_AMBIENT_LAG = 12  # looks: a spectrum is learned only when no event has opened on the data in it
_HUSHED_LOOKS = 3  # while nothing stirs, only one of so many is taken; it divides the lag


@dataclass
class Swing:
    """Times are ticks."""

    onset: int
    end: int
    modes_hz: list[float]
    silent_s: int = 0
    amplitude_deg: float = 0.0
    energy: float = 0.0
    clarity: float = 0.0
    frequency_hz: float = 0.0
    damping_ratio: float = 0.0
    shape_deg: Complexes | None = None
    trace_first: int = 0
    trace: Floats | None = None
    """ticks × groups, in degrees."""

    @property
    def is_over(self) -> bool:
        return self.silent_s >= max(_SILENT_S, _SILENT_CYCLES / self.frequency_hz)


class SwingTracker:
    def __init__(self, timeline: Timeline, settings: Settings, measuring: Ints) -> None:
        layout = timeline.layout
        self._timeline, self._settings, self._measuring = timeline, settings, measuring
        self._tick = tick_frames(layout)
        self._per_s = layout.rate_fps / self._tick
        self.components = Components(len(layout.buses), self._per_s)
        self.swings: list[Swing] = []
        self.over: int | None = None
        """Ticks before this belong to an event that has ended."""
        self.ambient: Floats | None = None
        self.next_ambient: Floats | None = None
        self.ambient_count, self.quiet_looks = 0, 0
        self.hushed = False
        """Nothing in the last spectrum came near to being a peak."""
        self.dominant: dict[str, float] = {}
        """The latest mode that was clear, however well damped; its amplitude is 0 once it has gone."""

    def follow(self, ticks: Ticks, second: int) -> list[Event]:
        self.components.add(ticks.motion)
        if second % BATCH_S:
            return []
        self.components.compress()
        if self.hushed and (self.quiet_looks + 1) % _HUSHED_LOOKS:
            self.quiet_looks += 1
            return []
        return self._look(ticks.first + len(ticks.motion))

    def finish(self) -> list[Event]:
        swings, self.swings = self.swings, []
        return [self._event(swing, ongoing=False) for swing in swings]

    def open_events(self) -> list[Event]:
        return [self._event(swing, ongoing=True) for swing in self.swings]

    def _look(self, now: int) -> list[Event]:
        valid = self.components.valid
        first = now - len(valid)
        if self.over is not None and self.over > first:
            valid = valid & (np.arange(first, now) >= self.over)
        if valid.sum() < _LEAST_DATA_S * self._per_s or not valid[-round(BATCH_S * self._per_s) :].any():
            return []
        spectrum = Spectrum(self.components.series * valid[:, None], valid, self._per_s)
        heard: list[Mode] = []
        rest = spectrum  # each mode is sought in what the others leave, or a sidelobe would pass for one
        for swing in self.swings:
            swing.silent_s += BATCH_S
            if (mode := rest.fit(swing.frequency_hz)) and mode.significance > _TO_HEAR:
                heard, rest = [*heard, mode], mode.rest
        fresh = (hz for hz in rest.peaks_hz() if not any(_owns(swing, hz) for swing in self.swings))
        if (hz := next(fresh, None)) and (mode := rest.fit(hz)) and mode.significance > _TO_HEAR:
            heard.append(mode)
        figures = [each for mode in heard if (each := self._hear(mode, spectrum, first))]
        self.dominant = max(
            figures, key=lambda each: each["amplitude_deg"], default={**self.dominant, "amplitude_deg": 0.0}
        )
        self.hushed = not (self.swings or spectrum.is_stirring)
        self._learn(spectrum)
        ended = [swing for swing in self.swings if swing.is_over]
        self.swings = [swing for swing in self.swings if not swing.is_over]
        self.over = max(swing.end for swing in ended) if ended and not self.swings else self.over
        return [self._event(swing, ongoing=False) for swing in ended]

    def _hear(self, mode: Mode, spectrum: Spectrum, first: int) -> dict[str, float]:
        # A tick's frequency is the difference of two mean angles, and has been through the drift filter.
        passed = abs(mode.eigenvalue / (mode.eigenvalue + 1 / DRIFT_S)) * np.sinc(mode.frequency_hz / self._per_s) ** 2
        shape_deg = mode.shape @ self.components.directions(self._measuring) * (360 / abs(mode.eigenvalue) / passed)
        envelope = np.exp(mode.eigenvalue.real * np.arange(mode.stop - mode.start) / self._per_s)
        widest_deg = np.abs(shape_deg).max() * envelope
        audible = np.flatnonzero(widest_deg > self._settings.oscillation_deg / 2)
        swing = next((swing for swing in self.swings if _owns(swing, mode.frequency_hz)), None)
        sideband = any(
            abs(mode.frequency_hz - each.frequency_hz) < _SIDEBAND_HZ and widest_deg.max() < each.amplitude_deg / 2
            for each in self.swings
        )
        if swing is None and not sideband and self._is_alarming(mode, shape_deg, widest_deg, spectrum):
            swing = self._swing_for(mode.frequency_hz, first + mode.start + int(audible[0]))
        if swing and len(audible):
            if (end := first + mode.start + int(audible[-1]) + 1) > swing.end:
                swing.silent_s = min(swing.silent_s, round((first + len(self.components.valid) - end) / self._per_s))
                swing.end = end
            if mode.damping_ratio < self._settings.oscillation_damping:
                self._describe(swing, mode, shape_deg, widest_deg, first)
        if widest_deg.max() < _SHOWN_SHARE * self._settings.oscillation_deg:
            return {}
        amplitude_deg = float(widest_deg[-1]) * (mode.stop == len(self.components.valid))
        return {"frequency_hz": mode.frequency_hz, "damping_ratio": mode.damping_ratio, "amplitude_deg": amplitude_deg}

    def _describe(self, swing: Swing, mode: Mode, shape_deg: Complexes, widest_deg: Floats, first: int) -> None:
        """Of its modes it takes the one with most energy, and of that mode's fits the clearest."""
        energy, same = float(np.square(widest_deg).sum()), _is_same(swing.frequency_hz, mode.frequency_hz)
        clarity = mode.significance * (mode.stop - mode.start) ** 2  # as the precision of an eigenvalue grows
        if clarity > swing.clarity if same else energy > swing.energy:
            swing.frequency_hz, swing.damping_ratio = mode.frequency_hz, mode.damping_ratio
            swing.clarity, swing.shape_deg, swing.amplitude_deg = clarity, shape_deg, float(widest_deg.max())
            swing.trace_first, swing.trace = first, self._trace(shape_deg)
        swing.energy = max(swing.energy, energy)

    def _is_alarming(self, mode: Mode, shape_deg: Complexes, widest_deg: Floats, spectrum: Spectrum) -> bool:
        least_deg, length_s = self._settings.oscillation_deg, (mode.stop - mode.start) / self._per_s
        at, amplitudes = spectrum.bin_of(mode.frequency_hz), np.sort(np.abs(shape_deg))
        usual = self.ambient is not None and spectrum.total[at] < _OVER_AMBIENT * self.ambient[at]
        # It must be wide for a whole cycle, and not only at the tip of a steep envelope.
        wide_s = (widest_deg > least_deg * (_MOST_RAISE if usual else 1)).sum() / self._per_s
        return bool(
            mode.significance > _TO_OPEN
            and mode.damping_ratio < self._settings.oscillation_damping
            and length_s >= np.clip(_LEAST_CYCLES / mode.frequency_hz, _LEAST_S, _LONG_S)
            and (mode.damping_ratio > -_FASTEST_GROWTH or length_s * mode.frequency_hz >= _LEAST_CYCLES)
            and wide_s * mode.frequency_hz >= 1
            and (len(amplitudes) == 1 or amplitudes[-2] > _ALONE_SHARE * amplitudes[-1])  # or it is one PMU's clock
        )

    def _swing_for(self, hz: float, onset: int) -> Swing | None:
        for swing in self.swings:
            if abs(onset - swing.onset) < _TOGETHER_S * self._per_s:
                swing.modes_hz.append(hz)
                return swing
        if len(self.swings) == _MOST_SWINGS:
            return None
        self.swings.append(Swing(onset, onset, [hz], frequency_hz=hz))
        return self.swings[-1]

    def _learn(self, spectrum: Spectrum) -> None:
        self.quiet_looks = 0 if self.swings else self.quiet_looks + 1
        if self.swings:
            self.next_ambient = None
        elif self.quiet_looks % _AMBIENT_LAG == 0:
            if (power := self.next_ambient) is not None:
                self.ambient_count = min(self.ambient_count + 1, _AMBIENT_MEMORY // _AMBIENT_LAG)
                self.ambient = (
                    power if self.ambient is None else self.ambient + (power - self.ambient) / self.ambient_count
                )
            self.next_ambient = spectrum.total

    def _trace(self, shape_deg: Complexes) -> Floats:
        """Each group's mean angle through the window, as the components have it."""
        directions, groups = self.components.directions(self._measuring), _groups(shape_deg)
        directions[-1] *= len(groups) == 1  # against each other, they are clearer without what is common
        hz = self.components.series @ np.column_stack([directions[:, group].mean(axis=1) for group in groups])
        angles = 360 * np.cumsum(hz, axis=0) / self._per_s
        return np.where(self.components.valid[:, None], angles - angles.mean(axis=0), np.nan).astype(np.float32)

    def _event(self, swing: Swing, ongoing: bool) -> Event:
        assert swing.shape_deg is not None and swing.trace is not None
        layout, amplitudes = self._timeline.layout, np.abs(swing.shape_deg)
        ranked = np.argsort(-amplitudes, kind="stable")
        names = layout.names(self._measuring[ranked[amplitudes[ranked] >= _SEEN_SHARE * amplitudes.max()]])
        details = {
            "frequency_hz": round(swing.frequency_hz, 3),
            "damping_ratio": round(swing.damping_ratio, 4),
            "amplitude_deg": significant(swing.amplitude_deg, 3),
            "sites": len(names),
            "groups": [
                list(layout.names(self._measuring[group[:_MOST_IN_A_GROUP]])) for group in _groups(swing.shape_deg)
            ],
        }
        series = {f"group {number}": angles for number, angles in enumerate(swing.trace.T, 1)}
        end = swing.end * self._tick if swing.silent_s and not ongoing else None
        return self._timeline.event(
            Kind.OSCILLATION, Kind.OSCILLATION, swing.onset * self._tick, end, ongoing=ongoing, bus=names[0],
            buses=names, details=details,
            waveform=None if ongoing else trace_block(layout, swing.trace_first, "v_ang", series),
        )  # fmt: skip


def _owns(swing: Swing, hz: float) -> bool:
    return any(_is_same(own, hz) for own in (swing.frequency_hz, *swing.modes_hz))


def _is_same(one_hz: float, other_hz: float) -> bool:
    return abs(one_hz - other_hz) < max(_SAME_MODE * one_hz, 1 / WINDOW_S)


def _groups(shape: Complexes) -> list[Ints]:
    """The buses that swing against each other, the widest first; one group if all go together.

    They are split by 2-means along the shape's main axis, which does not depend on the angles' reference."""
    centred, widest = shape - shape.mean(), int(np.abs(shape).argmax())
    along = (centred * np.exp(-0.5j * np.angle(np.square(centred).sum()))).real
    if np.ptp(along) < _OPPOSED_SHARE * abs(shape[widest]):
        return [np.argsort(-np.abs(shape), kind="stable")]
    ranked = np.argsort(-along * np.sign(along[widest] or 1), kind="stable")
    sizes = np.arange(1, len(along))
    cut = 1 + int((np.cumsum(along[ranked])[:-1] ** 2 / (sizes * (len(along) - sizes))).argmax())
    return [ranked[:cut], ranked[cut:][::-1]]
