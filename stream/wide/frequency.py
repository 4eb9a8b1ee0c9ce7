"""Frequency events: the system leaves its band, or moves further in a few seconds than load ever takes it."""

from dataclasses import dataclass

import numpy as np

from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.events import Event, Kind, Timeline, significant
from phasorwatch.stream.robust import mean_of_known
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.wide.system import HIGH, LOW, MEDIAN, SystemFrequency, beyond
from phasorwatch.stream.wide.ticks import Ticker, Ticks, tick_frames
from phasorwatch.stream.wide.traces import TRACE_S, extend, trace_block

_TRIAL_S, _LASTING_SHARE = 2.0, 0.3  # a move is real if its mean is this share of its peak; a spike's or swing's is not
_OUTSIDE_S, _INSIDE_SHARE = 0.5, 0.8
_CALM_S, _NEW_LEVEL_S = 10.0, 120.0
_ROCOF_S = 0.5  # as in ENTSO-E's grid codes


@dataclass
class Excursion:
    """Times are ticks, and frequencies Hz off nominal."""

    onset: int
    triggered: int
    end: int
    before: float
    sign: int
    first_bus: int | None
    trace_first: int
    trace: Floats
    """ticks × quartiles."""
    low: float = np.inf
    high: float = -np.inf
    rocof: float = 0.0
    calm: int = 0
    announced: bool = False
    returned: bool = False


