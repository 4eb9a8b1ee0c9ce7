"""Recorded C37.118: raw streams, packet captures and BPA's .pdat. Each configuration is one recording."""

import struct
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from phasorwatch.producers.c37118.channels import recording_of
from phasorwatch.producers.c37118.config import Config
from phasorwatch.producers.c37118.parser import DataRun, Parser
from phasorwatch.producers.naming.channel_map import ChannelMap
from phasorwatch.producers.recording import Notes, Recording
from phasorwatch.stream.alignment.feed import Samples
from phasorwatch.stream.alignment.timing import strays
from phasorwatch.stream.errors import InputError

_CHUNK_BYTES = 4 << 20
_HEAD_FRAMES = 64
_MOST_CONFIGS = 1000
_MOST_RUBBISH_BYTES = 16 << 20  # with no frame in so much, it is another format

Chunks = Callable[[], Iterator[bytes]]


class _Spool:
    """The flows of a capture, apart, in one temporary file that goes when its recordings do."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._reading = threading.Lock()
        self._waiting: dict[str, bytearray] = defaultdict(bytearray)
        self.extents: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def add(self, sender: str, data: bytes) -> None:
        if sender in self._waiting or b"\xaa" in data[:_CHUNK_BYTES]:
            self._waiting[sender] += data
            if len(self._waiting[sender]) > _CHUNK_BYTES // 16:
                self.flush(sender)

    def flush(self, *senders: str) -> None:
        for sender in senders or self._waiting:
            self.extents[sender].append((self._file.tell(), self._file.write(self._waiting[sender])))
            self._waiting[sender].clear()

    def chunks(self, sender: str) -> Iterator[bytes]:
        for start, size in self.extents[sender]:
            with self._reading:
                self._file.seek(start)
                chunk = self._file.read(size)
            yield chunk


def read_recorded(path: Path, is_capture: bool, stated: ChannelMap, notes: Notes) -> list[Recording]:
    """Empty if there is no C37.118 in the file."""
    if is_capture:
        from phasorwatch.producers.c37118.capture import payloads

        spool = _Spool()
        for sender, data in payloads(path, notes):
            spool.add(sender, data)
        spool.flush()
        form, flows = "C37.118 capture", {sender: partial(spool.chunks, sender) for sender in spool.extents}
    elif path.suffix.lower() == ".pdat":
        form, flows = "BPA pdat", {"": partial(_file_chunks, path, *_pdat_preamble(path))}
    else:
        form, flows = "C37.118 stream", {"": partial(_file_chunks, path, b"", 0)}

    recordings: list[Recording] = []
    parsers = []
    for sender, chunks in flows.items():
        parsers.append(Parser())
        for config, head in _heads(chunks, parsers[-1], only_first=form == "BPA pdat").items():
            name = f"{path}:{sender}" if recordings and sender else str(path)
            read = partial(_samples, chunks, config, name, notes)
            rows = path.stat().st_size // config.data_frame_bytes
            recordings.append(recording_of(name, form, head.decoder, _decoded(head, name, notes), stated, read, rows))
    if unconfigured := [parser for parser in parsers if parser.undecodable_frames]:
        why = (
            unconfigured[0].config_error or "record from the start of the connection, so that the CFG-2 frame is in it"
        )
        problem = f"{sum(each.undecodable_frames for each in unconfigured):,} data frames fit no configuration: {why}"
        if not recordings:
            raise InputError(problem)
        notes.add(str(path), "unconfigured", problem)
    if not recordings and any(parser.last_idcode is not None for parser in parsers):
        raise InputError("it holds a C37.118 configuration but no data frames")
    return recordings


def _runs(chunks: Chunks, parser: Parser) -> Iterator[DataRun]:
    for chunk in chunks():
        yield from parser.feed(chunk)
        if parser.last_idcode is None and parser.splitter.skipped_bytes > _MOST_RUBBISH_BYTES:
            return
    yield from parser.feed(b"", ending=True)


def _heads(chunks: Chunks, parser: Parser, only_first: bool) -> dict[Config, DataRun]:
    heads: dict[Config, DataRun] = {}
    for run in _runs(chunks, parser):
        head = heads.setdefault(run.decoder.config, DataRun(run.decoder, []))
        head.frames.extend(run.frames[: _HEAD_FRAMES - len(head.frames)])
        if len(heads) > _MOST_CONFIGS:
            raise InputError(f"its configuration changes more than {_MOST_CONFIGS:,} times")
        if only_first:
            break
    return heads


def _samples(chunks: Chunks, config: Config, name: str, notes: Notes) -> Iterator[Samples]:
    parser = Parser()
    yield from (_decoded(run, name, notes) for run in _runs(chunks, parser) if run.decoder.config == config)
    if skipped := parser.splitter.skipped_bytes:
        notes.add(name, "damage", f"{skipped:,} bytes are damaged, padding or a frame cut short, and were left out")


def _decoded(run: DataRun, name: str, notes: Notes) -> Samples:
    samples = run.decoder.decode(run.frames)
    if (stray := strays(samples.times_ns)).any():
        notes.add(name, "stray", "frames far in time from their neighbours were left out")
        return samples[np.flatnonzero(~stray)]
    return samples


def _file_chunks(path: Path, prefix: bytes, start: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        yield prefix
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _pdat_preamble(path: Path) -> tuple[bytes, int]:
    """The embedded configuration frame, and where the data frames start."""
    with path.open("rb") as file:
        preamble = file.read(1 << 20)
    try:
        (start,), position = struct.unpack_from(">I", preamble, 4), 8
        sections: list[bytes] = []
        for _ in range(4):  # the header's path and text, the configuration's path and frame
            (length,) = struct.unpack_from(">I", preamble, position)
            sections += struct.unpack_from(f"{length}s", preamble, position + 4)
            position += 4 + length
    except struct.error as error:
        raise InputError("its .pdat preamble is damaged or cut short") from error
    if not sections[3]:
        outside = sections[2].decode("utf-8", "replace")
        raise InputError(f"its configuration is not embedded but in {outside!r}; export it with the configuration")
    return sections[3], start
