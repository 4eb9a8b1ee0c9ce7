"""Any number of live C37.118 sources as one stream."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from phasorwatch.producers.c37118.address import Address
from phasorwatch.producers.c37118.channels import recording_of
from phasorwatch.producers.c37118.client import Client
from phasorwatch.producers.c37118.data import Decoder
from phasorwatch.producers.c37118.parser import DataRun
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.naming.conversion import Conversion
from phasorwatch.producers.recording import Notes, Recording, log
from phasorwatch.stream.alignment.live import LiveAligner
from phasorwatch.stream.block import Block, Run
from phasorwatch.stream.errors import InputError

_TICK_S = 0.05  # frames are gathered for this long: the delay is small beside a PMU's own, and blocks are fewer
_MOST_QUEUED = 20_000  # reads; then TCP holds the rest back


class LiveSource:
    is_live = True
    progress = 0.0

    def __init__(self, addresses: Sequence[str], stated: ChannelMap, stream: str, wait_s: float) -> None:
        self._addresses, self._stated = [Address.parse(text) for text in dict.fromkeys(addresses)], stated
        self._aligner = LiveAligner(len(self._addresses), Run(stream, "live", live=True), wait_s, log.warning)
        self._arrivals: queue.Queue[tuple[str, DataRun, float]] = queue.Queue(_MOST_QUEUED)
        self._known: dict[str, tuple[object, Recording, Conversion]] = {}
        self.notes = Notes()

    @property
    def understood(self) -> list[tuple[Recording, Conversion]]:
        return [(recording, conversion) for _, recording, conversion in self._known.values()]

    def blocks(self, block_seconds: float | None = None, duration_s: float | None = None) -> Iterator[Block]:
        for block in self.ticking_blocks(duration_s):
            if block is not None:
                yield from block.split(block.layout.frames_in(block_seconds) if block_seconds else len(block))

    def ticking_blocks(self, duration_s: float | None = None) -> Iterator[Block | None]:
        """For ever, or for so long from the first data. None marks each moment at which nothing more is ready."""
        stop = threading.Event()
        clients = [Client(address, partial(self._arrive, address.text, stop), stop) for address in self._addresses]
        for client in clients:
            client.start()
        began, heard_at = time.monotonic(), None
        try:
            while True:
                time.sleep(_TICK_S)
                now = self._take_arrivals()
                heard_at = heard_at or (now if self._known else None)
                if duration_s is not None and heard_at is None and now - began > max(duration_s, 8):
                    raise InputError(
                        "; ".join(f"{client.name}: {client.problem.partition('; trying')[0]}" for client in clients)
                    )
                ending = duration_s is not None and heard_at is not None and now - heard_at >= duration_s
                blocks = list(self._aligner.blocks(now, time.time_ns(), ending))
                if ending:
                    yield from (replace(block, final=block is blocks[-1]) for block in blocks)
                    return
                yield from blocks
                yield None
        finally:
            stop.set()
            for client in clients:
                client.join(1)

    def _arrive(self, address: str, stop: threading.Event, run: DataRun) -> None:
        while not stop.is_set():
            with suppress(queue.Full):
                self._arrivals.put((address, run, time.monotonic()), timeout=0.2)
                return

    def _take_arrivals(self) -> float:
        now = time.monotonic()
        batches: dict[tuple[str, Decoder], tuple[list[bytes], float]] = {}
        for _ in range(self._arrivals.qsize()):
            address, run, at = self._arrivals.get()
            frames, _ = batches.get((address, run.decoder), ([], at))
            frames += run.frames
            batches[address, run.decoder] = (frames, at)
        for (address, decoder), (frames, at) in batches.items():
            samples, key = decoder.decode(frames), f"{address} stream {decoder.config.idcode}"
            if key not in self._known or self._known[key][0] != decoder.config:
                recording = recording_of(address, "C37.118 live", decoder, samples, self._stated, partial(iter, ()), 0)
                conversion = Conversion(replace(recording, name=key), self._stated.nominal_kv, self._stated.nominal_hz)
                self._note_twins(key, conversion)
                self._known[key] = (decoder.config, recording, conversion)
            conversion = self._known[key][2]
            self._aligner.add(conversion.feed, conversion.apply(samples), at)
        return now

    def _note_twins(self, key: str, conversion: Conversion) -> None:
        buses = {channel.bus for channel in conversion.feed.channels}
        for other, (_, _, known) in self._known.items():
            if other != key and (shared := buses & {channel.bus for channel in known.feed.channels}):
                self.notes.add(key, "twin", f"{other} has bus {min(shared)!r} too; the first value to come counts")
