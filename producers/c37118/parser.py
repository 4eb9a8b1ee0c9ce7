"""Bytes in, runs of data frames out, each with the decoder that fits it. No I/O.

Data that comes before its configuration is held, within a bound, and released when that arrives. So is
data after a PMU signals a change, since its frames may have kept their size and changed their meaning.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from phasorwatch.producers.c37118.config import parse_config
from phasorwatch.producers.c37118.data import Decoder
from phasorwatch.producers.c37118.frames import HEADER, FrameType, Splitter, frame_type, stream_id
from phasorwatch.stream.errors import CorruptDataError

_MOST_HELD_BYTES = 32 << 20  # a minute of a large concentrator, which is how often it sends its configuration
_MOST_STREAMS = 500
_DOUBT_S = 1.0  # of data; if no configuration has come by then, the old one is trusted again
_MOST_CONFIG_BYTES = 1 << 20
_LAST_PIECE = 0xFFFF


@dataclass(frozen=True)
class DataRun:
    decoder: Decoder
    frames: list[bytes]
    sender: str = ""


@dataclass
class _Stream:
    sender: str
    decoder: Decoder | None = None
    source: int = FrameType.CONFIG_1
    held: deque[bytes] = field(default_factory=deque)
    doubted: bool = False
    change_bit: bool = False
    pieces: bytes = b""


class Parser:
    def __init__(self) -> None:
        self.splitter = Splitter()
        self.undecodable_frames = 0
        self.config_error = ""
        self.last_idcode: int | None = None
        self._streams: dict[tuple[str, int], _Stream] = {}
        self._held_bytes = 0

    @property
    def needs_config(self) -> bool:
        return self._held_bytes > 0 or not any(stream.decoder for stream in self._streams.values())

    def feed(self, data: bytes, ending: bool = False, sender: str = "") -> list[DataRun]:
        """Datagrams to one port need their sender, since many devices are left at the same stream id."""
        runs: list[DataRun] = []
        for _, alike in groupby(self.splitter.feed(data, ending), key=lambda frame: frame[:6]):
            frames = list(alike)
            kind, idcode = frame_type(frames[0]), stream_id(frames[0])
            if kind in (FrameType.COMMAND, FrameType.HEADER):
                continue
            if (key := (sender, idcode)) not in self._streams and len(self._streams) >= _MOST_STREAMS:
                self.undecodable_frames += len(frames)
                continue
            stream, self.last_idcode = self._streams.setdefault(key, _Stream(sender)), idcode
            if kind == FrameType.DATA:
                runs += self._data(stream, frames)
            else:
                for frame in frames:
                    runs += self._config(stream, kind, frame)
        for stream in self._streams.values() if ending else ():
            runs += self._release(stream)
        return runs

    def _data(self, stream: _Stream, frames: list[bytes]) -> list[DataRun]:
        decoder, runs = stream.decoder, []
        fits = decoder is not None and len(frames[0]) == decoder.config.data_frame_bytes
        if decoder and fits:
            if stream.held and not stream.doubted:  # what was held did not fit, and this does again
                runs += self._release(stream)
            bits = decoder.announces_change(frames)
            turned = np.flatnonzero(bits != stream.change_bit)
            trusted = 0 if stream.doubted else int(turned[0]) if len(turned) else len(frames)
            runs += [DataRun(decoder, frames[:trusted], stream.sender)] if trusted else []
            frames, stream.change_bit = frames[trusted:], bool(bits[-1])
            stream.doubted = bool(frames)
        stream.held += frames
        self._held_bytes += sum(map(len, frames))
        if decoder and fits and len(stream.held) > _DOUBT_S * decoder.config.rate_fps:
            runs += self._release(stream)
        while self._held_bytes > _MOST_HELD_BYTES and stream.held:
            self._held_bytes -= len(stream.held.popleft())
            self.undecodable_frames += 1
        return runs

    def _config(self, stream: _Stream, kind: int, frame: bytes) -> list[DataRun]:
        body = frame[HEADER.size : -2]
        if kind == FrameType.CONFIG_3:
            piece = int.from_bytes(body[:2])
            stream.pieces = ((stream.pieces if piece > 1 else b"") + body[2:])[:_MOST_CONFIG_BYTES]
            if piece not in (0, _LAST_PIECE):
                return []
            body, stream.pieces = stream.pieces, b""
        try:
            config = parse_config(stream_id(frame), body, kind == FrameType.CONFIG_3)
        except CorruptDataError as error:
            self.config_error = str(error)
            return []
        known = stream.decoder.config if stream.decoder else None
        # CFG-1 says what a device could send, and CFG-2 says less than a CFG-3 of the same configuration.
        same = known and (known.changes, known.data_frame_bytes) == (config.changes, config.data_frame_bytes)
        if kind == FrameType.CONFIG_1 and stream.source != kind:
            return []
        if config != known and not (same and kind < stream.source):
            stream.decoder = Decoder(config)
        stream.source = max(kind, stream.source) if same else kind
        return self._release(stream) if kind != FrameType.CONFIG_1 else []

    def _release(self, stream: _Stream) -> list[DataRun]:
        held, stream.held, stream.doubted = stream.held, deque(), False
        self._held_bytes -= sum(map(len, held))
        decoder = stream.decoder
        fitting = [frame for frame in held if decoder and len(frame) == decoder.config.data_frame_bytes]
        self.undecodable_frames += len(held) - len(fitting)
        return [DataRun(decoder, fitting, stream.sender)] if decoder and fitting else []
