"""Any number of live C37.118 sources as one stream."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from phasorwatch.producers.c37118.address import Address
from phasorwatch.producers.c37118.channels import recording_of
from phasorwatch.producers.c37118.client import Client
from phasorwatch.producers.c37118.config import Config
from phasorwatch.producers.c37118.parser import DataRun
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.conversion import Conversion
from phasorwatch.producers.recording import Notes, Recording, log
from phasorwatch.stream.alignment.live import LiveAligner
from phasorwatch.stream.block import Block, Run
from phasorwatch.stream.errors import InputError

_TICK_S = 0.05  # frames are gathered for this long: the delay is small beside a PMU's own, and blocks are fewer
_MOST_QUEUED = 20_000  # reads; then TCP holds the rest back
_MOST_BATCH_S = 1.0  # of a backlog, by time of arrival
_LEAST_PATIENCE_S = 8.0  # for the first data of a timed reading; each kind of configuration is asked for by then


@dataclass(frozen=True)
class _Arrival:
    address: str
    run: DataRun
    at: float


class LiveSource:
    is_live = True
    progress = 0.0

    def __init__(self, addresses: Sequence[str], stated: ChannelMap, stream: str, wait_s: float) -> None:
        self._addresses, self._stated = [Address.parse(text) for text in dict.fromkeys(addresses)], stated
        self._aligner = LiveAligner(len(self._addresses), Run(stream, "live", live=True), wait_s, log.warning)
        self._arrivals: queue.Queue[_Arrival] = queue.Queue(_MOST_QUEUED)
        self._known: dict[str, tuple[Config, Recording, Conversion]] = {}
        self.notes = Notes()

    @property
    def understood(self) -> list[tuple[Recording, Conversion]]:
        return [(recording, conversion) for _, recording, conversion in self._known.values()]

    def blocks(self, block_seconds: float | None = None, duration_s: float | None = None) -> Iterator[Block]:
        for block in self.ticking_blocks(duration_s):
            if block is not None:
                yield from block.split(block.layout.frames_in(block_seconds)) if block_seconds else [block]

    def ticking_blocks(self, duration_s: float | None = None) -> Iterator[Block | None]:
        """For ever, or for so long from the first data. None marks each moment at which nothing more is ready."""
        stop = threading.Event()
        clients = [Client(address, partial(self._arrive, address.text, stop), stop) for address in self._addresses]
        for client in clients:
            client.start()
        began, heard_at, last = time.monotonic(), None, None
        try:
            while True:
                time.sleep(_TICK_S)
                now = time.monotonic()
                blocks = list(self._take_arrivals())
                heard_at = heard_at or (now if self._known else None)
                if duration_s is not None and heard_at is None and now - began > max(duration_s, _LEAST_PATIENCE_S):
                    raise InputError(
                        "; ".join(f"{client.name}: {client.problem.partition('; trying')[0]}" for client in clients)
                    )
                ending = duration_s is not None and heard_at is not None and now - heard_at >= duration_s
                blocks += self._aligner.blocks(now, time.time_ns(), ending)
                if ending:
                    if not blocks and last is not None:
                        blocks = [last.ending()]
                    yield from (replace(block, final=block is blocks[-1]) for block in blocks)
                    return
                yield from blocks
                last = blocks[-1] if blocks else last
                yield None
        finally:
            stop.set()
            for client in clients:
                client.join(1)

    def _arrive(self, address: str, stop: threading.Event, run: DataRun) -> None:
        while not stop.is_set():
            with suppress(queue.Full):
                self._arrivals.put(_Arrival(address, run, time.monotonic()), timeout=0.2)
                return

    def _take_arrivals(self) -> Iterator[Block]:
        """Hands them to the aligner in batches, and lets it catch up between two: it sets aside what is far
        behind another source, and what it still holds of a configuration that has been replaced."""
        batch: dict[str, _Arrival] = {}
        began = 0.0
        for _ in range(self._arrivals.qsize()):
            arrival = self._arrivals.get()
            key = f"{arrival.address} stream {arrival.run.decoder.config.idcode}"
            key += f" from {arrival.run.sender}" if arrival.run.sender else ""
            changed = key in batch and batch[key].run.decoder is not arrival.run.decoder
            if batch and (changed or arrival.at - began > _MOST_BATCH_S):
                self._add(batch)
                yield from self._aligner.blocks(arrival.at, time.time_ns())
                batch = {}
            began = began if batch else arrival.at
            if key in batch:
                batch[key].run.frames.extend(arrival.run.frames)
                arrival = replace(batch[key], at=arrival.at)
            batch[key] = arrival
        self._add(batch)

    def _add(self, batch: dict[str, _Arrival]) -> None:
        for key, arrival in batch.items():
            decoder = arrival.run.decoder
            samples = decoder.decode(arrival.run.frames)
            if key not in self._known or self._known[key][0] != decoder.config:
                recording = recording_of(
                    arrival.address, "C37.118 live", decoder, samples, self._stated, partial(iter, ()), 0
                )
                conversion = Conversion(replace(recording, name=key), self._stated.nominal_kv, self._stated.nominal_hz)
                self._note_twins(key, conversion)
                self._known[key] = (decoder.config, recording, conversion)
            conversion = self._known[key][2]
            self._aligner.add(conversion.feed, conversion.apply(samples), arrival.at)

    def _note_twins(self, key: str, conversion: Conversion) -> None:
        buses = {channel.bus for channel in conversion.feed.channels}
        for other, (_, _, known) in self._known.items():
            if other != key and (shared := buses & {channel.bus for channel in known.feed.channels}):
                self.notes.add(key, "twin", f"{other} has bus {min(shared)!r} too; the first value to come counts")
