"""The payload of each TCP and UDP flow in a pcap or pcapng capture, in order."""

import struct
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import dpkt

from phasorwatch.producers.c37118.frames import Splitter
from phasorwatch.producers.recording import Notes
from phasorwatch.stream.errors import InputError

_LINKS = {
    0: dpkt.loopback.Loopback, 108: dpkt.loopback.Loopback, 1: dpkt.ethernet.Ethernet, 113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2, 12: dpkt.ip.IP, 101: dpkt.ip.IP, 228: dpkt.ip.IP, 229: dpkt.ip6.IP6,
}  # fmt: skip
_MOST_EARLY_PIECES = 256  # after so many, the missing one is taken as lost
_WRAP = 1 << 32


class _Reassembly:
    def __init__(self, sequence: int) -> None:
        self.expected = sequence
        self.early: dict[int, bytes] = {}

    def add(self, sequence: int, data: bytes, ending: bool = False) -> bytes:
        if data:
            self.early[sequence] = max(data, self.early.get(sequence, b""), key=len)
        ordered = []
        while self.early:
            first = min(self.early, key=self._ahead)
            if self._ahead(first) > 0 and len(self.early) < _MOST_EARLY_PIECES and not ending:
                break
            ahead, piece = self._ahead(first), self.early.pop(first)
            if ahead + len(piece) > 0:
                ordered.append(piece[max(0, -ahead) :])
                self.expected = (first + len(piece)) % _WRAP
        return b"".join(ordered)

    def _ahead(self, sequence: int) -> int:
        return (sequence - self.expected + _WRAP // 2) % _WRAP - _WRAP // 2


class _Connection:
    """Lets its bytes out only up to the end of a frame, since those of another connection may come next."""

    def __init__(self, sequence: int) -> None:
        self._pieces, self._splitter = _Reassembly(sequence), Splitter()

    def add(self, sequence: int, data: bytes, ending: bool = False) -> bytes:
        earlier, data = self._splitter.unfinished, self._pieces.add(sequence, data, ending)
        self._splitter.feed(data, ending)
        return (earlier + data).removesuffix(self._splitter.unfinished)


def payloads(path: Path, notes: Notes) -> Iterator[tuple[str, bytes]]:
    """(sender, bytes). All of a sender's connections share its name, so one's configuration serves the others."""
    connections: dict[tuple[str, bytes, int], _Connection] = {}
    datagrams: dict[tuple[bytes, int], tuple[Any, _Reassembly]] = {}
    for packet in _packets(path, notes):
        segment = packet.data
        if isinstance(packet, dpkt.ip.IP) and packet.p == dpkt.ip.IP_PROTO_UDP and (packet.mf or packet.offset):
            # A large configuration over UDP comes in fragments.
            if not packet.offset:
                datagrams[packet.src, packet.id] = (segment, _Reassembly(0))
            if (packet.src, packet.id) not in datagrams:
                continue
            first, pieces = datagrams[packet.src, packet.id] if packet.mf else datagrams.pop((packet.src, packet.id))
            data = pieces.add(8 * packet.offset, bytes(segment), ending=True)
            if isinstance(first, dpkt.udp.UDP):
                yield f"udp://{ip_address(packet.src)}:{first.sport}", data if packet.offset else data[8:]
        elif isinstance(segment, dpkt.udp.UDP):
            yield f"udp://{ip_address(packet.src)}:{segment.sport}", bytes(segment.data)
        elif isinstance(segment, dpkt.tcp.TCP):
            key = (f"tcp://{ip_address(packet.src)}:{segment.sport}", packet.dst, segment.dport)
            opening = bool(segment.flags & dpkt.tcp.TH_SYN)
            if opening and key in connections:
                yield key[0], connections.pop(key).add(0, b"", ending=True)
            if key not in connections:
                connections[key] = _Connection(segment.seq + opening)
            yield key[0], connections[key].add(segment.seq, bytes(segment.data))
    for key, connection in connections.items():
        yield key[0], connection.add(0, b"", ending=True)


def _packets(path: Path, notes: Notes) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            reader = dpkt.pcap.UniversalReader(file)
        except (ValueError, dpkt.Error) as error:
            raise InputError(f"it is no readable capture ({error})") from error
        if reader.datalink() not in _LINKS:
            raise InputError(f"link type {reader.datalink()} is not supported; capture on Ethernet or on `any`")
        try:
            for _, raw in reader:
                try:
                    link = _LINKS[reader.datalink()](raw)
                except (dpkt.Error, struct.error, IndexError, AttributeError):
                    continue  # other traffic may be malformed; a lost PMU frame shows as a gap
                if found := [each for each in (link, link.data) if isinstance(each, dpkt.ip.IP | dpkt.ip6.IP6)]:
                    yield found[0]
        except (dpkt.Error, ValueError):
            notes.add(str(path), "cut", "the capture is cut short; it was read up to there")
