"""Steps the wide-area alarms once a second, and says what they show now."""

import math
from dataclasses import dataclass

from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.events import Event, Timeline
from phasorwatch.stream.history import Frames
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.settings import AnglePair, Settings
from phasorwatch.stream.wide.angles import PairTracker
from phasorwatch.stream.wide.components import BATCH_S
from phasorwatch.stream.wide.frequency import FrequencyTracker
from phasorwatch.stream.wide.islands import IslandTracker
from phasorwatch.stream.wide.swings import SwingTracker
from phasorwatch.stream.wide.ticks import LEAST_FPS, LEAST_FPS_FOR_ANGLES, Ticker, tick_frames

_DISTURBS_S = 300


@dataclass(frozen=True, eq=False)
class WideReport:
    frequency_hz: float | None
    deviation_hz: float | None
    rocof_hz_s: float | None
    mode: dict[str, float]
    angles_deg: Floats
    pairs: list[tuple[AnglePair, float]]


class WideArea:
    def __init__(self, timeline: Timeline, settings: Settings, phasors: Phasors) -> None:
        layout = timeline.layout
        self.ticker = Ticker(layout, phasors)
        self._second, self._tick = layout.frames_in(1.0), tick_frames(layout)
        self._able = bool(len(self.ticker.measuring)) and layout.rate_fps >= LEAST_FPS
        self._fast = layout.rate_fps >= LEAST_FPS_FOR_ANGLES
        self.frequency = FrequencyTracker(timeline, settings, self.ticker)
        self.islands = IslandTracker(timeline, settings, self.ticker)
        self.swings = SwingTracker(timeline, settings, self.ticker.measuring) if self._able and self._fast else None
        self.pairs = PairTracker(timeline, settings)

    @property
    def period(self) -> int:
        """Frames after which all its cycles are where they were. Only so many at a time may be skipped."""
        return math.lcm(BATCH_S * self._second, self._tick)

    @property
    def limits(self) -> list[str]:
        """What cannot be done with this stream, and why."""
        if not self._able:
            return [
                "no frequency, oscillation or islanding alarms: they need frequencies at "
                f"{LEAST_FPS} frame/s, or angles at {LEAST_FPS_FOR_ANGLES}"
            ]
        return [f"no oscillation or islanding alarms: they need {LEAST_FPS_FOR_ANGLES} frames/s"] * (not self._fast)

    @property
    def is_swinging(self) -> bool:
        return bool(self.swings and self.swings.swings)

    def disturbs(self, now: int, learning: bool) -> bool:
        """Whether the angles' motion is not the ambient one that the areas are learned from. What lasts for minutes
        has become so, and areas that are still being learned make do with anything but an island."""
        onsets = [island.onset for island in self.islands.islands]
        if not learning:
            onsets += [swing.onset for swing in self.swings.swings] if self.swings else []
            onsets += [self.frequency.current.onset] if self.frequency.current else []
        return bool(onsets) and now - max(onsets) * self._tick < _DISTURBS_S * self._second

    def follow(self, frames: Frames, values: Floats) -> list[Event]:
        """values are the same frames with all their quantities. They do not reach across a whole second."""
        if not self._able and self.pairs.idle:
            return []
        self.ticker.add(frames, values)
        if frames.end % self._second or not self.ticker.count:
            return []
        ticks = self.ticker.take(frames.end)
        events = self.islands.follow(ticks, self.is_swinging)
        if self.swings:
            events += self.swings.follow(ticks, frames.end // self._second)
        if self._able:
            events += self.frequency.follow(ticks, self.islands.apart, self.is_swinging)
        return events if self.pairs.idle else events + self.pairs.follow(self.ticker.angles_deg, frames.end)

    def finish(self) -> list[Event]:
        return [
            event for part in (self.frequency, self.islands, self.swings, self.pairs) if part for event in part.finish()
        ]

    def open_events(self) -> list[Event]:
        parts = (self.frequency, self.islands, self.swings, self.pairs)
        return [event for part in parts if part for event in part.open_events()]

    def report(self) -> WideReport:
        deviation_hz, nominal_hz, angles_deg = (
            self.frequency.deviation_hz,
            self.ticker.nominal_hz,
            self.ticker.angles_deg,
        )
        return WideReport(
            nominal_hz + deviation_hz if nominal_hz and deviation_hz is not None else None,
            deviation_hz,
            self.frequency.rocof_hz_s,
            self.swings.dominant if self.swings else {},
            angles_deg,
            self.pairs.differences(angles_deg),
        )
