"""What the run loop shows to other threads. A snapshot never changes, so a scrape takes no lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from phasorwatch.consumers.trends import History
from phasorwatch.stream.areas.report import AreaReport
from phasorwatch.stream.arrays import Bools, Floats, Ints
from phasorwatch.stream.block import Layout, Run
from phasorwatch.stream.events import Event
from phasorwatch.stream.faults.location import GridModel
from phasorwatch.stream.wide.alarms import WideReport

DEFAULT_STALE_S = 15.0


@dataclass(frozen=True, eq=False)
class StreamSnapshot:
    layout: Layout
    run: Run
    finished: bool
    frames: int
    late_frames: int
    next_ns: int
    data_at: float
    """When data last arrived, by the wall clock."""
    event_counts: Mapping[str, int]
    fault_counts: Mapping[str, int]
    last_events: Mapping[str, tuple[float, Event]]
    """For each kind, the latest that was completed, and when by the wall clock."""
    open_events: tuple[Event, ...]
    areas: AreaReport | None
    peak_deviation: Floats
    threshold: Floats
    reporting: Bools
    bad_frames: Ints
    """causes × buses."""
    failures: Mapping[str, int]
    """For each analysis, how often it has failed and been started afresh."""
    wide: WideReport
    first_ns: int
    grid: GridModel | None
    history: History | None

    @property
    def recent_deviation(self) -> float:
        """A long sag stays visible here after the detector has moved on to its level."""
        return max([float(np.max(self.peak_deviation)), *(event.deviation or 0 for event in self.open_events)])


@dataclass(frozen=True)
class Snapshot:
    started_at: float
    taken_at: float
    stale_s: float = DEFAULT_STALE_S
    ready: bool = False
    standby: bool = False
    """A worker of a group that has been given no stream, while others have data."""
    streams: Mapping[str, StreamSnapshot] = field(default_factory=dict)
    counters: Mapping[str, float] = field(default_factory=dict)
    lag_records: int | None = None
    save_problem: str = ""

    def problems(self, now: float) -> list[str]:
        """Why the monitor is not healthy. A replay that has ended is no problem while another stream flows."""
        problems = [self.save_problem] if self.save_problem else []
        expected = {name: stream for name, stream in self.streams.items() if not stream.finished}
        for name, stream in expected.items():
            if (age_s := now - stream.data_at) > self.stale_s:
                problems.append(f"no data from stream {name} for {age_s:.0f} s")
        latest = max([self.started_at, *(stream.data_at for stream in self.streams.values())])
        if not expected and now - (self.taken_at if self.standby else latest) > self.stale_s:
            problems.append(f"no data for {now - latest:.0f} s")
        return problems