class FrequencyTracker:
    def __init__(self, timeline: Timeline, settings: Settings, ticker: Ticker) -> None:
        self._timeline, self._settings, self._ticker = timeline, settings, ticker
        self._tick = tick_frames(timeline.layout)
        self._per_s = timeline.layout.rate_fps / self._tick
        self.system = SystemFrequency(ticker.measuring, self._per_s, settings)
        self.outside = 0
        """Ticks for which it has been outside the band."""
        self.current: Excursion | None = None

    @property
    def deviation_hz(self) -> float | None:
        level = float(mean_of_known(self.system.recent[-self._ticks(1) :, MEDIAN]))
        return None if np.isnan(level) else level

    @property
    def rocof_hz_s(self) -> float | None:
        """The steepest of the last second."""
        return _steepest(self.system.recent[-self._ticks(1 + _ROCOF_S) :, MEDIAN], self._ticks(_ROCOF_S), self._per_s)

    def follow(self, ticks: Ticks, apart: Bools, swinging: bool) -> list[Event]:
        """apart are the buses of islands."""
        before, least, stirred = self.system.add(ticks, apart, not (self.current and self.current.announced))
        count, first = len(ticks.motion), ticks.first - 1
        if not (stirred or self.current):
            self.outside = 0
            return []
        news, band = self.system.recent[-count:], max(self._settings.frequency_band_hz, least)
        if np.isnan(news).all():
            return []
        moved, off = beyond(news, before), np.abs(beyond(news, 0.0))
        inside = np.flatnonzero(off <= band)
        self.outside = int((off[inside[-1] if len(inside) else 0 :] > band).sum()) + self.outside * (not len(inside))
        jumped = np.abs(moved) > least
        if self.current is None and ((jumped.any() and not swinging) or self.outside >= self._ticks(_OUTSIDE_S)):
            at = int(jumped.argmax() if jumped.any() else (off > band).argmax())
            self.current = self._begin(first + count, at - count, before, least)
            if jumped.any():
                series = np.concatenate([self._ticker.before(ticks).frequency, ticks.frequency[: at + 1]])
                self.current.first_bus = _first_to_move(self.current.sign * series, apart)
        if (current := self.current) is None:
            return []
        extend(current.trace, first - current.trace_first, news)
        current.low = float(np.fmin.reduce(news[:, LOW], initial=current.low))
        current.high = float(np.fmax.reduce(news[:, HIGH], initial=current.high))
        current.rocof = max(current.rocof, self.rocof_hz_s or 0.0, key=abs)
        unsettled = (np.abs(moved) > least / 2) | (off > _INSIDE_SHARE * band)
        if not current.returned and first - current.onset < self._ticks(_NEW_LEVEL_S):  # its way back is part of it
            away = off > abs(current.before) + max(least / 2, (current.high - current.low) / 3)
            current.returned = current.announced and not (away | unsettled).any()
            unsettled |= away
        if unsettled.any():
            current.end, current.calm = first + count - int(unsettled[::-1].argmax()), 0
        else:
            current.calm += int((off == off).sum())
        current.announced = current.announced or self._is_real(current, first + count, least)
        on_trial = not current.announced and first + count - current.triggered < self._ticks(_TRIAL_S)
        if on_trial or (current.announced and current.calm < self._ticks(_CALM_S)):
            return []
        return self.finish()

    def finish(self) -> list[Event]:
        current, self.current = self.current, None
        return [self._event(current, ongoing=False)] if current and current.announced else []

    def open_events(self) -> list[Event]:
        return [self._event(self.current, ongoing=True)] if self.current and self.current.announced else []

    def _ticks(self, seconds: float) -> int:
        return max(1, round(seconds * self._per_s))

    def _begin(self, now: int, at: int, before: float, least: float) -> Excursion:
        """`at` counts back from now to the tick that set it off."""
        series = self.system.recent
        trace_first, position = now - len(series), len(series) + at
        change = series[:, MEDIAN] - before
        if jumped := bool(abs(change[position]) > least):
            sign = int(np.sign(change[position]))
            still = np.flatnonzero(sign * change[:position] < least / 5)
            onset = int(still[-1]) + 1 if len(still) else int(np.isnan(change).argmin())
        else:
            sign, onset = int(np.sign(series[position, MEDIAN])), len(series) - min(self.outside, len(series))
        trace = np.full((self._ticks(TRACE_S), series.shape[1]), np.nan, np.float32)
        extend(trace, 0, series)
        times = (trace_first + onset, trace_first + position, trace_first + position)
        return Excursion(*times, before if jumped else 0.0, sign, None, trace_first, trace)

    def _is_real(self, current: Excursion, now: int, least: float) -> bool:
        if self.outside >= self._ticks(_OUTSIDE_S):
            return True
        since = current.trace[current.triggered - current.trace_first : now - current.trace_first]
        moved = current.sign * beyond(since, current.before)
        moved = moved[moved == moved]
        if (moved > 2 * least).sum() > self._ticks(1.0) and moved[-1] >= 0.9 * moved.max():  # no need to wait
            return True
        if len(since) < self._ticks(_TRIAL_S) or 2 * len(moved) < len(since):
            return False
        typical = min(float(moved.mean()), float(np.median(moved)))
        return bool(typical >= _LASTING_SHARE * moved.max() and moved.min() > -moved.max() / 2)

    def _event(self, current: Excursion, ongoing: bool) -> Event:
        layout, nominal_hz = self._timeline.layout, self._ticker.nominal_hz
        extreme = max(current.low, current.high, key=lambda level: abs(level - current.before))
        first = () if current.first_bus is None else (layout.buses[current.first_bus],)
        details = {
            "extreme_hz": nominal_hz and round(nominal_hz + extreme, 4),
            "extreme_deviation_hz": round(extreme, 4),
            "rocof_hz_s": significant(current.rocof, 3),
            "nominal_hz": nominal_hz,
        }
        waveform = None
        if nominal_hz and not ongoing:
            waveform = trace_block(
                layout, current.trace_first, "freq", {"system": nominal_hz + current.trace[:, MEDIAN]}
            )
        end = None if ongoing or not current.calm else current.end * self._tick
        bus, kind = next(iter(first), None), Kind.FREQUENCY
        return self._timeline.event(
            kind, kind, current.onset * self._tick, end, ongoing=ongoing, bus=bus, location=bus, buses=first,
            details=details, waveform=waveform,
        )  # fmt: skip


def _steepest(series: Floats, span: int, per_s: float) -> float | None:
    slopes = (series[span:] - series[:-span]) * per_s / span
    slopes = slopes[slopes == slopes]
    return float(slopes[np.abs(slopes).argmax()]) if len(slopes) else None


def _first_to_move(rising: Floats, apart: Bools) -> int | None:
    """The bus that has risen most, summed over the last second or two (ticks × buses), led the others."""
    smooth = np.median([rising[:-2], rising[1:-1], rising[2:]], axis=0) if len(rising) > 2 else rising
    lead = mean_of_known(smooth - mean_of_known(smooth, axis=1)[:, None])
    candidates: Ints = np.flatnonzero((lead == lead) & ~apart)
    return int(candidates[lead[candidates].argmax()]) if len(candidates) else None
