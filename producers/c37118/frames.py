"""The envelope that every frame has: cutting a byte stream into frames, and wrapping a body in one.

After damage the splitter looks for the next sync byte whose frame has a right checksum. Its buffer never
holds more than the last piece fed and one frame.
"""

import re
import struct
from binascii import crc_hqx
from enum import IntEnum

HEADER = struct.Struct(">BBHHII")  # sync, type and version, size, id, second, time quality and fraction
OVERHEAD = HEADER.size + 2
MAX_FRAME_BYTES = 65_535
_SYNC = re.compile(rb"\xaa[\x01\x02\x11\x12\x21\x22\x31\x32\x41\x42\x51\x52]|\xaa\Z")
_SIGNATURE = 6  # bytes: sync, type, size and id, which all data frames of a stream share
_MOST_SIGNATURES = 64
_CHECKS_PER_BYTE, _MOST_CREDIT = 64, 1 << 22  # bounds the checksum work that rubbish can cause


class FrameType(IntEnum):
    DATA, HEADER, CONFIG_1, CONFIG_2, COMMAND, CONFIG_3 = range(6)


class Command(IntEnum):
    STOP, START, SEND_HEADER, SEND_CONFIG_1, SEND_CONFIG_2, SEND_CONFIG_3 = range(1, 7)


def frame_type(frame: bytes) -> int:
    return frame[1] >> 4


def stream_id(frame: bytes) -> int:
    return frame[4] << 8 | frame[5]


def wrap(kind: FrameType, idcode: int, second: int, fraction: int, body: bytes) -> bytes:
    version = 2 if kind == FrameType.CONFIG_3 else 1  # every device understands version 1
    frame = HEADER.pack(0xAA, kind << 4 | version, len(body) + OVERHEAD, idcode, second, fraction) + body
    return frame + crc_hqx(frame, 0xFFFF).to_bytes(2)


class Splitter:
    def __init__(self) -> None:
        self.skipped_bytes = 0
        self._buffer = b""
        self._signatures: set[bytes] = set()
        self._credit = _MOST_CREDIT

    @property
    def unfinished(self) -> bytes:
        return self._buffer

    def feed(self, data: bytes, ending: bool = False) -> list[bytes]:
        """The whole, intact frames that this completes. With ending, no frame is waited for any more."""
        buffer, frames, position, framed = self._buffer + data, [], 0, 0
        self._credit = min(_MOST_CREDIT, self._credit + _CHECKS_PER_BYTE * len(data))
        while found := _SYNC.search(buffer, position):
            start = found.start()
            size = int.from_bytes(buffer[start + 2 : start + 4]) if start + 4 <= len(buffer) else MAX_FRAME_BYTES
            if start + size > len(buffer) and not ending and not self._whole_frame_follows(buffer, start):
                position = start
                break
            position = start + 1
            if not OVERHEAD <= size <= min(self._credit, len(buffer) - start):
                continue
            frame = buffer[start : start + size]
            if crc_hqx(frame, 0xFFFF):
                self._credit -= size
                continue
            frames.append(frame)
            position, framed = start + size, framed + size
            if len(self._signatures) < _MOST_SIGNATURES:
                self._signatures.add(frame[:_SIGNATURE])
        else:
            position = len(buffer)
        self.skipped_bytes += position - framed
        self._buffer = buffer[position:]
        return frames

    def _whole_frame_follows(self, buffer: bytes, start: int) -> bool:
        """Then the size at start is damage, and waiting for so many bytes would stall a slow stream."""
        if buffer[start : start + _SIGNATURE] in self._signatures:
            return False
        for signature in self._signatures:
            size, at = int.from_bytes(signature[2:4]), start
            while 0 <= (at := buffer.find(signature, at + 1)) <= len(buffer) - size and size <= self._credit:
                self._credit -= size
                if not crc_hqx(buffer[at : at + size], 0xFFFF):
                    return True
        return False
