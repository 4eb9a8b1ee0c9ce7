"""Steps every analysis through the frames of one run with one layout.

Frames are cut at whole seconds and at window ends, both fixed in event time, and everything that is not
done frame by frame is done at those cuts. That is why block size cannot change a result.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phasorwatch.stream.areas.observation import Observer
from phasorwatch.stream.areas.report import AreaReport
from phasorwatch.stream.areas.scores import r_pos
from phasorwatch.stream.areas.tracker import AreaTracker, Convergence, Stage
from phasorwatch.stream.arrays import Floats, Ints, bare_kernel
from phasorwatch.stream.block import Block
from phasorwatch.stream.events import Event, Kind, Timeline
from phasorwatch.stream.faults.diagnosis import Diagnosis
from phasorwatch.stream.history import Frames
from phasorwatch.stream.knowledge import Knowledge
from phasorwatch.stream.phasors import Phasors
from phasorwatch.stream.quality import QualityTracker
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.voltage.detector import Detector
from phasorwatch.stream.voltage.tracker import VoltageTracker
from phasorwatch.stream.wide.alarms import WideArea

ANALYSES = ("voltage", "quality", "wide_area", "areas")
LEAST_BUSES_TO_CLUSTER = 3
RECENT_S = 30  # extremes are kept for one to two of these: longer than any sensible scrape interval
_GAP_EDGE_S = 24  # a gap this old has emptied all short-lived state


class _Piece(NamedTuple):
    """Frames that the detector has taken, within one second and one window."""

    frames: Frames
    values: Floats
    """The same with all their quantities."""
    disturbed: bool
    ends_second: bool


class Analysis:
    def __init__(self, timeline: Timeline, settings: Settings, knowledge: Knowledge, first_frame: int) -> None:
        layout = timeline.layout
        self._timeline, self._settings, self._phasors = timeline, settings, Phasors(layout)
        self._second, self._window = layout.frames_in(1.0), layout.frames_in(settings.window_s)
        self.next_frame = first_frame
        self.frames = 0
        """Those in which some bus had data."""
        self.detector = Detector(layout, self._phasors, settings)
        if knowledge.baseline is not None:
            self.detector.start_from(knowledge.baseline, layout.bus_index)
        self._diagnosis = Diagnosis(layout, self._phasors, knowledge)
        self.quality, self.voltage = self._new_quality(), self._new_voltage()
        self.observer, self.areas = self._new_areas()
        self.wide = WideArea(timeline, settings, self._phasors)
        self.earlier_peak: Floats = np.zeros(len(layout.buses), np.float32)
        self.failures: dict[str, int] = {}
        self._convergence: list[Convergence] = []
        self._steps = (self._step_voltage, self._step_quality, self._step_wide, self._step_areas)
        self._revision = 0

    @property
    def timeline(self) -> Timeline:
        return self._timeline

    @property
    def next_ns(self) -> int:
        return self._timeline.layout.time_ns(self.next_frame)

    @property
    def phasors(self) -> Phasors:
        return self._phasors

    @property
    def revision(self) -> int:
        """The open events are the same for as long as this is."""
        return self._revision

    @property
    def peak_deviation(self) -> Floats:
        """Each bus's largest ΔV of the last one to two RECENT_S."""
        return np.maximum(self.earlier_peak, self.detector.peak)

    @property
    def convergence(self) -> list[Convergence]:
        """After each observation in the last block."""
        return self._convergence

    def inherit(self, earlier: "Analysis") -> None:
        """Buses have joined or left. Those that stay need not warm up again."""
        index = earlier.timeline.layout.bus_index
        pairs = [(own, index[bus]) for own, bus in enumerate(self._timeline.layout.buses) if bus in index]
        own, theirs = np.array(pairs, np.int64).reshape(-1, 2).T
        self.detector.inherit(earlier.detector, own, theirs)
        self.quality.totals[:, own] = earlier.quality.totals[:, theirs]
        if self.areas and earlier.areas:
            self.areas.inherit(earlier.areas, own, theirs)

    def take(self, block: Block, deviation: Floats) -> list[Event]:
        """The block starts at or after next_frame. Fills in deviation (frames × buses)."""
        events = self._bridge(block.first_frame) if block.first_frame > self.next_frame else []
        values, start, self._convergence = self._phasors.select(block.values), 0, []
        while start < len(block):
            now = self.next_frame
            stop = start + min(self._second - now % self._second, self._window - now % self._window)
            marks = self.detector.scan(values[start:stop], block.flags[start:stop], deviation[start:stop])
            taken = slice(start, start + len(marks))
            events += self._follow(Frames(now, values[taken], marks), block.values[taken])
            start += len(marks)
        self.frames += _frames_with_data(block.values.reshape(len(block), -1))
        return events

    def finish(self) -> list[Event]:
        events = self.voltage.review(self.next_frame, ending=True) + self.quality.review(self.next_frame, ending=True)
        return list(map(self._with_areas, events + self.wide.finish()))

    def open_events(self) -> list[Event]:
        events = self.voltage.open_events() + self.wide.open_events() + self.quality.open_events()
        return list(map(self._with_areas, events))

    def area_report(self) -> AreaReport | None:
        return AreaReport.of(self.areas, self._timeline.layout.buses, self.observer.feature) if self.areas else None

    def _new_quality(self) -> QualityTracker:
        return QualityTracker(self._timeline, self.detector.frozen_frames, len(self._phasors.magnitude_planes))

    def _new_voltage(self) -> VoltageTracker:
        return VoltageTracker(
            self._timeline,
            self._phasors,
            self._settings,
            self.detector,
            self._diagnosis,
            lambda buses: self.quality.excuse(buses),
        )

    def _new_areas(self) -> tuple[Observer, AreaTracker | None]:
        observer = Observer(self._phasors, self._window)
        enough = observer.eligible_buses >= LEAST_BUSES_TO_CLUSTER
        return observer, AreaTracker(len(self._timeline.layout.buses), self._settings) if enough else None

    def _follow(self, frames: Frames, values: Floats) -> list[Event]:
        """One analysis that fails starts afresh, and the others go on."""
        now = self.next_frame = frames.end
        piece = _Piece(frames, values, self.detector.transient_frames > 0, now % self._second == 0)
        events: list[Event] = []
        transient = self.voltage.current
        for name, step in zip(ANALYSES, self._steps, strict=True):
            try:
                if found := step(piece):
                    events += map(self._with_areas, found)
            except Exception:
                self._restart(name)
        self._revision += piece.ends_second or self.voltage.current is not transient
        if piece.ends_second:
            self.detector.review_floor(self.voltage.undisturbed)
            if now % (RECENT_S * self._second) == 0:
                self.earlier_peak = self.detector.take_peak()
                self.detector.apply_settings()
        return events

    def _step_voltage(self, piece: _Piece) -> list[Event]:
        events = self.voltage.follow(piece.frames)
        return events + self.voltage.review(self.next_frame) if piece.ends_second else events

    def _step_quality(self, piece: _Piece) -> list[Event]:
        frames, _, disturbed, ends_second = piece
        self.quality.observe(frames.first, frames.status)
        if not ends_second:
            return []
        if len(self._phasors.angle_planes) == 3 and not disturbed:
            self.quality.check_phase_order(frames, self._phasors.angle_planes, self._second)
        return self.quality.review(self.next_frame, undecided=self.voltage.current is not None)

    def _step_wide(self, piece: _Piece) -> list[Event]:
        was_swinging = self.wide.is_swinging
        events = self.wide.follow(piece.frames, piece.values)
        if self.wide.is_swinging and not was_swinging and self.areas and self.areas.stage == Stage.ON_TRIAL:
            self.areas.forget()  # the swing itself would decide the trial
        return events

    def _step_areas(self, piece: _Piece) -> list[Event]:
        if self.areas is None:
            return []
        frames, now = piece.frames, self.next_frame
        if piece.disturbed or self.wide.disturbs(now, learning=self.areas.stage == Stage.LEARNING):
            self.observer.disturbed = True
        else:
            self.observer.add(frames.values, frames.status)
        observation = None if now % self._window else self.observer.close_window()
        if observation is None:
            return []
        before, areas = self.areas.learn(observation), self.areas
        self._convergence.append(Convergence(now - 1, areas.r_pos, areas.r_pos_split, areas.converged))
        return [] if before is None else [self._regrouping(before, areas)]

    def _with_areas(self, event: Event) -> Event:
        """The areas that it touched, the worst bus's first, and those that are mostly in each group of a swing."""
        event.details["areas"] = list(dict.fromkeys(self._labels(event.buses).tolist()))
        if groups := event.details.get("groups"):
            k = self.areas.k if self.areas else 0
            counts = np.array([np.bincount(self._labels(group), minlength=k) for group in groups])
            mostly = (counts.argmax(axis=0) == np.arange(len(groups))[:, None]) & (counts > 0)
            event.details["area_groups"] = [np.flatnonzero(areas).tolist() for areas in mostly]
        return event

    def _labels(self, buses: Sequence[str]) -> Ints:
        index = self._timeline.layout.bus_index
        labels = self.areas.labels[[index[bus] for bus in buses]] if self.areas else np.zeros(0, np.int64)
        return np.asarray(labels[labels >= 0])

    def _restart(self, name: str) -> None:
        self.failures[name] = self.failures.get(name, 0) + 1
        if self.failures[name].bit_count() == 1:  # the 1st, 2nd, 4th, … time, so that the log is not flooded
            logging.getLogger("phasorwatch").exception("the %s analysis failed, and starts afresh", name)
        if name == "voltage":
            self.detector.calm_down()
            self.voltage = self._new_voltage()
        elif name == "quality":
            self.quality = self._new_quality()
        elif name == "wide_area":
            self.wide = WideArea(self._timeline, self._settings, self._phasors)
        else:
            self.observer, self.areas = self._new_areas()

    def _bridge(self, resume_at: int) -> list[Event]:
        """A gap counts as empty frames. Only its two ends are stepped through, so a gap of years is cheap."""
        layout, events = self._timeline.layout, []
        edge = layout.frames_in(_GAP_EDGE_S, at_least=20) + 2 * self._window
        start, empty = self.next_frame, Block.missing(layout, 0, self._second)
        scratch = np.empty(empty.flags.shape, np.float32)
        while self.next_frame < resume_at:
            skipped = (resume_at - self.next_frame - edge) // self.wide.period * self.wide.period
            if self.next_frame - start >= edge and skipped > 0:
                self.detector.skip(skipped)
                self.quality.skip(skipped)
                self.next_frame += skipped
                self.detector.take_peak()
                self.earlier_peak[:] = 0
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


@bare_kernel
def _frames_with_data(values: Floats) -> int:
    """values is frames × channels."""
    count = 0
    for f in range(len(values)):
        for i in range(values.shape[1]):
            if values[f, i] == values[f, i]:
                count += 1
                break
    return count
