"""The wire format of a block, version 1. docs/formats.md lists the fields.

Every message carries its own layout, so a consumer may join a topic anywhere. Sizes are checked
against the message's length before anything is allocated.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache

import crc32c
import numpy as np

from phasorwatch.stream.block import Block, Layout, Run
from phasorwatch.stream.errors import CorruptDataError, InputError

MAGIC = b"PWBK"
VERSION = 1
MAX_MESSAGE_BYTES = 1_040_000  # Kafka's default limit of 1 MiB, less its own framing

_PREFIX = struct.Struct("<4sHHI")  # magic, version, options, CRC-32C of everything else
_CHECKSUM_AT = 8
_HEADER = struct.Struct("<qII")  # first frame, frames, bytes of description
_FINAL, _HAS_FLAGS = 1, 2
_MAX_DESCRIPTION_BYTES = 8 << 20
_MAX_TIME_NS = 2**63 - 1


def encode(block: Block, max_bytes: int = MAX_MESSAGE_BYTES) -> Iterator[bytes]:
    """The block as messages of at most max_bytes, each a block of its own."""
    layout = block.layout
    description = _describe(layout, block.run)
    frame_bytes = 4 * layout.channel_count + len(layout.buses)
    frames = (max_bytes - _PREFIX.size - _HEADER.size - len(description)) // frame_bytes
    if frames < 1:
        raise InputError(f"one frame of {len(layout.buses):,} buses is over {max_bytes:,} bytes: split the stream")
    for piece in block.split(frames):
        values = piece.values if layout.channel_count == layout.measured.size else piece.values[:, layout.measured]
        parts = [_HEADER.pack(piece.first_frame, len(piece), len(description)), description]
        arrays = [np.ascontiguousarray(values, "<f4"), *([piece.flags] if piece.flags.any() else [])]
        body: list[bytes | memoryview] = [*parts, *(array.reshape(-1).view(np.uint8).data for array in arrays)]
        options = _FINAL * piece.final | _HAS_FLAGS * (len(arrays) > 1)
        checksum = crc32c.crc32c(_PREFIX.pack(MAGIC, VERSION, options, 0)[:_CHECKSUM_AT])
        for part in body:
            checksum = crc32c.crc32c(part, checksum)
        yield b"".join([_PREFIX.pack(MAGIC, VERSION, options, checksum), *body])


def decode(message: bytes) -> Block:
    """Raises CorruptDataError for anything that encode did not write."""
    start = _PREFIX.size + _HEADER.size
    if len(message) < start or not message.startswith(MAGIC):
        raise CorruptDataError("not a phasorwatch block")
    _, version, options, checksum = _PREFIX.unpack_from(message)
    if version != VERSION:
        raise CorruptDataError(f"block format {version} is unknown; this release reads format {VERSION}")
    if crc32c.crc32c(memoryview(message)[_PREFIX.size :], crc32c.crc32c(message[:_CHECKSUM_AT])) != checksum:
        raise CorruptDataError("the block's checksum is wrong")
    first_frame, frames, described = _HEADER.unpack_from(message, _PREFIX.size)
    layout, run = _read_description(message[start : start + described])
    start += described
    cells, flag_cells = frames * layout.channel_count, frames * len(layout.buses)
    if len(message) != start + 4 * cells + flag_cells * bool(options & _HAS_FLAGS):
        raise CorruptDataError("the block's length does not match its header")
    if max(abs(layout.time_ns(first_frame)), abs(layout.time_ns(first_frame + frames))) > _MAX_TIME_NS:
        raise CorruptDataError("the block's time is out of range")

    packed = np.frombuffer(message, "<f4", cells, start)
    if layout.channel_count == layout.measured.size:
        values = packed.reshape(frames, *layout.measured.shape)
    else:
        values = np.full((frames, *layout.measured.shape), np.nan, np.float32)
        values[:, layout.measured] = packed.reshape(frames, layout.channel_count)
    if options & _HAS_FLAGS:
        flags = np.frombuffer(message, np.uint8, flag_cells, start + 4 * cells)
    else:
        flags = np.zeros(flag_cells, np.uint8)
    return Block(layout, first_frame, values, flags.reshape(frames, len(layout.buses)), run, bool(options & _FINAL))


@lru_cache(maxsize=64)
def _describe(layout: Layout, run: Run) -> bytes:
    packed = zlib.compress(json.dumps({**asdict(layout), "run": asdict(run)}, separators=(",", ":")).encode())
    return packed + bytes(-len(packed) % 4)  # keeps the floats aligned


@lru_cache(maxsize=64)
def _read_description(packed: bytes) -> tuple[Layout, Run]:
    try:
        fields = json.loads(zlib.decompressobj().decompress(packed, _MAX_DESCRIPTION_BYTES))
        run, nominal_hz = fields["run"], fields["nominal_hz"]
        layout = Layout(
            tuple(map(_text, fields["buses"])),
            tuple(map(int, fields["channels"])),
            float(fields["rate_fps"]),
            None if nominal_hz is None else float(nominal_hz),
            int(fields["origin_ns"]),
            bool(fields["dated"]),
            tuple(map(_text, fields["line_to_line"])),
        )
        return layout, Run(_text(run["stream"]), _text(run["id"]), bool(run["live"]))
    except (zlib.error, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise CorruptDataError(f"the block's layout is unreadable: {error}") from error


def _text(value: str) -> str:
    """JSON can hold what is no text at all, such as half a surrogate pair."""
    return value.encode().decode()
