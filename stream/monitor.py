"""The Monitor: blocks of one stream in, events out."""

import logging
from typing import Any

import numpy as np

from phasorwatch.stream.analysis import LEAST_BUSES_TO_CLUSTER, Analysis
from phasorwatch.stream.areas.tracker import FIRST_FIT
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.baseline import Baseline
from phasorwatch.stream.block import NS_PER_S, Block, Layout
from phasorwatch.stream.events import Event, Timeline
from phasorwatch.stream.faults.location import GridModel
from phasorwatch.stream.faults.tree import Tree
from phasorwatch.stream.knowledge import Knowledge
from phasorwatch.stream.settings import Settings
from phasorwatch.stream.text import listing

_CLOCK_RESET_NS = 60 * NS_PER_S


class Monitor:
    """Results depend on the measurements alone: not on block size, pace, transport or restarts.

    A grid model lets it locate faults, a baseline tells it what is normal from the first frame, and a
    model replaces the built-in fault tree. One for other buses is refused, unless strict is false. With
    keep_events false, summary() has no finished events and memory stays flat for ever.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        grid: GridModel | None = None,
        baseline: Baseline | None = None,
        model: Tree | None = None,
        strict: bool = True,
        keep_events: bool = True,
    ) -> None:
        self._settings, self._knowledge, self._strict = settings or Settings(), Knowledge(grid, baseline, model), strict
        self._events: list[Event] | None = [] if keep_events else None
        self._deviation: Floats = np.empty((0, 0), np.float32)
        self.analysis: Analysis | None = None
        self.finished = False
        self.earlier_frames = 0
        self.late_frames = 0
        self.event_counts: dict[str, int] = {}
        self.fault_counts: dict[str, int] = {}

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def frames(self) -> int:
        return self.earlier_frames + (self.analysis.frames if self.analysis else 0)

    @property
    def deviation(self) -> Floats:
        """ΔV for each frame and bus of the last block; NaN where the data was masked."""
        return self._deviation

    @property
    def open_events(self) -> list[Event]:
        """Those that have begun and not ended. Each keeps its id when it is complete."""
        return self.analysis.open_events() if self.analysis and not self.finished else []

    @property
    def events(self) -> list[Event]:
        """Those that were kept and those that are open, in order of onset."""
        return sorted([*(self._events or []), *self.open_events], key=lambda event: (event.offset_s, event.id))

    @property
    def grid(self) -> GridModel | None:
        return self._knowledge.grid

    def process(self, block: Block) -> list[Event]:
        """Take the next block, and return the events that it completes."""
        events: list[Event] = []
        analysis, layout, self._deviation = self.analysis, block.layout, self._deviation[:0]
        done = self.frames_done(block)
        if done and not self._starts_again(block):
            self.late_frames += done
            block = block.slice(done, len(block))
        elif done or (analysis and analysis.timeline.run != block.run):  # a new run
            events, analysis = self.finish(), None
        if not len(block):
            return events + self.finish() if block.final and analysis else events
        if analysis is None or not (analysis.timeline.layout is layout or analysis.timeline.layout == layout):
            events += self.finish()
            first_ns = analysis.timeline.first_ns if analysis else layout.time_ns(block.first_frame)
            fresh = self.begin(Timeline(layout, block.run, first_ns), block.first_frame)
            if analysis:
                fresh.inherit(analysis)
            self.earlier_frames, self.analysis, analysis = self.frames, fresh, fresh
        self.finished = False
        self._deviation = np.empty(block.flags.shape, np.float32)
        events += self._record(analysis.take(block, self._deviation))
        return events + self.finish() if block.final else events

    def begin(self, timeline: Timeline, first_frame: int) -> Analysis:
        if self._strict:
            self._knowledge.insist_on(timeline.layout)
        for note in self._notes(timeline.layout):
            logging.getLogger("phasorwatch").warning("%s: %s", timeline.run.stream, note)
        return Analysis(timeline, self._settings, self._knowledge, first_frame)

    def frames_done(self, block: Block) -> int:
        """How many of the block's first frames this run has already had."""
        analysis, layout = self.analysis, block.layout
        if analysis is None or analysis.timeline.run != block.run:
            return 0
        next_frame = analysis.next_frame if layout is analysis.timeline.layout else layout.frame_at(analysis.next_ns)
        return min(len(block), max(0, next_frame - block.first_frame))

    def finish(self) -> list[Event]:
        """The data ends here: complete what is open. A block marked final does this by itself."""
        if self.analysis is None or self.finished:
            return []
        self.finished = True
        return self._record(self.analysis.finish())

    def summary(self) -> dict[str, Any]:
        """What `analyze --json` prints."""
        if self.analysis is None:
            return {"frames": 0, "buses": 0, "rate_fps": None, "events": [], "clustering": None, "notes": []}
        layout, report = self.analysis.timeline.layout, self.analysis.area_report()
        return {
            "frames": self.frames,
            "buses": len(layout.buses),
            "rate_fps": int(layout.rate_fps) if layout.rate_fps.is_integer() else layout.rate_fps,
            "events": [event.to_dict() for event in self.events],
            "clustering": report and report.to_dict(),
            "notes": _limits(self.analysis) + self._notes(layout),
        }

    def _notes(self, layout: Layout) -> list[str]:
        unknown = [bus for pair in self._settings.pairs for bus in pair[:2] if bus not in layout.bus_index]
        unwatched = [f"angle pairs are not watched at buses that the stream lacks: {listing(unknown)}"]
        return self._knowledge.notes(layout) + unwatched * bool(unknown)

    def _starts_again(self, block: Block) -> bool:
        """For a block that is behind: a replay has ended before, or live clocks have been set back."""
        assert self.analysis is not None
        behind_ns = self.analysis.next_ns - block.layout.time_ns(block.end_frame)
        return behind_ns > _CLOCK_RESET_NS if block.run.live else self.finished

    def _record(self, events: list[Event]) -> list[Event]:
        for event in events:
            self.event_counts[event.kind] = self.event_counts.get(event.kind, 0) + 1
            if event.fault_type:
                self.fault_counts[event.fault_type] = self.fault_counts.get(event.fault_type, 0) + 1
        if self._events is not None:
            self._events += events
        return events


def _limits(analysis: Analysis) -> list[str]:
    """What could not be done with this stream, and why."""
    phasors, areas, notes = analysis.phasors, analysis.areas, []
    notes += [
        f"the {name} analysis failed {count} times, and was started afresh" for name, count in analysis.failures.items()
    ]
    if without := int((~phasors.has_magnitude).sum()):
        notes.append(f"no voltage magnitude at {without} of the buses: they cannot show sags")
    notes += analysis.wide.limits
    if areas is None:
        notes.append(f"no areas: clustering needs {LEAST_BUSES_TO_CLUSTER} buses with angles or magnitudes")
    elif areas.k == 0:
        notes.append(f"no areas: clustering needs {FIRST_FIT + 1} undisturbed windows in which the voltages vary")
    else:
        if analysis.observer.feature == "magnitude":
            notes.append("the areas come from magnitudes, since too few buses have angles")
        if unlabelled := int((areas.labels < 0).sum()):
            notes.append(f"no area for {unlabelled} of the buses: they have no usable {analysis.observer.feature}")
    return notes
