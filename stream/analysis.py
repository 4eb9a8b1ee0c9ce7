"""Steps every analysis through the frames of one run with one layout.

Frames are cut at whole seconds and at window ends, both fixed in event time, and everything that is not
done frame by frame is done at those cuts. That is why block size cannot change a result.
"""

import numpy as np

from phasorwatch.stream.areas.observation import Observer
from phasorwatch.stream.areas.report import AreaReport
from phasorwatch.stream.areas.scores import r_pos
from phasorwatch.stream.areas.tracker import AreaTracker
from phasorwatch.stream.arrays import Floats, Ints
from phasorwatch.stream.block import Block
from phasorwatch.stream.events import Event, Kind, Timeline
from phasorwatch.stream.history import Frames
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.quality import QualityTracker
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.voltage import kernel
from phasorwatch.stream.voltage.detector import Detector
from phasorwatch.stream.voltage.tracker import VoltageTracker

LEAST_BUSES_TO_CLUSTER = 3
RECENT_S = 30  # extremes are kept for one to two of these: longer than any sensible scrape interval
_GAP_EDGE_S = 8  # a gap this old has emptied all short-lived state


class Analysis:
    def __init__(self, timeline: Timeline, settings: Settings, first_frame: int) -> None:
        layout = timeline.layout
        self._timeline, self._settings, self._phasors = timeline, settings, Phasors(layout)
        self._second, self._window = layout.frames_in(1.0), layout.frames_in(settings.window_s)
        self.next_frame = first_frame
        self.frames = 0
        """Those in which some bus had data."""
        self.detector = Detector(layout, self._phasors, settings)
        self.quality = QualityTracker(timeline, self.detector.frames(kernel.FROZEN_AFTER))
        self.voltage = VoltageTracker(timeline, self._phasors, settings, self.detector, self.quality.excuse)
        self.observer = Observer(self._phasors, self._window)
        clusters = self.observer.eligible_buses >= LEAST_BUSES_TO_CLUSTER
        self.areas = AreaTracker(len(layout.buses), settings) if clusters else None
        self.recent_peak = np.zeros((2, len(layout.buses)), np.float32)

    @property
    def timeline(self) -> Timeline:
        return self._timeline

    @property
    def phasors(self) -> Phasors:
        return self._phasors

    def take(self, block: Block, deviation: Floats) -> list[Event]:
        """The block starts at or after next_frame. Fills in deviation (frames × buses)."""
        events = self._bridge(block.first_frame) if block.first_frame > self.next_frame else []
        values, start = self._phasors.select(block.values), 0
        while start < len(block):
            now = self.next_frame
            stop = start + min(self._second - now % self._second, self._window - now % self._window)
            marks = self.detector.scan(values[start:stop], block.flags[start:stop], deviation[start:stop])
            events += self._follow(Frames(now, values[start : start + len(marks)], marks))
            start += len(marks)
        self.frames += _frames_with_data(block.values)
        return events

    def finish(self) -> list[Event]:
        return self.voltage.review(self.next_frame, ending=True) + self.quality.review(self.next_frame, ending=True)

    def open_events(self) -> list[Event]:
        return self.voltage.open_events() + self.quality.open_events()

    def area_report(self) -> AreaReport | None:
        return self.areas and AreaReport.of(self.areas, self._timeline.layout.buses, self.observer.feature)

    def _follow(self, frames: Frames) -> list[Event]:
        now = self.next_frame = frames.end
        self.quality.observe(frames.first, frames.status)
        if self.detector.transient_frames:
            self.observer.disturbed = True
        elif self.areas:
            self.observer.add(frames.values, frames.status)
        events = self.voltage.follow(frames)
        if now % self._second == 0:
            events += self.voltage.review(now)
            events += self.quality.review(now, undecided=self.voltage.current is not None)
            self.detector.review_floor(self.voltage.undisturbed)
            if now % (RECENT_S * self._second) == 0:
                self.recent_peak[0], self.recent_peak[1] = self.recent_peak[1], 0
            np.maximum(self.recent_peak[1], self.detector.take_peak(), out=self.recent_peak[1])
        if now % self._window == 0 and self.areas:
            observation = self.observer.close_window()
            if observation is not None and (before := self.areas.learn(observation)) is not None:
                events.append(self._regrouping(before, self.areas))
        return events

    def _bridge(self, resume_at: int) -> list[Event]:
        """A gap counts as empty frames. Only its two ends are stepped through, so a gap of years is cheap."""
        layout, events = self._timeline.layout, []
        edge = layout.frames_in(_GAP_EDGE_S, at_least=20) + 2 * self._window
        start, empty = self.next_frame, Block.missing(layout, 0, self._second)
        scratch = np.empty(empty.flags.shape, np.float32)
        while self.next_frame < resume_at:
            if self.next_frame - start >= edge and (skipped := resume_at - self.next_frame - edge) > 0:
                self.detector.skip(skipped)
                self.quality.skip(skipped)
                self.next_frame += skipped
                self.recent_peak[:] = 0
            frames = min(self._second, resume_at - self.next_frame)
            events += self.take(Block(layout, self.next_frame, empty.values[:frames], empty.flags[:frames]), scratch)
        return events

    def _regrouping(self, before: Ints, areas: AreaTracker) -> Event:
        known = before >= 0
        moved = self._timeline.layout.names(np.flatnonzero(known & (before != areas.labels)))
        details = {
            "k_before": int(before.max()) + 1,
            "k": areas.k,
            "r_pos": round(r_pos(before[known], areas.labels[known]), 4),
        }
        kind = Kind.REGROUPING
        return self._timeline.event(kind, kind, self.next_frame - 1, None, buses=moved, details=details)


def _frames_with_data(values: Floats) -> int:
    doubtful = np.isnan(values[:, 0, 0])
    return len(values) - int(np.isnan(values[doubtful]).all(axis=(1, 2)).sum()) if doubtful.any() else len(values)
