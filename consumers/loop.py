"""The one run loop: blocks from any source go through their streams' monitors, and into a ledger.

Events, checkpoints and the source's position are saved as one batch, so after a crash the loop resumes
at a moment when all three agreed. While saving fails, it takes no more data.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from phasorwatch.consumers.snapshot import DEFAULT_STALE_S, Snapshot
from phasorwatch.consumers.store import Batch, StoreError
from phasorwatch.consumers.trends import Trends
from phasorwatch.consumers.watch import Watch
from phasorwatch.stream.block import Block, Layout
from phasorwatch.stream.errors import CorruptDataError
from phasorwatch.stream.events import Event
from phasorwatch.stream.monitor import Monitor

log = logging.getLogger("phasorwatch")

MAX_STREAMS = 256  # for one worker; it bounds memory and the number of series
_CHECKPOINT_S = 10.0
_SAVING_SHARE = 0.1  # of the time, at most, so that a storm of events cannot stall the analysis
_SNAPSHOT_S, _RETRY_S = 0.2, 1.0


class Ledger(Protocol):
    def save(self, batch: Batch) -> None:
        """All of it or none. Raises StoreError if it is worth trying again."""


class Source:
    """What the loop asks of a source beyond its blocks. Files and live PMUs have nothing to add."""

    lag_records: int | None = None
    ready = True

    @property
    def may_save(self) -> bool:
        return True

    @property
    def standby(self) -> bool:
        """It has rightly been given no stream."""
        return False

    @property
    def problem(self) -> str:
        return ""

    def positions(self) -> Mapping[str, int]:
        """Where to go on after the blocks that were handed out."""
        return {}


class Loop:
    def __init__(
        self,
        make_monitor: Callable[[], Monitor],
        stop: threading.Event,
        on_event: Callable[[Event], None] = lambda event: None,
        stale_s: float = DEFAULT_STALE_S,
    ) -> None:
        self._make_monitor, self._stop, self._on_event, self._stale_s = make_monitor, stop, on_event, stale_s
        self.watches: dict[str, Watch] = {}
        self.counters: Counter[str] = Counter()
        self.source = Source()
        self.ledger: Ledger | None = None
        self.keeps_state = True
        self.make_trends: Callable[[Layout], Trends] | None = None
        self.snapshot = Snapshot(time.time(), time.time(), stale_s)
        self._saved_at, self._save_s, self._shown_at = time.monotonic(), 0.0, 0.0
        self._saved_positions: Mapping[str, int] = {}

    def resume(self, checkpoints: Mapping[str, bytes]) -> None:
        for stream, saved in checkpoints.items():
            try:
                self.watches[stream] = Watch(self._make_monitor(), self._on_event, saved, self.make_trends)
            except CorruptDataError as error:
                raise CorruptDataError(f"cannot resume stream {stream}: {error}") from error

    def run(self, blocks: Iterable[Block | None]) -> None:
        """Until the blocks end or a stop is asked for. None is a moment without data."""
        self._show()
        for block in blocks:
            if block is not None:
                self._take(block)
            now = time.monotonic()
            if self._save_is_due(now):
                self.save()
            if block is None or block.final or now - self._shown_at >= _SNAPSHOT_S:
                self._show()
            if self._stop.is_set():
                break
        self.save()
        self._show()

    def save(self) -> None:
        if not self.source.may_save:
            return
        began, positions = time.monotonic(), self.source.positions()
        changed = {stream: watch for stream, watch in self.watches.items() if watch.changed}
        if self.ledger is not None and (changed or positions != self._saved_positions):
            batch = Batch(
                [entry for watch in changed.values() for entry in watch.entries],
                {stream: watch.state() for stream, watch in changed.items() if self.keeps_state},
                positions,
            )
            self._save_patiently(self.ledger, batch)
        for watch in changed.values():
            watch.saved()
        self._saved_positions, self._saved_at = positions, time.monotonic()
        self._save_s = min(self._saved_at - began, _CHECKPOINT_S * _SAVING_SHARE)

    def _take(self, block: Block) -> None:
        stream, began = block.run.stream, time.monotonic()
        if stream not in self.watches and len(self.watches) >= MAX_STREAMS:
            self.counters["refused_blocks"] += 1
            if self.counters["refused_blocks"] == 1:
                log.error("stream %r is refused: one worker takes at most %d streams", stream, MAX_STREAMS)
            return
        if stream not in self.watches:
            self.watches[stream] = Watch(self._make_monitor(), self._on_event, None, self.make_trends)
        self.watches[stream].take(block)
        self.counters["blocks"] += 1
        self.counters["processing_seconds"] += time.monotonic() - began  # type: ignore[assignment]

    def _save_is_due(self, now: float) -> bool:
        since_s, watches = now - self._saved_at, self.watches.values()
        if not self.source.lag_records and any(watch.urgent for watch in watches) and since_s >= self._save_s:
            return True
        waiting = any(watch.entries or (watch.changed and watch.monitor.finished) for watch in watches)
        return since_s >= (self._save_s / _SAVING_SHARE if waiting else _CHECKPOINT_S)

    def _save_patiently(self, ledger: Ledger, batch: Batch) -> None:
        while True:
            try:
                ledger.save(batch)
                return
            except StoreError as error:
                if self._stop.is_set():
                    log.error("stopping with the latest results unsaved: %s", error)
                    return
                if not self.snapshot.save_problem:
                    log.error("%s; waiting", error)
                self.counters["save_failures"] += 1
                self._show(str(error))
                self._stop.wait(_RETRY_S)

    def _show(self, save_problem: str = "") -> None:
        streams = {name: shown for name, watch in self.watches.items() if (shown := watch.snapshot())}
        source, self._shown_at = self.source, time.monotonic()
        self.snapshot = Snapshot(
            self.snapshot.started_at, time.time(), self._stale_s, source.ready, source.standby, streams,
            dict(self.counters), source.lag_records, save_problem or source.problem,
        )  # fmt: skip
