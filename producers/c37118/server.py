"""Serves three-phase blocks as a C37.118 concentrator would, so that a client can be tried with no hardware."""

import select
import socket
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from phasorwatch.producers.c37118.address import Address
from phasorwatch.producers.c37118.config import FLOAT_FREQUENCY, FLOAT_PHASORS, POLAR
from phasorwatch.producers.c37118.frames import (
    HEADER,
    MAX_FRAME_BYTES,
    OVERHEAD,
    Command,
    FrameType,
    Splitter,
    frame_type,
    wrap,
)
from phasorwatch.stream.arrays import Floats
from phasorwatch.stream.block import NS_PER_S, PHASE_ANGLES, PHASE_MAGNITUDES, Block, Flag, Layout
from phasorwatch.stream.errors import InputError

_TIME_BASE = 1_000_000
_PMU_BLOCK = np.dtype([("stat", ">u2"), ("phasors", ">f4", (3, 2)), ("frequency", ">f4"), ("rocof", ">f4")])
_FILLER, _SYNC_LOST = 0x8000, 0x2000
_MOST_PEERS = 32


class Encoder:
    """Each bus is a PMU with three polar float phasors in volts."""

    def __init__(self, layout: Layout, nominal_kv: Floats, idcode: int) -> None:
        self._layout, self._idcode, self._volts = layout, idcode, nominal_kv * 1e3 / np.sqrt(3)
        names = b"".join(name.ljust(16) for name in (b"VA", b"VB", b"VC"))
        pmus = [
            bus.encode()[:16].ljust(16)
            + struct.pack(">5H", index + 1, POLAR | FLOAT_PHASORS | FLOAT_FREQUENCY, 3, 0, 0)
            + names + struct.pack(">3I2H", 1, 1, 1, layout.nominal_hz == 50, 0)
            for index, bus in enumerate(layout.buses)
        ]  # fmt: skip
        self._config = (
            struct.pack(">IH", _TIME_BASE, len(pmus)) + b"".join(pmus) + struct.pack(">h", round(layout.rate_fps))
        )
        if len(self._config) + OVERHEAD > MAX_FRAME_BYTES or not layout.rate_fps.is_integer():
            most = (MAX_FRAME_BYTES - OVERHEAD - 8) // len(pmus[0])
            raise InputError(f"C37.118 needs a whole rate and at most {most} such PMUs; lower --coverage")

    def reply(self, command: int, second: int) -> bytes:
        kinds: dict[int, FrameType] = {
            Command.SEND_CONFIG_1: FrameType.CONFIG_1,
            Command.SEND_CONFIG_2: FrameType.CONFIG_2,
        }
        if command == Command.SEND_HEADER:
            return wrap(FrameType.HEADER, self._idcode, second, 0, b"phasorwatch simulator")
        return wrap(kinds[command], self._idcode, second, 0, self._config) if command in kinds else b""

    def data(self, block: Block) -> Iterator[bytes]:
        pmus = np.zeros(block.flags.shape, _PMU_BLOCK)
        for phase, (magnitude, angle) in enumerate(zip(PHASE_MAGNITUDES, PHASE_ANGLES, strict=True)):
            pmus["phasors"][..., phase, 0] = block.quantity(magnitude) * self._volts
            pmus["phasors"][..., phase, 1] = np.radians(block.quantity(angle))
        pmus["frequency"] = block.quantity("freq")
        pmus["stat"] = _FILLER * np.isnan(block.quantity("freq")) + _SYNC_LOST * (block.flags & Flag.CLOCK_UNLOCKED > 0)
        for row, time_ns in zip(pmus, self._layout.times_ns(block.first_frame, len(block)).tolist(), strict=True):
            second, fraction = divmod(round(time_ns / (NS_PER_S // _TIME_BASE)), _TIME_BASE)
            yield wrap(FrameType.DATA, self._idcode, second, fraction, row.tobytes())


@dataclass
class _Peer:
    send: Callable[[bytes], object]
    splitter: Splitter = field(default_factory=Splitter)
    started: bool = False


class Server:
    """Answers any stream id. A peer that cannot keep up is dropped, as a concentrator would drop it."""

    def __init__(self, address: Address, encoder: Encoder) -> None:
        self._encoder, self._is_tcp = encoder, address.scheme == "tcp"
        self._peers: dict[Any, _Peer] = {}
        try:
            if self._is_tcp:
                self._socket = socket.create_server((address.host, address.port))
            else:
                self._socket = socket.socket(type=socket.SOCK_DGRAM)
                self._socket.bind((address.host, address.port))
        except OSError as error:
            raise InputError(f"cannot listen on {address.text}: {error.strerror or error}") from error

    def serve(self, blocks: Iterable[Block | None]) -> None:
        """Sends each block as it comes, so the blocks set the pace."""
        try:
            for block in blocks:
                self._answer()
                for frame in self._encoder.data(block) if block is not None else ():
                    for key in [key for key, peer in self._peers.items() if peer.started]:
                        self._send(key, frame)
        finally:
            for key in list(self._peers):
                self._drop(key)
            self._socket.close()

    def _answer(self) -> None:
        for ready in select.select([self._socket, *(self._peers if self._is_tcp else ())], [], [], 0)[0]:
            with suppress(OSError):
                if not self._is_tcp:
                    data, sender = self._socket.recvfrom(MAX_FRAME_BYTES)
                    self._peers.setdefault(sender, _Peer(partial(self._send_to, sender)))
                    self._obey(sender, data)
                elif ready is self._socket:
                    connection, _ = self._socket.accept()
                    connection.settimeout(1)
                    self._peers[connection] = _Peer(connection.sendall)
                else:
                    data = b""
                    with suppress(OSError):
                        data = ready.recv(MAX_FRAME_BYTES)
                    self._obey(ready, data) if data else self._drop(ready)
        while len(self._peers) > _MOST_PEERS:
            self._drop(next(iter(self._peers)))

    def _obey(self, key: Any, data: bytes) -> None:
        peer = self._peers[key]
        for frame in peer.splitter.feed(data):
            command = (
                int.from_bytes(frame[HEADER.size : HEADER.size + 2]) if frame_type(frame) == FrameType.COMMAND else 0
            )
            peer.started = command == Command.START or (peer.started and command != Command.STOP)
            if (reply := self._encoder.reply(command, int(time.time()))) and key in self._peers:
                self._send(key, reply)

    def _send(self, key: Any, frame: bytes) -> None:
        try:
            self._peers[key].send(frame)
        except OSError:
            self._drop(key)

    def _send_to(self, peer: Any, frame: bytes) -> None:
        self._socket.sendto(frame, peer)

    def _drop(self, key: Any) -> None:
        del self._peers[key]
        if self._is_tcp:
            key.close()
