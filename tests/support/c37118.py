"""C37.118 frames built field by field, with none of the product's code."""

import math
import struct
from binascii import crc_hqx
from dataclasses import dataclass, field

SECOND = 1_767_225_600
STEP = 915_527  # of an integer phasor, in 10 µV


def frame(kind, body, idcode=7, second=SECOND, fraction=0, version=1):
    head = struct.pack(">BBHHII", 0xAA, kind << 4 | version, len(body) + 16, idcode, second, fraction) + body
    return head + struct.pack(">H", crc_hqx(head, 0xFFFF))


@dataclass
class Device:
    station: str
    form: int = 0b1011
    names: tuple = ("VA", "VB", "VC")
    analogs: int = 0
    digitals: int = 0
    nominal_hz: int = 60
    step: int = STEP
    kinds: tuple = field(default=(4, 5, 6))
    changes: int = 0

    def config(self, extended):
        def name(text):
            return bytes([len(text.encode())]) + text.encode() if extended else text.encode().ljust(16)

        names = b"".join(map(name, [*self.names, *["x"] * (self.analogs + 16 * self.digitals)]))
        counts = struct.pack(">4H", self.form, len(self.names), self.analogs, self.digitals)
        if extended:
            scales = b"".join(struct.pack(">HBBff", 0, kind, 0, self.step * 1e-5, 0) for kind in self.kinds)
            scales += (
                struct.pack(">ff", 1, 0) * self.analogs
                + bytes(4 * self.digitals)
                + struct.pack(">3fc2i", 0, 0, 0, b"P", 0, 0)
            )
        else:
            scales = b"".join(struct.pack(">I", text.startswith("I") << 24 | self.step) for text in self.names)
            scales += bytes(4 * (self.analogs + self.digitals))
        return (
            name(self.station)
            + struct.pack(">H", 1)
            + bytes(16 * extended)
            + counts
            + names
            + scales
            + struct.pack(">HH", self.nominal_hz == 50, self.changes)
        )

    def data(self, volts=132_790.0, angle_deg=10.0, hz=59.95, stat=0):
        body = struct.pack(">H", stat)
        for index in range(len(self.names)):
            angle = math.remainder(math.radians(angle_deg - 120 * index), 2 * math.pi)
            size = volts if self.form & 2 else volts / (self.step * 1e-5)
            if self.form & 2:
                body += struct.pack(
                    ">ff", *((size, angle) if self.form & 1 else (size * math.cos(angle), size * math.sin(angle)))
                )
            elif math.isnan(volts):
                body += struct.pack(">HH", 0x8000, 0x8000)
            elif self.form & 1:
                body += struct.pack(">Hh", round(size), round(angle * 1e4))
            else:
                body += struct.pack(">hh", round(size * math.cos(angle)), round(size * math.sin(angle)))
        body += (
            struct.pack(">ff", hz, 0) if self.form & 8 else struct.pack(">hh", round((hz - self.nominal_hz) * 1000), 0)
        )
        return body + bytes(self.analogs * (4 if self.form & 4 else 2) + 2 * self.digitals)


def config_body(devices, rate=30, extended=False):
    return (
        struct.pack(">IH", 1_000_000, len(devices))
        + b"".join(each.config(extended) for each in devices)
        + struct.pack(">h", rate)
    )


def config(devices, kind=3, rate=30, **more):
    return frame(kind, bytes(2 * (kind == 5)) + config_body(devices, rate, kind == 5), version=1 + (kind == 5), **more)


def data(blocks, number=0, rate=30, second=SECOND, **more):
    return frame(
        0, b"".join(blocks), second=second + number // rate, fraction=round(number % rate / rate * 1e6), **more
    )


def recording(devices, frames=30, **reading):
    return config(devices) + b"".join(
        data([each.data(**reading) for each in devices], number) for number in range(frames)
    )


def pcap(segments, protocol="tcp", port=4712):
    """segments are payloads, (sequence number, payload), or those and the client's port."""
    import dpkt

    packets, sequence = [], 1000
    for segment in segments:
        sequence, payload, client, *_ = *(segment if isinstance(segment, tuple) else (sequence, segment)), 50_000
        if protocol == "tcp":
            inner = dpkt.tcp.TCP(sport=port, dport=client, seq=sequence % 2**32, flags=dpkt.tcp.TH_ACK, data=payload)
        else:
            inner = dpkt.udp.UDP(sport=port, dport=client, ulen=8 + len(payload), data=payload)
        ip = dpkt.ip.IP(src=b"\x7f\0\0\1", dst=b"\x7f\0\0\2", p=6 if protocol == "tcp" else 17, data=inner)
        raw = bytes(dpkt.ethernet.Ethernet(data=ip))
        packets.append(struct.pack("<4I", SECOND, len(packets), len(raw), len(raw)) + raw)
        sequence += len(payload)
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1) + b"".join(packets)
