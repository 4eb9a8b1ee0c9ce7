"""One stream inside the run loop: its Monitor, and what of it has not been saved yet."""

import logging
import time
from collections.abc import Callable

import pyarrow as pa

from phasorwatch.consumers.snapshot import StreamSnapshot
from phasorwatch.consumers.store import Entry
from phasorwatch.consumers.trends import Trends
from phasorwatch.stream import checkpoint, codec
from phasorwatch.stream.areas.report import AreaReport
from phasorwatch.stream.block import Block, Layout
from phasorwatch.stream.errors import CorruptDataError
from phasorwatch.stream.events import DATA_KINDS, Event
from phasorwatch.stream.monitor import Monitor

log = logging.getLogger("phasorwatch")

_MOST_WAVEFORM_BYTES = 500_000


class Watch:
    def __init__(
        self,
        monitor: Monitor,
        on_event: Callable[[Event], None],
        saved: bytes | None = None,
        make_trends: Callable[[Layout], Trends] | None = None,
    ) -> None:
        self._make_trends = make_trends
        self._trends: Trends | None = None
        self.monitor, self._on_event = (checkpoint.restore(monitor, _expand(saved)) if saved else monitor, on_event)
        self.entries: list[Entry] = []
        self.changed = False
        self.urgent = saved is None
        """A grid event has begun, and is not announced until it is saved. A new stream is saved at once too, since
        the first save is slow and should hold up no event."""
        self._data_at, self._interruptions = time.time(), 0
        self._announced = {event.id: event for event in self.monitor.open_events}
        self._last_events: dict[str, tuple[float, Event]] = {}
        self._areas: tuple[object, AreaReport | None] = (None, None)

    def take(self, block: Block) -> None:
        analysis = self.monitor.analysis
        if analysis and analysis.timeline.run != block.run and not self.monitor.finished:
            self._interruptions += 1
            if self._interruptions.bit_count() == 1:  # the 1st, 2nd, 4th, … time
                log.warning(
                    "stream %r starts afresh: if two producers share it, give each its own --stream", block.run.stream
                )
        revision = analysis and analysis.revision
        before = (self.monitor.frames, self.monitor.late_frames)
        completed = self.monitor.process(block)
        self.changed = True
        now = self.monitor.analysis
        if self._make_trends and now and len(deviation := self.monitor.deviation):
            if self._trends is None or now is not analysis:
                self._trends = self._make_trends(now.timeline.layout)
            self._trends.add(now.next_frame - len(deviation), deviation, now.convergence)
        if (self.monitor.frames, self.monitor.late_frames) != before:  # frames with no value in them are silence
            self._data_at = time.time()
        for event in completed:
            self._announced.pop(event.id, None)
            self._last_events[event.kind] = (self._data_at, event)
            self._enter(event)
        if now and (now is not analysis or now.revision != revision or self.monitor.finished):
            self._announce()

    def state(self) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.CompressedOutputStream(sink, "zstd") as stream:
            stream.write(checkpoint.save(self.monitor))
        return bytes(sink.getvalue())

    def saved(self) -> None:
        self.entries, self.changed, self.urgent = [], False, False

    def snapshot(self) -> StreamSnapshot | None:
        monitor, analysis = self.monitor, self.monitor.analysis
        if analysis is None:
            return None
        if (key := (analysis.areas, analysis.areas and analysis.areas.observations)) != self._areas[0]:
            self._areas = (key, analysis.area_report())  # a report keeps the scores that a scrape has paid for
        return StreamSnapshot(
            layout=analysis.timeline.layout,
            run=analysis.timeline.run,
            finished=monitor.finished,
            frames=monitor.frames,
            late_frames=monitor.late_frames,
            next_ns=analysis.next_ns,
            data_at=self._data_at,
            event_counts=dict(monitor.event_counts),
            fault_counts=dict(monitor.fault_counts),
            last_events=dict(self._last_events),
            open_events=tuple(self._announced.values()),
            areas=self._areas[1],
            peak_deviation=analysis.peak_deviation,
            threshold=analysis.detector.threshold,
            reporting=analysis.detector.reporting,
            bad_frames=analysis.quality.totals.copy(),
            failures=dict(analysis.failures),
            wide=analysis.wide.report(),
            first_ns=analysis.timeline.first_ns,
            grid=monitor.grid,
            history=self._trends.history() if self._trends else None,
        )

    def _announce(self) -> None:
        now_open = {event.id: event for event in self.monitor.open_events}
        for event in now_open.values():
            if event.id not in self._announced:
                self._enter(event)
                self.urgent |= event.deviation is not None or event.kind not in DATA_KINDS
        for event in self._announced.values():
            if event.id not in now_open:  # such as zeros that proved to be a bolted fault
                self.entries.append(Entry(event.id, event.run, event.stream, event.onset_ns, None))
        self._announced = now_open

    def _enter(self, event: Event) -> None:
        # Its start matters most, and only at thousands of frames a second is it more than one message.
        waveform = None if event.waveform is None else next(codec.encode(event.waveform, _MOST_WAVEFORM_BYTES))
        self.entries.append(Entry(event.id, event.run, event.stream, event.onset_ns, event.to_dict(), waveform))
        self._on_event(event)


def _expand(saved: bytes) -> bytes:
    try:
        return bytes(pa.input_stream(pa.py_buffer(saved), compression="zstd").read())
    except OSError as error:
        raise CorruptDataError(f"the checkpoint is damaged: {error}") from error
